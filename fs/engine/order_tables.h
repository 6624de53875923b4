/* The tables that bucketed and packed views take their order from. All views of an engine share one limit,
 * within which the tables used longest ago are dropped. Thread-safe. */
#ifndef FEEDFS_FS_ENGINE_ORDER_TABLES_H
#define FEEDFS_FS_ENGINE_ORDER_TABLES_H

#include <pthread.h>

#include "fs/engine/list.h"

struct order_tables {
    pthread_mutex_t lock;
    pthread_cond_t built;
    struct link recent; /* the tables, the one used last first */
    size_t count;
    uint64_t limit, bytes, building_bytes;
};

void order_tables_init(struct order_tables *tables);

#endif
