/* The inside of an engine. One lock guards the batches, the queues, the streams and the counters. It is taken
 * once for each request and each chunk of rows, never for a record. */
#ifndef FEEDFS_FS_ENGINE_STATE_H
#define FEEDFS_FS_ENGINE_STATE_H

#include "fs/engine/decoder.h"
#include "fs/engine/slots.h"
#include "fs/order/tables.h"

#define BATCH_BUCKETS 1024
#define MAX_STREAMS 256
#define MAX_PREFETCH 64
#define VARIANT_BYTES (sizeof(struct view) + 192) /* with the folder that a mount keeps for it */

enum batch_state { BATCH_QUEUED, BATCH_PREPARING, BATCH_FILLING, BATCH_READY, BATCH_FAILED };

struct batch {
    struct engine *engine;
    struct batch_name name;
    enum batch_state state;
    uint64_t sequence; /* in which it became wanted */
    struct batch *next_in_bucket;
    struct link link; /* in a queue while it has work to give; then among the retired or the unused */

    struct request *waiting;
    unsigned references; /* by readers */
    unsigned holds;      /* by streams */
    bool asked_for;

    bool is_listed; /* a worker has begun to work out the contents */
    struct contents contents;
    struct arena memory;
    struct meter meter; /* of that arena */
    bool is_admitted;   /* and not yet finished */
    uint64_t charge;    /* what admission counts it as */
    struct slot *slot;
    size_t next_entry; /* the first that no worker has taken */
    unsigned workers;
    size_t failed_entry; /* the start of the earliest chunk that failed, or SIZE_MAX */
    feedfs_error failure;
};

/* One reader's way through a view, and the batches prefetched along it. */
struct stream {
    uint64_t reader;
    bool settled;           /* one reader made two requests in a row */
    struct batch_name last; /* its view is NULL in an unused stream */
    uint64_t stride, last_step, requests;
    uint64_t used_ns, idles_seen;
    struct batch *ahead[MAX_PREFETCH];
    size_t ahead_count, depth;
    unsigned easy_requests; /* in a row, that found half of what lay ahead finished */
};

struct worker {
    _Alignas(128) struct engine *engine;
    pthread_t thread;
    struct decoder decoder;
};

struct engine_counts {
    uint64_t batches_built, batches_served, records_served, bytes_served, errors;
    uint64_t wait_ns, stalled_ns, stalled_until, active_ns, pauses, active_until;
    struct decoder_counts work;
};

/* How --memory is divided. */
struct shares {
    uint64_t total;
    bool was_given;
    uint64_t fixed;                 /* the program, the surveys, and what each worker has without borrowing */
    uint64_t surveys;               /* with the plans, the spec and its vocabularies */
    uint64_t least_fixed;           /* all but the slots and the source, with the fewest threads allowed */
    uint64_t slots, added_to_slots; /* under the engine's lock */
    uint64_t most_slots;            /* that `slots` may grow to */
    struct budget source, samples;
    struct workspace work;
    struct order_tables orders;
};

struct engine {
    struct spec *spec;
    struct store *store;
    struct source *source;
    struct samples *samples; /* NULL without a sample cache */
    bool keeps_copies;       /* the user has set room aside for the cache */
    struct dataset *datasets;
    struct view **views; /* one for each dataset */
    size_t view_count;
    unsigned threads;
    struct shares memory;
    uint64_t disk_limit, opened_ns;
    struct slot_pool slots;

    pthread_mutex_t lock;
    struct view *variants;
    size_t variant_count;

    struct batch *buckets[BATCH_BUCKETS];
    struct link urgent, ahead; /* the queues: batches that a reader waits for, and the others */
    struct link retired;       /* finished and unreferenced, but kept in case they are opened again */
    struct link deferred;      /* taken from the queues for lack of room */
    struct link unused;
    uint64_t charged_bytes, unused_bytes;
    unsigned building;
    bool reader_needs_room;
    uint64_t sequence, retired_count, retired_bytes, referenced_bytes;

    struct stream streams[MAX_STREAMS];
    size_t stream_count;
    uint64_t prefetch_bytes;

    pthread_cond_t work_arrived;
    struct worker *workers;
    unsigned worker_count, idle_workers;
    uint64_t idles; /* how often a worker has found nothing to do */
    bool closing, samples_unsynced, is_saving;
    uint64_t synced_ns;

    struct engine_counts counts;
    struct text errors;
};

/* What an engine is opened for. Only one that serves has workers. */
enum engine_use { USE_SERVING, USE_WARMING, USE_CHECKING };

feedfs_status engine_open_for(struct engine **out, const struct engine_options *options, enum engine_use use,
                              feedfs_error *err);

struct dataset_resources engine_dataset_resources(struct engine *engine, const struct reporter *reporter);

/* Returns `status`, with a message that lists the views there are. */
feedfs_status spec_lacks_view(const struct spec *spec, const char *name, feedfs_status status,
                              feedfs_error *err);

feedfs_status workers_start(struct engine *engine, feedfs_error *err);
void workers_stop(struct engine *engine);

/* Wakes the idle workers, so that they repay their loans. `context` is the engine. */
void workers_rouse(void *context);

/* The functions below are called with the lock held. */

/* Queues the batch if it is not known. NULL when out of memory. The caller makes it wait, hold or refer. */
struct batch *batches_obtain(struct engine *engine, struct batch_name name);

/* Puts the batch in the queue that suits it, if it has work to give. */
void batches_queue(struct batch *batch);

/* Called when something has let go of the batch, or it has finished. */
void batches_settle(struct batch *batch);

/* Marks it ready or failed, and answers those who wait. Drops the lock meanwhile. */
void batches_finish(struct batch *batch);

/* Gives the slots of old batches back, as far as needed to stay in the budget with `wanted` bytes more. */
void batches_trim(struct engine *engine, uint64_t wanted);

/* Drops the oldest retired batch. There must be one. */
void batches_drop_retired(struct engine *engine);

void batches_free_all(struct engine *engine);

void streams_follow(struct engine *engine, const struct request *request, bool was_ready, uint64_t now_ns);

/* Lets go of the first `count` batches that were prefetched. */
void stream_drop_ahead(struct engine *engine, struct stream *stream, size_t count);

void stats_count_request(struct engine *engine, uint64_t now_ns);
void stats_count_wait(struct engine *engine, uint64_t ns, uint64_t now_ns);
void stats_collect(struct engine *engine, struct decoder_counts *counts);
PRINTF_LIKE(2) void errors_append(struct engine *engine, const char *format, ...);

#endif
