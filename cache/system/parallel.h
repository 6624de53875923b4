/* Work that is done once, before any batch: spread over threads, with progress reported. */
#ifndef FEEDFS_CACHE_SYSTEM_PARALLEL_H
#define FEEDFS_CACHE_SYSTEM_PARALLEL_H

#include <stdatomic.h>

#include "cache/system/file.h"
#include "cache/system/thread.h"
#include "codec/base/error.h"

/* How library code talks to the person waiting. Both functions may be NULL, and are called only on the thread
 * that called into the library. */
struct reporter {
    /* About ten times a second during long work, and once with done == total if it was called before.
     * Returning false stops the work with FEEDFS_ERR_STOPPED. */
    bool (*progress)(void *context, const char *activity, uint64_t done, uint64_t total);
    void (*notice)(void *context, const char *message); /* one printable line */
    void *context;
};

/* Both accept a NULL reporter. */
bool reporter_progress(const struct reporter *reporter, const char *activity, uint64_t done, uint64_t total);
PRINTF_LIKE(2) void reporter_notice(const struct reporter *reporter, const char *format, ...);

struct progress {
    _Atomic uint64_t done;
    _Atomic bool stop;
};

/* False once the task should return FEEDFS_ERR_STOPPED; parallel_run supplies the message. Accepts NULL. It
 * writes to shared memory, so do not call it for every record. */
static inline bool progress_add(struct progress *progress, uint64_t amount)
{
    if (!progress)
        return true;
    atomic_fetch_add_explicit(&progress->done, amount, memory_order_relaxed);
    return !atomic_load_explicit(&progress->stop, memory_order_relaxed);
}

struct parallel_work {
    /* `thread` is below `threads`, for state of its own. */
    feedfs_status (*task)(void *context, size_t index, unsigned thread, struct progress *progress,
                          feedfs_error *err);
    void *context;
    size_t tasks;
    unsigned threads;
    const struct reporter *reporter; /* may be NULL */
    const char *activity;            /* "indexing" */
    uint64_t total;                  /* what the tasks' progress adds up to */
};

/* Tasks start in order. After a failure no further one starts, and the error is that of the lowest index. */
feedfs_status parallel_run(const struct parallel_work *work, feedfs_error *err);

#endif
