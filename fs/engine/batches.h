/* The batches that an engine knows, and their queues. A batch is queued, built once, handed out, kept a
 * little longer, and discarded. Everything here needs the engine's lock, unless it says otherwise. */
#ifndef FEEDFS_FS_ENGINE_BATCHES_H
#define FEEDFS_FS_ENGINE_BATCHES_H

#include "fs/engine/shares.h"
#include "fs/engine/slots.h"

#define BATCH_BUCKETS 1024
#define CHUNK_NS 500000 /* the work that a worker takes of a batch at a time */

enum batch_state { BATCH_QUEUED, BATCH_PREPARING, BATCH_FILLING, BATCH_READY, BATCH_FAILED };

struct batch {
    struct batches *owner;
    struct batch_name name;
    enum batch_state state;
    uint64_t sequence;  /* its place in a queue */
    struct batch *next; /* in its bucket, or among the unused or discarded */
    struct link link;   /* in a queue while it has work to give; then among the retired */

    struct request *requests;   /* that wait for it */
    unsigned references, holds; /* by readers; by streams */
    bool was_requested;         /* so it is built even if the request is cancelled */

    bool is_listed; /* a worker has begun to work out the contents */
    struct contents contents;
    struct arena memory;
    struct meter meter; /* of that arena */
    bool is_admitted;   /* and not yet finished */
    uint64_t charge;    /* the bytes that it counts as against the slots' share */
    struct slot *slot;
    _Atomic size_t next_entry; /* the first that no worker has taken; they take more without the lock */
    unsigned workers;
    size_t failed_entry; /* the start of the earliest chunk that failed, or SIZE_MAX */
    feedfs_error failure;
};

struct batches {
    struct shares *memory;
    struct slot_pool slots;
    struct batch *buckets[BATCH_BUCKETS];
    struct link urgent, ahead; /* the queues: batches that a reader is waiting for, and the others */
    struct link deferred;      /* taken from the queues for lack of memory */
    struct link retired;       /* finished and unreferenced, but kept in case they are opened again */
    struct batch *unused;      /* kept for their arenas */
    struct batch *discarded;   /* to be freed once the lock is released */
    uint64_t sequence, retired_count, retired_file_bytes;
    uint64_t charged_bytes, referenced_bytes, prefetch_bytes, retired_bytes, unused_bytes;
    unsigned admitted;
    bool urgent_needs_room; /* no batch is admitted until memory is freed */
};

/* These three need no lock. The last frees a list such as `discarded`. */
void batches_init(struct batches *batches, struct shares *memory);
void batches_close(struct batches *batches);
void batches_free(struct batch *list);

/* NULL if the engine does not know it. */
struct batch *batches_find(struct batches *batches, struct batch_name name);

/* Queues the batch if it is new. NULL when out of memory. The caller adds a request, hold or reference. */
struct batch *batches_obtain(struct batches *batches, struct batch_name name);

/* Drops retired batches as far as needed to stay in the budget with `wanted` bytes more. */
void batches_trim(struct batches *batches, uint64_t wanted);

/* Drops the oldest retired batch. There must be one. */
void batches_drop_retired(struct batches *batches);

/* Whether a reader has asked for it, and whether one is waiting for it now. */
bool batch_has_reader(const struct batch *batch);
bool batch_is_urgent(const struct batch *batch);

/* Puts it in the queue that suits it, if it has work to give. */
void batch_queue(struct batch *batch);

/* Retires or discards it if nothing wants it. Call it when something lets go of the batch. */
void batch_settle(struct batch *batch);

/* Takes it out of its bucket, so that the next request builds it anew. */
void batch_forget(struct batch *batch);

/* Sets its charge. Deferred batches queue again if that frees memory, or ends its admission. */
void batch_charge(struct batch *batch, uint64_t bytes);
void batch_end_admission(struct batch *batch, uint64_t bytes);

/* Of a batch that is being filled. It may leave its queue only some time after its last was taken. */
static inline size_t batch_rows_left(const struct batch *batch)
{
    return batch->contents.list.count - batch->next_entry;
}

static inline bool batch_has_work(const struct batch *batch)
{
    return batch->state == BATCH_QUEUED || (batch->state == BATCH_FILLING && batch_rows_left(batch) > 0);
}

static inline uint64_t batch_footprint(const struct batch *batch)
{
    return (batch->slot ? batch->slot->capacity : 0) + batch->meter.used;
}

#endif
