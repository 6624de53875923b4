/* Divides a thread's time among the stages of stats.json, by timing a row now and then. */
#ifndef FEEDFS_FS_ENGINE_PROFILE_H
#define FEEDFS_FS_ENGINE_PROFILE_H

#include "cache/system/clock.h"
#include "codec/steps/op.h"

#define TIME_A_ROW_EVERY_NS 200000 /* timing one takes about 300 ns */

/* Starts as {.watch.now = clock_ns}. */
struct profile {
    struct stopwatch watch; /* of the rows that were timed; older ones fade */
    uint64_t rows_until_timed;
    uint64_t start_ns;
    bool counts_sleep;
    struct thread_use {
        uint64_t cpu_ns, sleeps, preemptions;
    } start_use;
};

/* Waits for storage are too rare and long for timed rows to catch. With `counts_sleep`, the time that the
 * thread sleeps is charged to reading. */
void profile_begin(struct profile *profile, bool counts_sleep);

/* The stopwatch for the next row, which is expected to take `row_ns`. Mostly NULL. */
static inline struct stopwatch *profile_row(struct profile *profile, uint64_t row_ns)
{
    if (LIKELY(profile->rows_until_timed-- > 0))
        return NULL;
    profile->watch.last = clock_ns();
    profile->rows_until_timed = profile->watch.last % (2 * TIME_A_ROW_EVERY_NS / row_ns + 1); /* at random */
    return &profile->watch;
}

/* Adds the time from profile_begin until `end_ns` to the stages. */
void profile_end(struct profile *profile, uint64_t end_ns, uint64_t stage_ns[STAGE_COUNT]);

#endif
