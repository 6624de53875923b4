/* The inside of reading ahead.
 *
 * Locks: `lock` guards the lists and the threads. Each shard belongs to one *stripe*, whose lock is taken
 * second and guards the shard's span set and the state of its spans. Whoever removes a span from its set
 * frees it. */
#ifndef FEEDFS_FS_SOURCE_READING_AHEAD_STATE_H
#define FEEDFS_FS_SOURCE_READING_AHEAD_STATE_H

#include "fs/source/reading/ahead.h"

#define GUESSES 8192
#define MOST_THREADS 64
#define STRIPES 64
#define DEFERRED_RUNS 544 /* a little over two shuffle windows of the most runs */

struct stripe {
    _Alignas(64) pthread_mutex_t lock;
    pthread_cond_t loaded;
};

struct ahead {
    struct pace pace;
    struct shard_context *shared;
    struct stripe stripes[STRIPES];
    pthread_mutex_t lock;
    pthread_cond_t queued, turn_over;
    _Atomic uint64_t held; /* bytes */
    struct link spans;     /* all that are in a set, oldest first */
    struct link queue;     /* those that no thread has begun to read */
    _Atomic size_t span_count;
    size_t queue_length;
    size_t abandoned;                          /* at the head of the queue: they are dropped unread */
    struct record_run deferred[DEFERRED_RUNS]; /* the last that were announced while the storage was quick */
    size_t deferred_count;
    pthread_t threads[MOST_THREADS];
    unsigned thread_count, idle_threads;
    bool stopping;

    /* For each stretch of a file, what to add to an offset to reach its bytes in a span. An entry may be
     * stale or another's, which does a CPU prefetch no harm. */
    _Atomic uintptr_t guesses[GUESSES];
};

static inline struct byte_range span_range(const struct span *span)
{
    return (struct byte_range){span->offset, span->size};
}

/* Spans may have the source's budget, less what its indexes may need and its mapped shards have taken. */
uint64_t ahead_room(const struct ahead *ahead);

/* span_set_gap, under the stripe's lock. */
struct record_run ahead_first_gap(struct ahead *ahead, struct record_run run, bool owe);

/* Called with the lock held. A run that finds no room is only read into the kernel's page cache. */
bool ahead_enqueue(struct ahead *ahead, struct span wanted);

#endif
