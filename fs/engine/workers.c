/* The worker pool. One worker lays a batch out; then any number fill it, a chunk of rows at a time. */
#include <stdlib.h>

#include "codec/batch/header.h"
#include "fs/engine/read_ahead.h"
#include "fs/engine/state.h"

#define CHUNK_NS 500000         /* long enough to make the lock's cost vanish */
#define SHORTEST_CHUNK_NS 25000 /* below this, waking a helper takes longer than the work */
#define SYNC_EVERY_NS UINT64_C(4000000000)
#define KEPT_SCRATCH_BYTES (64 << 20)

static struct batch *first_in(struct link *queue, bool unlisted)
{
    for (struct link *at = queue->next; at != queue; at = at->next) {
        struct batch *batch = LINK_OWNER(at, struct batch, link);
        if (!unlisted || !batch->is_listed)
            return batch;
    }
    return NULL;
}

/* On slow storage batches are listed first, since that is what starts its reads. */
static struct batch *next_batch(struct engine *engine)
{
    for (int unlisted = source_wants_announcements(engine->source); unlisted >= 0; unlisted--) {
        struct batch *batch = first_in(&engine->urgent, unlisted);
        if (batch || (batch = first_in(&engine->ahead, unlisted)))
            return batch;
    }
    return NULL;
}

/* Each worker that takes work wakes the next, so no more wake than there is work for. */
static void unlock_and_share(struct engine *engine)
{
    bool wake =
        engine->idle_workers > 0 && !(link_is_alone(&engine->urgent) && link_is_alone(&engine->ahead));
    pthread_mutex_unlock(&engine->lock);
    if (wake)
        pthread_cond_signal(&engine->work_arrived);
}

static feedfs_status list(struct engine *engine, struct batch *batch, uint64_t *read_ahead_ns)
{
    arena_reset(&batch->memory);
    TRY(batch_list_contents(batch->name, &batch->memory, &batch->contents, &batch->failure));
    uint64_t start = clock_ns();
    read_ahead_for_batch(engine->source, batch->name, &batch->contents);
    *read_ahead_ns = clock_ns() - start;
    return FEEDFS_OK;
}

static feedfs_status lay_out(struct engine *engine, struct batch *batch, uint64_t slot_limit)
{
    const struct layout *layout = &batch->contents.layout;
    TRY(slot_take(&engine->slots, layout->bytes, layout->plan->fixed_size, slot_limit, &batch->slot,
                  &batch->failure));
    header_write(layout, batch->name.epoch, batch->name.batch, batch->slot->bytes);
    rows_write_frame(layout, batch->slot->bytes);
    return FEEDFS_OK;
}

/* On slow storage many batches are listed ahead. They queue again, and get a slot only in their turn. */
static void prepare(struct engine *engine, struct batch *batch)
{
    bool was_listed = batch->is_listed, only_list = !was_listed && source_is_slow(engine->source);
    batch->state = BATCH_PREPARING;
    batch->is_listed = true;
    link_remove(&batch->link);
    batches_trim(engine, batch->name.view->typical_bytes);
    uint64_t slot_limit = engine->memory.slots + engine->referenced_bytes;
    unlock_and_share(engine);
    uint64_t start = clock_ns(), read_ahead_ns = 0;
    feedfs_status status = was_listed ? FEEDFS_OK : list(engine, batch, &read_ahead_ns);
    if (status == FEEDFS_OK && !only_list)
        status = lay_out(engine, batch, slot_limit);
    uint64_t elapsed = clock_ns() - start;
    pthread_mutex_lock(&engine->lock);

    engine->counts.work.stage_ns[STAGE_READ] += read_ahead_ns;
    engine->counts.work.stage_ns[STAGE_DELIVER] += elapsed - read_ahead_ns;
    batch->state = only_list ? BATCH_QUEUED : BATCH_FILLING;
    if (status != FEEDFS_OK)
        batch->failed_entry = 0;
    if (status != FEEDFS_OK || (!only_list && batch->contents.count == 0))
        batches_finish(batch);
    else
        batches_queue(batch);
}

/* A batch is split among the workers only as far as a waiting reader gains by it. */
static size_t chunk_rows(const struct engine *engine, const struct batch *batch)
{
    uint64_t row_ns = batch->name.view->row_ns, left = batch->contents.count - batch->next_entry;
    uint64_t rows = (uint64_t)CHUNK_NS * divide_up(engine->threads, 16) / row_ns;
    if (batch->waiting && engine->idle_workers > 0)
        rows = min_u64(
            rows, max_u64(divide_up(batch->contents.count, engine->threads), SHORTEST_CHUNK_NS / row_ns));
    return left <= rows + rows / 4 ? left : max_u64(rows, 1);
}

