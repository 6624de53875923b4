#include "fs/order/tables.h"

#include <stdlib.h>

#include "cache/system/thread.h"
#include "codec/base/bounds.h"
#include "codec/base/random.h"

#define MOST_TABLES ((size_t)4 * MAX_MIX_SOURCES)
#define MOST_OF_AN_ORDER 8

struct table {
    struct link link;
    const struct order *order;
    uint64_t epoch, window, bytes;
    struct table *next; /* in its bucket */
    uint64_t numbers[];
};

void order_tables_init(struct order_tables *tables, unsigned threads)
{
    *tables = (struct order_tables){
        .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER, .threads = threads};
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

uint64_t order_recipe_room(const struct order_recipe *recipe, unsigned kept)
{
    return building_bytes(recipe) + kept * table_bytes(recipe);
}

feedfs_status order_tables_allow(struct order_tables *tables, uint64_t bytes, struct workspace *workspace,
                                 const char *purpose, feedfs_error *err)
{
    pthread_mutex_lock(&tables->lock);
    uint64_t lacking = saturating_difference(bytes, tables->limit);
    pthread_mutex_unlock(&tables->lock);
    if (lacking == 0)
        return FEEDFS_OK;
    if (!workspace_keep_for_good(workspace, lacking))
        return workspace_refuse(workspace, purpose, bytes, err);
    pthread_mutex_lock(&tables->lock);
    tables->limit += lacking;
    pthread_mutex_unlock(&tables->lock);
    return FEEDFS_OK;
}

static struct table *table_at(struct link *link)
{
    return LINK_OWNER(link, struct table, link);
}

static bool is_for(const struct table *table, const struct order_recipe *recipe)
{
    return table->order == recipe->order && table->epoch == recipe->epoch && table->window == recipe->window;
}

static struct table **bucket_of(struct order_tables *tables, const struct order *order, uint64_t epoch,
                                uint64_t window)
{
    return &tables->buckets[random_mix((uintptr_t)order + epoch * RANDOM_GAMMA + window) % TABLE_BUCKETS];
}

static struct table *find(struct order_tables *tables, const struct order_recipe *recipe)
{
    struct table *table = *bucket_of(tables, recipe->order, recipe->epoch, recipe->window);
    while (table && !is_for(table, recipe))
        table = table->next;
    return table;
}

static bool is_being_made(struct order_tables *tables, const struct order_recipe *recipe)
{
    for (struct link *at = tables->building.next; at != &tables->building; at = at->next) {
        if (is_for(table_at(at), recipe))
            return true;
    }
    return false;
}

/* Moves the table to a list for free_dropped. */
static void drop(struct order_tables *tables, struct table *table, struct link *dropped)
{
    struct table **at = bucket_of(tables, table->order, table->epoch, table->window);
    while (*at != table)
        at = &(*at)->next;
    *at = table->next;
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

static void drop_left_behind(struct order_tables *tables, const struct order_recipe *recipe,
                             struct link *dropped)
{
    if (!recipe->moves_on) {
        drop_of_order(tables, recipe->order, MOST_OF_AN_ORDER - 1 + 2 * recipe->beside, dropped);
        return;
    }
    struct order_recipe earlier = *recipe; /* there are too many tables to look through */
    earlier.epoch -= MOST_OF_AN_ORDER / 2;
    struct table *table = find(tables, &earlier);
    if (table)
        drop(tables, table, dropped);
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
    bool is_filled = recipe->fill(recipe, table->numbers, spare);
    if (spare)
        pages_discard(spare, head->bytes);
    free(spare);
    if (is_filled)
        return table;
    free(table);
    return NULL;
}

/* Drops old tables to make room, and makes the new one. Lets go of the lock meanwhile. */
static struct table *add(struct order_tables *tables, const struct order_recipe *recipe)
{
    struct link dropped;
    link_init(&dropped);
    uint64_t needed = building_bytes(recipe), before = tables->bytes;
    drop_left_behind(tables, recipe, &dropped);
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
    pthread_cond_broadcast(&tables->changed);
    if (table) {
        struct table **bucket = bucket_of(tables, table->order, table->epoch, table->window);
        table->next = *bucket;
        *bucket = table;
        link_insert_before(tables->recent.next, &table->link);
        tables->count++;
        tables->bytes += table->bytes;
    }
    return table;
}

static bool fits(const struct order_tables *tables, const struct order_recipe *recipe)
{
    return tables->bytes + tables->building_bytes + building_bytes(recipe) <= tables->limit;
}

/* For this table, or for room. It waits only for tables that are being made, and those wait for nothing. */
static bool must_wait(struct order_tables *tables, const struct order_recipe *recipe)
{
    return is_being_made(tables, recipe) || (!fits(tables, recipe) && !link_is_alone(&tables->building));
}

const uint64_t *order_tables_lock(struct order_tables *tables, const struct order_recipe *recipe)
{
    struct table *table;
    pthread_mutex_lock(&tables->lock);
    while (!(table = find(tables, recipe)) && must_wait(tables, recipe))
        pthread_cond_wait(&tables->changed, &tables->lock);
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

static void *prepare_tables(void *state)
{
    struct order_tables *tables = state;
    pthread_mutex_lock(&tables->lock);
    while (!tables->is_closing) {
        if (tables->prepared_count == 0) {
            pthread_cond_wait(&tables->changed, &tables->lock);
            continue;
        }
        struct order_recipe recipe = tables->prepared[0];
        memmove(tables->prepared, tables->prepared + 1, --tables->prepared_count * sizeof recipe);
        recipe.gives_up = &tables->gives_up;
        tables->preparing = recipe.order;
        if (!find(tables, &recipe) && !must_wait(tables, &recipe))
            add(tables, &recipe);
        tables->preparing = NULL;
        tables->gives_up = false;
        pthread_cond_broadcast(&tables->changed);
    }
    pthread_mutex_unlock(&tables->lock);
    return NULL;
}

static bool is_worth_preparing(struct order_tables *tables, const struct order_recipe *recipe)
{
    if (find(tables, recipe) || is_being_made(tables, recipe) || tables->prepared_count == MOST_PREPARED)
        return false;
    for (size_t i = 0; i < tables->prepared_count; i++) {
        if (tables->prepared[i].order == recipe->order)
            return false;
    }
    /* The table that would be dropped for it must be one that its own order has left behind. */
    const struct table *oldest = tables->count ? table_at(tables->recent.previous) : NULL;
    return fits(tables, recipe) ||
           (oldest && oldest->order == recipe->order && oldest->epoch + 1 < recipe->epoch);
}

void order_tables_prepare(struct order_tables *tables, const struct order_recipe *recipe)
{
    pthread_mutex_lock(&tables->lock);
    if (is_worth_preparing(tables, recipe)) {
        if (!tables->has_preparer)
            tables->has_preparer =
                thread_start(&tables->preparer, "feedfs-orders", prepare_tables, tables) == 0;
        if (tables->has_preparer)
            tables->prepared[tables->prepared_count++] = *recipe;
        pthread_cond_broadcast(&tables->changed);
    }
    pthread_mutex_unlock(&tables->lock);
}

/* Needs the lock, and lets go of it while the preparer gives up. */
static void stop_preparing(struct order_tables *tables, const struct order *order)
{
    size_t kept = 0;
    for (size_t i = 0; i < tables->prepared_count; i++) {
        if (tables->prepared[i].order != order)
            tables->prepared[kept++] = tables->prepared[i];
    }
    tables->prepared_count = kept;
    while (tables->preparing == order) {
        tables->gives_up = true;
        pthread_cond_wait(&tables->changed, &tables->lock);
    }
}

void order_tables_close(struct order_tables *tables)
{
    if (!tables->has_preparer)
        return;
    pthread_mutex_lock(&tables->lock);
    tables->is_closing = true;
    pthread_cond_broadcast(&tables->changed);
    pthread_mutex_unlock(&tables->lock);
    pthread_join(tables->preparer, NULL);
}

void order_tables_forget(struct order_tables *tables, const struct order *order)
{
    struct link dropped;
    link_init(&dropped);
    pthread_mutex_lock(&tables->lock);
    stop_preparing(tables, order);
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
