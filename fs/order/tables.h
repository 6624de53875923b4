/* Tables of numbers that orders work out and use again, such as a sorted window. All orders of an engine
 * share one limit, within which the tables used longest ago are dropped. Thread-safe. No table is made or
 * freed under the lock. */
#ifndef FEEDFS_FS_ORDER_TABLES_H
#define FEEDFS_FS_ORDER_TABLES_H

#include "cache/system/workspace.h"
#include "codec/base/list.h"

#define TABLE_BUCKETS 1024
#define MOST_PREPARED 16

/* Which table, and how to make it. */
struct order_recipe {
    const struct order *order;
    uint64_t epoch, window;
    size_t count;     /* of its numbers */
    bool needs_spare; /* `fill` needs as many again to work in */
    bool moves_on;    /* its order, as one of many sources, seldom goes back to an epoch */
    size_t beside;    /* how many more tables of its order are in use at the same time */
    bool (*fill)(const struct order_recipe *recipe, uint64_t *numbers, uint64_t *spare); /* false gives up */
    const _Atomic bool *gives_up; /* if set and true, `fill` should */
};

struct order_tables {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct link recent;   /* the tables, the one used last first */
    struct link building; /* the tables that are being made */
    struct table *buckets[TABLE_BUCKETS];
    size_t count;
    uint64_t limit, bytes, building_bytes;
    unsigned threads; /* that a `fill` may use */

    /* Tables that are made ahead of need, in turn, by a thread of their own. */
    struct order_recipe prepared[MOST_PREPARED];
    size_t prepared_count;
    const struct order *preparing;
    _Atomic bool gives_up;
    pthread_t preparer;
    bool has_preparer, is_closing;
};

void order_tables_init(struct order_tables *tables, unsigned threads);
/* Every order must have been forgotten. */
void order_tables_close(struct order_tables *tables);

/* The room in which such a table can be made while `kept` others are held. */
uint64_t order_recipe_room(const struct order_recipe *recipe, unsigned kept);

/* Raises the limit to `bytes`, with memory from the workspace. A refusal names the `purpose`. */
feedfs_status order_tables_allow(struct order_tables *tables, uint64_t bytes, struct workspace *workspace,
                                 const char *purpose, feedfs_error *err);

/* Has the table made in the background, if that needs no room that is in use. */
void order_tables_prepare(struct order_tables *tables, const struct order_recipe *recipe);

/* Finds or makes the table, and keeps it and all others in place until order_tables_unlock. NULL, with
 * nothing to unlock, when out of memory. */
const uint64_t *order_tables_lock(struct order_tables *tables, const struct order_recipe *recipe);
void order_tables_unlock(struct order_tables *tables);

/* Frees the order's tables. No thread may be asking for one. */
void order_tables_forget(struct order_tables *tables, const struct order *order);

uint64_t order_tables_bytes(struct order_tables *tables);

#endif
