#include "fs/order/tables.h"

#include <stdlib.h>

#include "fs/engine/view.h"

#define MOST_TABLES 512 /* they are searched one by one */
#define MOST_OF_A_VIEW 8

struct table {
    struct link link;
    const struct view *view;
    uint64_t epoch, window, bytes;
    uint64_t numbers[];
};

void order_tables_init(struct order_tables *tables)
{
    *tables = (struct order_tables){.lock = PTHREAD_MUTEX_INITIALIZER, .built = PTHREAD_COND_INITIALIZER};
    link_init(&tables->recent);
}

static uint64_t table_bytes(const struct order_recipe *recipe)
{
    return sizeof(struct table) + recipe->count * sizeof(uint64_t);
}

static uint64_t building_bytes(const struct order_recipe *recipe)
{
    return table_bytes(recipe) * (recipe->needs_spare ? 2 : 1);
}

feedfs_status order_tables_allow(struct order_tables *tables, const struct order_recipe *recipe,
                                 struct workspace *workspace, feedfs_error *err)
{
    uint64_t needed = building_bytes(recipe) + table_bytes(recipe);
    pthread_mutex_lock(&tables->lock);
    uint64_t lacking = needed - min_u64(needed, tables->limit);
    pthread_mutex_unlock(&tables->lock);
    if (lacking == 0)
        return FEEDFS_OK;
    if (!workspace_keep_for_good(workspace, lacking))
        return workspace_refuse(workspace, recipe->needs_spare ? "sorting a bucket window" : "packing",
                                needed, err);
    pthread_mutex_lock(&tables->lock);
    tables->limit += lacking;
    pthread_mutex_unlock(&tables->lock);
    return FEEDFS_OK;
}

static struct table *table_at(struct link *link)
{
    return LINK_OWNER(link, struct table, link);
}

static void drop(struct order_tables *tables, struct table *table)
{
    link_remove(&table->link);
    tables->count--;
    tables->bytes -= table->bytes;
    pages_discard(table, table->bytes);
    free(table);
}

/* All but the `kept` that were used last. */
static void drop_of_view(struct order_tables *tables, const struct view *view, size_t kept)
{
    size_t seen = 0;
    for (struct link *at = tables->recent.next, *next; at != &tables->recent; at = next) {
        next = at->next;
        if (table_at(at)->view == view && seen++ >= kept)
            drop(tables, table_at(at));
    }
}

static struct table *find(struct order_tables *tables, const struct order_recipe *recipe)
{
    for (struct link *at = tables->recent.next; at != &tables->recent; at = at->next) {
        struct table *table = table_at(at);
        if (table->view == recipe->view && table->epoch == recipe->epoch && table->window == recipe->window) {
            link_remove(at);
            link_insert_before(tables->recent.next, at);
            return table;
        }
    }
    return NULL;
}

/* It waits only for tables that are being made, and those wait for nothing. */
static void make_room(struct order_tables *tables, uint64_t bytes)
{
    while (tables->building_bytes > 0 && tables->bytes + tables->building_bytes + bytes > tables->limit)
        pthread_cond_wait(&tables->built, &tables->lock);
    for (struct link *at = tables->recent.previous, *newer; at != &tables->recent; at = newer) {
        if (tables->count < MOST_TABLES && tables->bytes + bytes <= tables->limit)
            break;
        newer = at->previous;
        drop(tables, table_at(at));
    }
}

static struct table *make(const struct order_recipe *recipe)
{
    uint64_t bytes = table_bytes(recipe);
    struct table *table = malloc(bytes);
    uint64_t *spare = table && recipe->needs_spare ? malloc(bytes) : NULL;
    if (!table || (recipe->needs_spare && !spare)) {
        free(table);
        return NULL;
    }
    *table = (struct table){
        .view = recipe->view, .epoch = recipe->epoch, .window = recipe->window, .bytes = bytes};
    recipe->fill(recipe, table->numbers, spare);
    if (spare)
        pages_discard(spare, bytes);
    free(spare);
    return table;
}

/* Drops the lock meanwhile. */
static struct table *add(struct order_tables *tables, const struct order_recipe *recipe)
{
    drop_of_view(tables, recipe->view, MOST_OF_A_VIEW - 1);
    make_room(tables, building_bytes(recipe));
    tables->building_bytes += building_bytes(recipe);
    pthread_mutex_unlock(&tables->lock);
    struct table *table = make(recipe);
    pthread_mutex_lock(&tables->lock);
    tables->building_bytes -= building_bytes(recipe);
    pthread_cond_broadcast(&tables->built);
    if (table) {
        link_insert_before(tables->recent.next, &table->link);
        tables->count++;
        tables->bytes += table->bytes;
    }
    return table;
}

/* The view's lock lets one thread make a table while the others that want it wait. */
const uint64_t *order_tables_lock(struct order_tables *tables, const struct order_recipe *recipe)
{
    pthread_mutex_lock(&recipe->view->lock);
    pthread_mutex_lock(&tables->lock);
    struct table *table = find(tables, recipe);
    if (!table && !(table = add(tables, recipe)))
        pthread_mutex_unlock(&tables->lock);
    pthread_mutex_unlock(&recipe->view->lock);
    return table ? table->numbers : NULL;
}

void order_tables_unlock(struct order_tables *tables)
{
    pthread_mutex_unlock(&tables->lock);
}

void order_tables_forget(struct order_tables *tables, const struct view *view)
{
    pthread_mutex_lock(&tables->lock);
    drop_of_view(tables, view, 0);
    pthread_mutex_unlock(&tables->lock);
}

uint64_t order_tables_bytes(struct order_tables *tables)
{
    pthread_mutex_lock(&tables->lock);
    uint64_t bytes = tables->bytes + tables->building_bytes;
    pthread_mutex_unlock(&tables->lock);
    return bytes;
}
