/* Prefetch: learns each reader's stride, and keeps as many batches ahead of it as its pace needs. Everything
 * here needs the engine's lock. */
#ifndef FEEDFS_FS_ENGINE_STREAMS_H
#define FEEDFS_FS_ENGINE_STREAMS_H

#include "fs/engine/batches.h"

#define MAX_STREAMS 256
#define MAX_PREFETCH 256
#define AMPLE_PREFETCH 64 /* unless there are workers for more */

/* One reader's way through a view, and the batches prefetched along it. */
struct stream {
    uint64_t reader;
    bool is_claimed;        /* one reader made two requests in a row */
    struct batch_name last; /* requested; its view is NULL in an unused stream */
    uint64_t stride;        /* 0 while it is unknown */
    uint64_t last_step, requests, used_ns;
    uint64_t first_batch;  /* that it requested of the last one's epoch */
    uint64_t steady_steps; /* in a row, that each went one stride on */
    bool knows_lanes;      /* the stride leads only to lanes of `shuffle` that the reader reads */
    uint64_t idles_seen;   /* `worker_idles` at the last request */
    struct batch *ahead[MAX_PREFETCH];
    size_t ahead_count, depth;
    unsigned easy_requests; /* in a row, that found half of what lay ahead finished */
};

struct streams {
    struct batches *batches;
    const struct source *source;
    uint64_t worker_idles; /* how often a worker has found nothing to do */
    struct stream all[MAX_STREAMS];
    size_t count;
};

/* Prefetches what is likely to follow the request. `was_ready` says whether its own batch was finished.
 * Returns as engine_request. */
uint64_t streams_follow(struct streams *streams, const struct request *request, bool was_ready,
                        uint64_t now_ns);

void streams_forget_reader(struct streams *streams, uint64_t reader);

/* Lets go of what one stream has prefetched. False if none has anything. */
bool streams_drop_some(struct streams *streams);

#endif
