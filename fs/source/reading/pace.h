/* Whether reads have lately had to wait for the storage. */
#ifndef FEEDFS_FS_SOURCE_READING_PACE_H
#define FEEDFS_FS_SOURCE_READING_PACE_H

#include <stdatomic.h>

#include "codec/base/base.h"

/* The storage counts as slow while the credit is above 0. Time spent waiting adds to it, and quick reads use
 * it up. On quick storage it stays 0 and is never written, so threads do not contend for it. */
struct pace {
    _Atomic int64_t credit_ns;
};

static inline bool pace_is_slow(const struct pace *pace)
{
    return atomic_load_explicit(&pace->credit_ns, memory_order_relaxed) > 0;
}

/* One thread's; starts as {0}. A read may be long only because the thread lost the CPU. So after a long one,
 * the next reads also ask the kernel whether the thread slept. */
struct read_timer {
    unsigned suspicion; /* how many more reads will ask */
    uint64_t began_ns;
    long sleeps; /* -1 if it was not asked */
};

void read_timer_start(struct read_timer *timer, const struct pace *pace);

/* Returns whether this read made the storage count as slow. Keeps errno. */
bool read_timer_stop(struct read_timer *timer, struct pace *pace, uint64_t bytes);

#endif
