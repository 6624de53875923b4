/* The worker threads. workers.c chooses what each does next: build a batch (building.c), sync the sample
 * cache (syncing.c), or sleep. */
#ifndef FEEDFS_FS_ENGINE_WORKERS_H
#define FEEDFS_FS_ENGINE_WORKERS_H

#include "fs/engine/batches.h"
#include "fs/engine/decoder.h"

struct worker {
    _Alignas(128) struct engine *engine;
    pthread_t thread;
    struct decoder decoder;
};

struct syncing {
    bool is_needed; /* there may be samples that other processes cannot see yet */
    bool is_saving; /* an idle worker began to save samples, and did not come to their end */
    uint64_t last_ns;
};

struct workers {
    struct worker *all;
    unsigned opened, started, idle;
    pthread_cond_t work_arrived;
    bool are_stopping;
    struct syncing syncing;
};

/* Opens a decoder for each of the engine's threads, and with `start` runs them. Close them even if it fails.
 */
feedfs_status workers_open(struct engine *engine, bool keeps_copies, bool start, feedfs_error *err);
void workers_close(struct engine *engine);

/* Wakes the idle workers, so that they repay their loans. `context` is the engine. */
void workers_wake_all(void *context);

/* The rest need the engine's lock, and let go of it while they work. */

/* Lays a queued batch out, or fills a chunk of its rows. */
void building_advance(struct engine *engine, struct batch *batch, struct decoder *decoder);

/* When syncing_run is next wanted, or UINT64_MAX. `is_idle` says that no batch has work to give. */
uint64_t syncing_due_ns(const struct syncing *syncing, bool is_idle);
void syncing_run(struct engine *engine, struct decoder *decoder, bool is_idle);

#endif
