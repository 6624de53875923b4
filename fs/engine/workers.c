#include <stdlib.h>

#include "fs/engine/state.h"

#define KEPT_SCRATCH_BYTES (64 << 20)

/* The first of the urgent queue, or else of the other. */
static struct batch *first_queued(struct batches *batches, bool only_unlisted)
{
    struct link *queues[] = {&batches->urgent, &batches->ahead};
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        for (struct link *at = queues[i]->next; at != queues[i]; at = at->next) {
            struct batch *batch = LINK_OWNER(at, struct batch, link);
            if (!only_unlisted || !batch->is_listed)
                return batch;
        }
    }
    return NULL;
}

/* On slow storage batches are listed first, since that is what starts its reads. */
static struct batch *next_batch(struct engine *engine)
{
    struct batch *batch =
        source_wants_announcements(engine->source) ? first_queued(&engine->batches, true) : NULL;
    return batch ? batch : first_queued(&engine->batches, false);
}

void engine_unlock(struct engine *engine)
{
    bool wake = engine->workers.idle > 0 && first_queued(&engine->batches, false);
    struct batch *discarded = engine->batches.discarded;
    engine->batches.discarded = NULL;
    pthread_mutex_unlock(&engine->lock);
    if (wake)
        pthread_cond_signal(&engine->workers.work_arrived);
    batches_free(discarded);
}

/* A worker keeps the memory that it has borrowed, unless another needs it or it is a great deal. */
static bool should_repay(const struct decoder *decoder, bool is_idle)
{
    return loan_is_in_the_way(&decoder->loan) ||
           (is_idle && arena_footprint(&decoder->run.scratch) > KEPT_SCRATCH_BYTES);
}

void workers_wake_all(void *context)
{
    struct engine *engine = context;
    pthread_mutex_lock(&engine->lock);
    pthread_cond_broadcast(&engine->workers.work_arrived);
    pthread_mutex_unlock(&engine->lock);
}

static void wait_for_work(struct engine *engine, uint64_t until_ns)
{
    engine->streams.worker_idles++;
    engine->workers.idle++;
    if (until_ns == UINT64_MAX)
        pthread_cond_wait(&engine->workers.work_arrived, &engine->lock);
    else
        cond_wait_until(&engine->workers.work_arrived, &engine->lock, until_ns);
    engine->workers.idle--;
}

static void *work(void *argument)
{
    struct engine *engine = ((struct worker *)argument)->engine;
    struct decoder *decoder = &((struct worker *)argument)->decoder;
    pthread_mutex_lock(&engine->lock);
    while (!engine->workers.are_stopping) {
        struct batch *batch = next_batch(engine);
        uint64_t sync_ns = syncing_due_ns(&engine->workers.syncing, !batch);
        bool repays = should_repay(decoder, !batch);
        if (repays || (!batch && engine->batches.discarded)) { /* frees memory before it sleeps */
            engine_unlock(engine);
            if (repays)
                loan_repay(&decoder->loan);
            pthread_mutex_lock(&engine->lock);
        } else if (clock_ns() >= sync_ns) {
            syncing_run(engine, decoder, !batch);
        } else if (batch) {
            (batch->state == BATCH_QUEUED ? building_prepare : building_fill_chunk)(engine, batch, decoder);
        } else {
            wait_for_work(engine, sync_ns);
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
    while (workers->opened < threads) {
        struct worker *worker = &workers->all[workers->opened++];
        worker->engine = engine;
        TRY(decoder_open(&worker->decoder, engine->source, engine->samples, keeps_copies, err));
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
    pthread_cond_broadcast(&workers->work_arrived);
    pthread_mutex_unlock(&engine->lock);
    while (workers->started > 0)
        pthread_join(workers->all[--workers->started].thread, NULL);
    while (workers->opened > 0)
        decoder_close(&workers->all[--workers->opened].decoder);
    free(workers->all);
    workers->all = NULL;
}