static void fill_chunk(struct engine *engine, struct batch *batch, struct decoder *decoder)
{
    struct view *view = batch->name.view;
    struct chunk chunk = {batch->name,
                          &batch->contents,
                          batch->slot->bytes,
                          batch->next_entry,
                          batch->next_entry + chunk_rows(engine, batch),
                          view->row_ns};
    batch->next_entry = chunk.end;
    batch->workers++;
    if (chunk.end == batch->contents.count)
        link_remove(&batch->link);
    unlock_and_share(engine);
    feedfs_error failure;
    uint64_t elapsed;
    feedfs_status status = decoder_fill(decoder, &chunk, &elapsed, &failure);
    pthread_mutex_lock(&engine->lock);

    view->row_ns =
        1 + (3 * view->row_ns + min_u64(elapsed / (chunk.end - chunk.first), 4 * view->row_ns)) / 4;
    engine->samples_unsynced |= decoder->counts.misses > 0;
    stats_collect(engine, &decoder->counts);
    /* All earlier chunks are under way, so the error reported is always that of the first bad row. */
    if (status != FEEDFS_OK && chunk.first < batch->failed_entry) {
        batch->failed_entry = chunk.first;
        batch->failure = failure;
        batch->next_entry = batch->contents.count;
        link_remove(&batch->link);
    }
    if (--batch->workers == 0 && batch->next_entry == batch->contents.count)
        batches_finish(batch);
}

/* Samples in memory are saved only in idle time, so that no reader waits for them. */
static void sync_samples(struct engine *engine, struct decoder *decoder, bool idle)
{
    engine->samples_unsynced = false;
    engine->synced_ns = clock_ns();
    unlock_and_share(engine);
    bool saved = idle && sample_save(decoder->samples);
    if (saved || !idle)
        samples_sync(engine->samples);
    pthread_mutex_lock(&engine->lock);
    engine->samples_unsynced |= !saved || sample_save_was_put_off(decoder->samples);
    engine->is_saving = idle && !saved;
}

static void wait_for_work(struct engine *engine, struct decoder *decoder)
{
    if (arena_footprint(&decoder->run.scratch) > KEPT_SCRATCH_BYTES)
        run_release(&decoder->run);
    engine->idles++;
    engine->idle_workers++;
    if (engine->samples_unsynced)
        cond_wait_until(&engine->work_arrived, &engine->lock, engine->synced_ns + SYNC_EVERY_NS);
    else
        pthread_cond_wait(&engine->work_arrived, &engine->lock);
    engine->idle_workers--;
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct engine *engine = worker->engine;
    pthread_mutex_lock(&engine->lock);
    while (!engine->closing) {
        struct batch *batch = next_batch(engine);
        bool due = (engine->is_saving && !batch) || clock_ns() >= engine->synced_ns + SYNC_EVERY_NS;
        if (engine->samples_unsynced && due)
            sync_samples(engine, &worker->decoder, !batch);
        else if (!batch)
            wait_for_work(engine, &worker->decoder);
        else if (batch->state == BATCH_QUEUED)
            prepare(engine, batch);
        else
            fill_chunk(engine, batch, &worker->decoder);
    }
    pthread_mutex_unlock(&engine->lock);
    return NULL;
}

feedfs_status workers_start(struct engine *engine, feedfs_error *err)
{
    engine->workers = aligned_alloc(_Alignof(struct worker), engine->threads * sizeof *engine->workers);
    if (!engine->workers)
        return error_nomem(err);
    engine->synced_ns = clock_ns();
    while (engine->worker_count < engine->threads) {
        struct worker *worker = &engine->workers[engine->worker_count];
        worker->engine = engine;
        feedfs_status status =
            decoder_open(&worker->decoder, engine->source, engine->samples, engine->keeps_copies, err);
        int failure = status == FEEDFS_OK ? thread_start(&worker->thread, "feedfs-work", work, worker) : 0;
        if (status != FEEDFS_OK || failure) {
            decoder_close(&worker->decoder);
            return failure
                       ? error_sys(err, failure, "cannot start %u threads; lower --threads", engine->threads)
                       : status;
        }
        engine->worker_count++;
    }
    return FEEDFS_OK;
}

void workers_stop(struct engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    engine->closing = true;
    pthread_cond_broadcast(&engine->work_arrived);
    pthread_mutex_unlock(&engine->lock);
    for (unsigned i = 0; i < engine->worker_count; i++) {
        pthread_join(engine->workers[i].thread, NULL);
        decoder_close(&engine->workers[i].decoder);
    }
    free(engine->workers);
}
