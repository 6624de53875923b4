#include <sched.h>
#include <stdlib.h>

#include "cache/system/machine.h"
#include "fs/engine/state.h"

#define KEPT_SCRATCH_BYTES (64 << 20)
#define LINGER_NS 300000
#define MOST_WOKEN 4 /* by one thread at a time; each of them wakes as many again, if there is work */

/* The one that slept last, whose caches are the warmest. */
static struct worker *call_sleeper(struct workers *workers)
{
    struct worker *worker = LINK_OWNER(workers->sleepers.previous, struct worker, sleeping);
    link_remove(&worker->sleeping);
    workers->idle--;
    workers->called++;
    worker->is_called = true;
    return worker;
}

static unsigned workers_awake(const struct engine *engine)
{
    return engine->memory.threads - engine->workers.idle;
}

void engine_unlock(struct engine *engine)
{
    struct workers *workers = &engine->workers;
    struct worker *woken[MOST_WOKEN];
    uint64_t allowed = saturating_difference(engine->memory.most_awake, workers_awake(engine));
    unsigned most = min_u64(min_u64(workers->idle, allowed), MOST_WOKEN), count = 0;
    unsigned wanted = most ? crew_wanted(engine, workers->called + most) : 0;
    while (workers->called < wanted)
        woken[count++] = call_sleeper(workers);
    struct batch *discarded = engine->batches.discarded;
    engine->batches.discarded = NULL;
    pthread_mutex_unlock(&engine->lock);
    for (unsigned i = 0; i < count; i++)
        pthread_cond_signal(&woken[i]->call);
    batches_free(discarded);
}

/* A worker keeps the memory that it has borrowed, unless another needs it or it is a great deal. */
static bool should_repay(const struct decoder *decoder, bool is_idle)
{
    return loan_is_in_the_way(&decoder->loan) ||
           (is_idle && arena_footprint(&decoder->run.scratch) > KEPT_SCRATCH_BYTES);
}

static void call_all(struct workers *workers)
{
    while (workers->idle > 0)
        pthread_cond_signal(&call_sleeper(workers)->call);
}

void workers_wake_all(void *context)
{
    struct engine *engine = context;
    pthread_mutex_lock(&engine->lock);
    call_all(&engine->workers);
    pthread_mutex_unlock(&engine->lock);
}

/* The last worker to run out of work keeps its core for a moment, if work has been coming that fast. A reader
 * that takes thousands of batches a second would otherwise pay for a wake-up with each. */
static void linger(struct engine *engine, struct worker *worker, uint64_t since_ns)
{
    unsigned threads = engine->memory.threads; /* a single one probably shares the reader's core */
    if (threads == 1 || engine->workers.idle < threads || worker->last_wait_ns > LINGER_NS)
        return;
    pthread_mutex_unlock(&engine->lock);
    while (!worker->is_called && clock_ns() - since_ns < LINGER_NS)
        sched_yield();
    pthread_mutex_lock(&engine->lock);
}

static void wait_for_work(struct engine *engine, struct worker *worker, uint64_t until_ns)
{
    struct workers *workers = &engine->workers;
    uint64_t since_ns = clock_ns();
    engine->streams.worker_idles++;
    workers->idle++;
    worker->is_called = false;
    link_insert_before(&workers->sleepers, &worker->sleeping);
    shares_yield(&engine->memory, workers_awake(engine));
    linger(engine, worker, since_ns);
    if (!worker->is_called && until_ns == UINT64_MAX)
        pthread_cond_wait(&worker->call, &engine->lock);
    else if (!worker->is_called)
        cond_wait_until(&worker->call, &engine->lock, until_ns);
    if (worker->is_called)
        workers->called--;
    else
        workers->idle--;
    link_remove(&worker->sleeping);
    worker->last_wait_ns = clock_ns() - since_ns;
}

/* Whether this worker should leave its core to another engine. The last one that is running never does. */
static bool is_one_too_many(struct engine *engine)
{
    shares_yield(&engine->memory, workers_awake(engine));
    return engine->memory.threads - workers_spare(&engine->workers) > engine->memory.most_awake;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct engine *engine = worker->engine;
    struct decoder *decoder = &worker->decoder;
    pthread_mutex_lock(&engine->lock);
    while (!engine->workers.are_stopping) {
        bool yields = is_one_too_many(engine);
        struct batch *batch = yields ? NULL : crew_choose(engine, machine_node());
        uint64_t sync_ns = yields ? UINT64_MAX : syncing_due_ns(&engine->workers.syncing, !batch);
        bool repays = should_repay(decoder, !batch);
        if (repays || (!batch && engine->batches.discarded)) { /* frees memory before it sleeps */
            engine_unlock(engine);
            if (repays)
                loan_repay(&decoder->loan);
            pthread_mutex_lock(&engine->lock);
        } else if (clock_ns() >= sync_ns) {
            syncing_run(engine, decoder, !batch);
        } else if (batch) {
            (batch->state == BATCH_QUEUED ? building_prepare : building_fill)(engine, batch, decoder);
        } else {
            wait_for_work(engine, worker, sync_ns);
        }
    }
    pthread_mutex_unlock(&engine->lock);
    loan_repay(&decoder->loan);
    return NULL;
}

feedfs_status workers_open(struct engine *engine, bool keeps_copies, feedfs_error *err)
{
    struct workers *workers = &engine->workers;
    unsigned threads = engine->memory.threads;
    workers->all = aligned_alloc(_Alignof(struct worker), threads * sizeof *workers->all);
    if (!workers->all)
        return error_nomem(err);
    workers->syncing.last_ns = clock_ns();
    struct decoder_options options = {engine->source, engine->samples, keeps_copies, engine->decodes_jpegs};
    while (workers->opened < threads) {
        struct worker *worker = &workers->all[workers->opened++];
        worker->engine = engine;
        worker->last_wait_ns = UINT64_MAX;
        cond_init_monotonic(&worker->call);
        TRY(decoder_open(&worker->decoder, &options, err));
    }
    for (; engine->use == USE_SERVING && workers->started < threads; workers->started++) {
        struct worker *worker = &workers->all[workers->started];
        int failure = thread_start(&worker->thread, "feedfs-work", work, worker);
        if (failure)
            return error_sys(err, failure, "cannot start %u threads; lower --threads", threads);
    }
    return FEEDFS_OK;
}

void workers_close(struct engine *engine)
{
    struct workers *workers = &engine->workers;
    pthread_mutex_lock(&engine->lock);
    workers->are_stopping = true;
    call_all(workers);
    pthread_mutex_unlock(&engine->lock);
    while (workers->started > 0)
        pthread_join(workers->all[--workers->started].thread, NULL);
    while (workers->opened > 0) {
        struct worker *worker = &workers->all[--workers->opened];
        decoder_close(&worker->decoder);
        pthread_cond_destroy(&worker->call);
    }
    free(workers->all);
    workers->all = NULL;
}
