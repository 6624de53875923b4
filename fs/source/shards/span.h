/* Neighbouring records that are read ahead together. Locking is the caller's. */
#ifndef FEEDFS_FS_SOURCE_SHARDS_SPAN_H
#define FEEDFS_FS_SOURCE_SHARDS_SPAN_H

#include "codec/base/list.h"
#include "codec/base/vector.h"
#include "fs/source/shards/shard.h"

struct record_run {
    struct shard *shard;
    uint64_t first, count;
};

enum span_state {
    SPAN_AWAITED, /* queued, or being read */
    SPAN_READY,
    SPAN_REMOVED, /* from its set, by a thread that is about to free it; it must not be evicted meanwhile */
    SPAN_HINT,    /* it found no room, is in no set, and only advises the kernel to read ahead */
    SPAN_FETCH,   /* it is in no set, and is only fetched into the local copy */
};

struct span {
    struct record_run run;
    enum span_state state;
    bool is_in_order; /* the next read is likely to start where it ends */
    uint8_t *bytes;
    uint64_t offset, size;
    uint64_t owed, taken; /* reads of its records: announced, and made */
    uint64_t charged;     /* to the budget; an estimate until the span is read */
    uint64_t touched_ns;
    struct link by_age, in_queue;
};

/* Sets `offset` and `size` from the index. */
bool span_locate(struct span *span);

/* Sets `bytes`, to hold `size`. */
bool span_allocate(struct span *span);

void span_free(struct span *span);

/* One shard's spans, in order and never overlapping. Starts as {0}. */
struct span_set {
    VECTOR(struct span *) spans;
    _Atomic size_t count; /* a copy of spans.count, which readers test without the lock */
};

/* NULL if no span holds the record. */
struct span *span_set_find(const struct span_set *set, uint64_t record);

/* The first stretch of a run that no span holds; its count is 0 if there is none. With `owe`, the spans that
 * hold the records before it expect one more read of each. */
struct record_run span_set_gap(const struct span_set *set, struct record_run run, bool owe);

/* False if out of memory. */
bool span_set_insert(struct span_set *set, struct span *span);
void span_set_remove(struct span *span);

#endif
