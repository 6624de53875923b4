/* One thread's part of the sample cache. worker.c finds and keeps samples, fetch.c reads them from disk, and
 * save.c writes them there. */
#ifndef FEEDFS_CACHE_SAMPLES_WORKER_H
#define FEEDFS_CACHE_SAMPLES_WORKER_H

#include "cache/samples/compressor.h"
#include "cache/samples/state.h"
#include "cache/system/clock.h"
#include "codec/base/bounds.h"

/* Samples up to this size go to the disk and come from it in groups, and are never compressed. */
#define SMALL_SAMPLE ((size_t)16 << 10)

#define WRITE_BUFFER_BYTES ((size_t)128 << 10)
#define WRITE_BUFFER_ROWS 1024

/* Frames of small samples, all of one set, that are collected for one write. The location of a sample that is
 * not also in memory stays held until then. */
struct write_buffer {
    struct sample_set *set;
    size_t size, count;
    struct segment_row rows[WRITE_BUFFER_ROWS];
    _Alignas(8) uint8_t frames[WRITE_BUFFER_BYTES + READ_SLACK];

    bool accepting;              /* the disk has room and keeps up */
    uint64_t stalled_ns, now_ns; /* time lost to the disk (see save.c), as of `now_ns` */
};

struct sample_worker {
    struct samples *samples;
    struct pool_chunk chunk;

    /* The miss that it holds, if `shard` is not NULL. */
    struct sample_shard *shard;
    uint64_t record;
    uint64_t missed_ns; /* when it began; 0 if it was not timed */
    uint8_t *data;
    size_t size;
    bool in_memory, is_cheap;

    struct arena spare; /* for a large sample that goes to disk alone, or the neighbours of a small one */
    struct compressor compressor;
    struct write_buffer buffer;
};

static inline size_t kept_bytes(size_t size)
{
    return round_up(size, 8) + (size >= LOCATION_LONG ? 8 : 0);
}

/* Room in memory for a sample, or NULL. */
static inline uint8_t *worker_keep(struct sample_worker *worker, size_t size)
{
    uint8_t *data = pool_take(&worker->samples->pool, &worker->chunk, kept_bytes(size));
    if (!data || size < LOCATION_LONG)
        return data;
    store_u64(data, size);
    return data + 8;
}

static inline bool worker_can_keep(struct sample_worker *worker, size_t size)
{
    return !worker->samples->disk_only && pool_has_room(&worker->samples->pool, &worker->chunk, size);
}

enum fetch_result {
    FETCHED,
    FETCH_AGAIN,    /* the location has changed: the sample is now in memory, or was damaged and dropped */
    FETCH_SHORTAGE, /* of memory or descriptors; the sample stays */
};

enum fetch_result fetch_sample(struct sample_worker *worker, struct sample_shard *shard, uint64_t record,
                               uint64_t seen, struct arena *scratch, struct slice *sample);

/* Where the next small sample will lie in the write buffer, so that it can be made in place. */
uint8_t *write_buffer_room(struct sample_worker *worker, struct sample_set *set, size_t size);

/* Writes a sample to disk, or to the buffer. Its location must be held, or be in memory and not UNSAVED. A
 * held one is released once the write is done. */
void save_sample(struct sample_worker *worker, struct sample_shard *shard, uint64_t record,
                 struct slice sample, uint64_t made_ns);

#endif
