/* Tables of numbers that orders work out and use again, such as a sorted window. All orders of an engine
 * share one limit, within which the tables used longest ago are dropped. Thread-safe. No table is made or
 * freed under the lock. */
#ifndef FEEDFS_FS_ORDER_TABLES_H
#define FEEDFS_FS_ORDER_TABLES_H

#include "cache/system/workspace.h"
#include "codec/base/list.h"

struct order_tables {
    pthread_mutex_t lock;
    pthread_cond_t built;
    struct link recent;   /* the tables, the one used last first */
    struct link building; /* the tables that are being made */
    size_t count;
    uint64_t limit, bytes, building_bytes;
};

void order_tables_init(struct order_tables *tables);

/* Which table, and how to make it. */
struct order_recipe {
    const struct order *order;
    uint64_t epoch, window;
    size_t count;     /* of its numbers */
    bool needs_spare; /* `fill` needs as many again to work in */
    void (*fill)(const struct order_recipe *recipe, uint64_t *numbers, uint64_t *spare);
};

/* Raises the limit, with memory from the workspace, until such a table can be made while another is kept. A
 * refusal names the `purpose`. */
feedfs_status order_tables_allow(struct order_tables *tables, const struct order_recipe *recipe,
                                 struct workspace *workspace, const char *purpose, feedfs_error *err);

/* Finds or makes the table, and keeps it and all others in place until order_tables_unlock. NULL, with
 * nothing to unlock, when out of memory. */
const uint64_t *order_tables_lock(struct order_tables *tables, const struct order_recipe *recipe);
void order_tables_unlock(struct order_tables *tables);

/* Frees the order's tables. */
void order_tables_forget(struct order_tables *tables, const struct order *order);

uint64_t order_tables_bytes(struct order_tables *tables);

#endif
