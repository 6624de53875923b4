/* Whether reads have lately had to wait for the storage. */
#ifndef FEEDFS_FS_SOURCE_READING_PACE_H
#define FEEDFS_FS_SOURCE_READING_PACE_H

#include <stdatomic.h>

#include "codec/base/base.h"

/* Waits add to the credit and quick reads use it up. While the storage is quick nobody writes to it. */
struct pace {
    _Atomic int64_t credit_ns;
};

static inline bool pace_is_slow(const struct pace *pace)
{
    return atomic_load_explicit(&pace->credit_ns, memory_order_relaxed) > 0;
}

/* One thread's; starts as {0}. A long read may only have lost the CPU, so after one the next reads also ask
 * the kernel whether the thread slept. */
struct read_timer {
    unsigned suspicion;
    uint64_t began_ns;
    long sleeps; /* -1 if it was not asked */
};

void read_timer_start(struct read_timer *timer, const struct pace *pace);

/* Returns whether this read made the storage count as slow. Keeps errno. */
bool read_timer_stop(struct read_timer *timer, struct pace *pace, uint64_t bytes);

#endif
