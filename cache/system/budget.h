/* Bytes of memory that several threads draw on. */
#ifndef FEEDFS_CACHE_SYSTEM_BUDGET_H
#define FEEDFS_CACHE_SYSTEM_BUDGET_H

#include <stdatomic.h>

#include "codec/base/base.h"

struct budget {
    uint64_t limit;
    _Atomic uint64_t used;
};

/* Takes nothing unless all of it fits. */
static inline bool budget_take(struct budget *budget, uint64_t bytes)
{
    uint64_t used = atomic_load(&budget->used);
    do {
        if (used > budget->limit || bytes > budget->limit - used)
            return false;
    } while (!atomic_compare_exchange_weak(&budget->used, &used, used + bytes));
    return true;
}

static inline void budget_give(struct budget *budget, uint64_t bytes)
{
    atomic_fetch_sub(&budget->used, bytes);
}

#endif
