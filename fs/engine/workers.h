/* The worker threads. Each builds a batch (building.c) that crews.c chooses, syncs the sample cache
 * (syncing.c), or sleeps. */
#ifndef FEEDFS_FS_ENGINE_WORKERS_H
#define FEEDFS_FS_ENGINE_WORKERS_H

#include "fs/engine/decoder.h"
#include "fs/engine/streams.h"

#define SHORTEST_CHUNK_NS 25000 /* below this, waking a helper takes longer than the work */

struct worker {
    _Alignas(128) struct engine *engine;
    pthread_t thread;
    pthread_cond_t call;
    _Atomic bool is_called;
    uint64_t last_wait_ns;
    struct link sleeping; /* among the sleepers, until it is called */
    struct decoder decoder;
};

struct syncing {
    bool is_needed; /* there may be samples that other processes cannot see yet */
    bool is_saving; /* an idle worker began to save samples, and did not come to their end */
    uint64_t last_ns;
};

struct workers {
    struct worker *all;
    unsigned opened, started;
    struct link sleepers;
    unsigned idle, called;    /* those sleepers; and those taken from them, which have yet to run */
    _Atomic uint64_t recalls; /* each sends the workers back to the queues after their chunk */
    bool are_stopping;
    struct syncing syncing;
};

/* Opens a decoder for each thread, and starts those if the engine serves. Close them even if it fails. */
feedfs_status workers_open(struct engine *engine, bool keeps_copies, feedfs_error *err);
void workers_close(struct engine *engine);

/* Wakes the idle workers, so that they repay their loans. `context` is the engine. */
void workers_wake_all(void *context);

/* The rest need the engine's lock. Those that take the engine let go of it while they work. */

/* Those that sleep, or were called and have no batch yet. */
static inline unsigned workers_spare(const struct workers *workers)
{
    return workers->idle + workers->called;
}

/* Whether a queued batch of `bytes` may be built now; if not, it is deferred. A batch with a reader is
 * admitted once no other is being built, even past shares_slot_limit, which the caller then raises. */
bool admission_begin(struct batch *batch, uint64_t bytes, struct streams *streams);

/* A batch's crew is the workers that fill it. Each stays for a visit at most, and the crew is short unless
 * it can fill the batch in one. */
uint64_t crew_visit_ns(const struct engine *engine);
bool crew_is_short(const struct engine *engine, const struct batch *batch);

/* For a worker on that NUMA node: the first batch with a short crew, if possible near it, or else the one
 * with the smallest. NULL if the queues are empty. */
struct batch *crew_choose(struct engine *engine, unsigned node);

/* For how many more workers the queues have work, up to `most`. */
unsigned crew_wanted(struct engine *engine, unsigned most);

/* For a batch that is queued, and one that is being filled. */
void building_prepare(struct engine *engine, struct batch *batch, struct decoder *decoder);
void building_fill(struct engine *engine, struct batch *batch, struct decoder *decoder);

/* When syncing_run is next wanted, or UINT64_MAX. `is_idle` says that no batch has work to give. */
uint64_t syncing_due_ns(const struct syncing *syncing, bool is_idle);
void syncing_run(struct engine *engine, struct decoder *decoder, bool is_idle);

#endif
