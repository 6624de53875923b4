#include "fs/order/tables.h"

#include <stdlib.h>

#define MOST_TABLES 512 /* they are searched one by one */
#define MOST_OF_AN_ORDER 8

struct table {
    struct link link;
    const struct order *order;
    uint64_t epoch, window, bytes;
    uint64_t numbers[];
};

void order_tables_init(struct order_tables *tables)
{
    *tables = (struct order_tables){.lock = PTHREAD_MUTEX_INITIALIZER, .built = PTHREAD_COND_INITIALIZER};
    link_init(&tables->recent);
    link_init(&tables->building);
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
                                 struct workspace *workspace, const char *purpose, feedfs_error *err)
{
    uint64_t needed = building_bytes(recipe) + table_bytes(recipe);
    pthread_mutex_lock(&tables->lock);
    uint64_t lacking = saturating_difference(needed, tables->limit);
    pthread_mutex_unlock(&tables->lock);
    if (lacking == 0)
        return FEEDFS_OK;
    if (!workspace_keep_for_good(workspace, lacking))
        return workspace_refuse(workspace, purpose, needed, err);
    pthread_mutex_lock(&tables->lock);
    tables->limit += lacking;
    pthread_mutex_unlock(&tables->lock);
    return FEEDFS_OK;
}

static struct table *table_at(struct link *link)
{
    return LINK_OWNER(link, struct table, link);
}

static struct table *find(struct link *list, const struct order_recipe *recipe)
{
    for (struct link *at = list->next; at != list; at = at->next) {
        struct table *table = table_at(at);
        if (table->order == recipe->order && table->epoch == recipe->epoch && table->window == recipe->window)
            return table;
    }
    return NULL;
}

/* Moves the table to a list for free_dropped. */
static void drop(struct order_tables *tables, struct table *table, struct link *dropped)
{
    link_remove(&table->link);
    link_insert_before(dropped, &table->link);
    tables->count--;
    tables->bytes -= table->bytes;
}

/* All but the `kept` that were used last. */
static void drop_of_order(struct order_tables *tables, const struct order *order, size_t kept,
                          struct link *dropped)
{
    size_t seen = 0;
    for (struct link *at = tables->recent.next, *next; at != &tables->recent; at = next) {
        next = at->next;
        if (table_at(at)->order == order && seen++ >= kept)
            drop(tables, table_at(at), dropped);
    }
}

static void free_dropped(struct link *dropped)
{
    for (struct link *at = dropped->next, *next; at != dropped; at = next) {
        next = at->next;
        pages_discard(table_at(at), table_at(at)->bytes);
        free(table_at(at));
    }
}

static struct table *make(const struct order_recipe *recipe, const struct table *head)
{
    struct table *table = malloc(head->bytes);
    uint64_t *spare = table && recipe->needs_spare ? malloc(head->bytes) : NULL;
    if (!table || (recipe->needs_spare && !spare)) {
        free(table);
        return NULL;
    }
    *table = *head;
    recipe->fill(recipe, table->numbers, spare);
    if (spare)
        pages_discard(spare, head->bytes);
    free(spare);
    return table;
}

/* Drops old tables to make room, and makes the new one. Lets go of the lock meanwhile. */
static struct table *add(struct order_tables *tables, const struct order_recipe *recipe)
{
    struct link dropped;
    link_init(&dropped);
    uint64_t needed = building_bytes(recipe), before = tables->bytes;
    drop_of_order(tables, recipe->order, MOST_OF_AN_ORDER - 1, &dropped);
    while (tables->count >= MOST_TABLES || (tables->count > 0 && tables->bytes + needed > tables->limit))
        drop(tables, table_at(tables->recent.previous), &dropped);
    uint64_t held = max_u64(needed, before - tables->bytes); /* the dropped ones are not yet freed */
    struct table head = {.order = recipe->order, recipe->epoch, recipe->window, table_bytes(recipe)},
                 claim = head;
    link_insert_before(&tables->building, &claim.link);
    tables->building_bytes += held;
    pthread_mutex_unlock(&tables->lock);

    free_dropped(&dropped);
    struct table *table = make(recipe, &head);

    pthread_mutex_lock(&tables->lock);
    link_remove(&claim.link);
    tables->building_bytes -= held;
    pthread_cond_broadcast(&tables->built);
    if (table) {
        link_insert_before(tables->recent.next, &table->link);
        tables->count++;
        tables->bytes += table->bytes;
    }
    return table;
}

/* For this table, or for room. It waits only for tables that are being made, and those wait for nothing. */
static bool must_wait(struct order_tables *tables, const struct order_recipe *recipe)
{
    bool fits = tables->bytes + tables->building_bytes + building_bytes(recipe) <= tables->limit;
    return find(&tables->building, recipe) || (!fits && !link_is_alone(&tables->building));
}

const uint64_t *order_tables_lock(struct order_tables *tables, const struct order_recipe *recipe)
{
    struct table *table;
    pthread_mutex_lock(&tables->lock);
    while (!(table = find(&tables->recent, recipe)) && must_wait(tables, recipe))
        pthread_cond_wait(&tables->built, &tables->lock);
    if (!table && !(table = add(tables, recipe))) {
        pthread_mutex_unlock(&tables->lock);
        return NULL;
    }
    link_remove(&table->link);
    link_insert_before(tables->recent.next, &table->link);
    return table->numbers;
}

void order_tables_unlock(struct order_tables *tables)
{
    pthread_mutex_unlock(&tables->lock);
}

void order_tables_forget(struct order_tables *tables, const struct order *order)
{
    struct link dropped;
    link_init(&dropped);
    pthread_mutex_lock(&tables->lock);
    drop_of_order(tables, order, 0, &dropped);
    pthread_mutex_unlock(&tables->lock);
    free_dropped(&dropped);
}

uint64_t order_tables_bytes(struct order_tables *tables)
{
    pthread_mutex_lock(&tables->lock);
    uint64_t bytes = tables->bytes + tables->building_bytes;
    pthread_mutex_unlock(&tables->lock);
    return bytes;
}
