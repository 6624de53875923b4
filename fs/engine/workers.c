/* The worker pool. One worker lays a batch out; then any number fill it, a chunk of rows at a time. */
#include <stdlib.h>

#include "fs/engine/admission.h"
#include "fs/engine/read_ahead.h"
#include "fs/engine/shares.h"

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
    rows_write_frame(layout, batch->name.epoch, batch->name.batch, batch->slot->bytes);
    return FEEDFS_OK;
}

static uint64_t listed_bytes(const struct batch *batch)
{
    return batch->contents.layout.bytes + contents_bytes(&batch->contents);
}

/* Until the batch is listed this is a guess, with some margin if sizes vary. */
static uint64_t expected_bytes(const struct engine *engine, const struct batch *batch)
{
    if (batch->is_listed)
        return listed_bytes(batch);
    uint64_t typical = view_batch_cost(batch->name.view);
    uint64_t margin = batch->name.view->plan->fixed_size ? 0 : typical / 4;
    return max_u64(typical, min_u64(typical + margin, engine->memory.slots));
}

/* For a batch that is larger than all the slots' memory. It is the only one that is admitted. */
static feedfs_status raise_limit(struct engine *engine, struct batch *batch, struct decoder *decoder)
{
    uint64_t bytes = batch->charge, lacking = bytes - admission_limit(engine);
    pthread_mutex_unlock(&engine->lock);
    decoder_rest(decoder);
    feedfs_status status = shares_find_for_batch(engine, bytes, lacking, &batch->failure);
    pthread_mutex_lock(&engine->lock);
    engine->memory.added_to_slots += status == FEEDFS_OK ? lacking : 0;
    return status;
}

/* Lists the batch if need be, and gives it a slot if it is no larger than it was admitted as. */
static feedfs_status list_and_lay_out(struct engine *engine, struct batch *batch, bool was_listed)
{
    uint64_t admitted = batch->charge, slot_limit = admission_limit(engine) + engine->referenced_bytes;
    unlock_and_share(engine);
    uint64_t start = clock_ns(), read_ahead_ns = 0;
    feedfs_status status = was_listed ? FEEDFS_OK : list(engine, batch, &read_ahead_ns);
    if (status == FEEDFS_OK && listed_bytes(batch) <= admitted)
        status = lay_out(engine, batch, slot_limit);
    uint64_t elapsed = clock_ns() - start;
    pthread_mutex_lock(&engine->lock);
    engine->counts.work.stage_ns[STAGE_READ] += read_ahead_ns;
    engine->counts.work.stage_ns[STAGE_DELIVER] += elapsed - read_ahead_ns;
    return status;
}

/* A batch that is listed but gets no slot queues again. That happens if it is larger than was guessed, and on
 * slow storage, where many are listed ahead without being admitted. */
static void prepare(struct engine *engine, struct batch *batch, struct decoder *decoder)
{
    bool was_listed = batch->is_listed, only_list = !was_listed && source_is_slow(engine->source);
    if (!only_list && !admission_begin(batch, expected_bytes(engine, batch)))
        return;
    batch->state = BATCH_PREPARING;
    batch->is_listed = true;
    link_remove(&batch->link);
    feedfs_status status =
        batch->charge > admission_limit(engine) ? raise_limit(engine, batch, decoder) : FEEDFS_OK;
    if (status == FEEDFS_OK)
        status = list_and_lay_out(engine, batch, was_listed);

    batch->state = batch->slot ? BATCH_FILLING : BATCH_QUEUED;
    if (status != FEEDFS_OK)
        batch->failed_entry = 0;
    if (status != FEEDFS_OK || (batch->slot && batch->contents.list.count == 0)) {
        batches_finish(batch);
        return;
    }
    if (!batch->slot && !only_list)
        admission_end(batch, 0);
    batches_queue(batch);
    if (!batch->slot)
        batches_settle(batch); /* its stream may have let go of it meanwhile */
}

/* A batch is split among the workers only as far as a waiting reader gains by it. */
static size_t chunk_rows(const struct engine *engine, const struct batch *batch)
{
    uint64_t row_ns = batch->name.view->row_ns, left = batch->contents.list.count - batch->next_entry;
    uint64_t rows = (uint64_t)CHUNK_NS * divide_up(engine->threads, 16) / row_ns;
    if (batch->waiting && engine->idle_workers > 0)
        rows = min_u64(rows, max_u64(divide_up(batch->contents.list.count, engine->threads),
                                     SHORTEST_CHUNK_NS / row_ns));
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
    if (chunk.end == batch->contents.list.count)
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
        batch->next_entry = batch->contents.list.count;
        link_remove(&batch->link);
    }
    if (--batch->workers == 0 && batch->next_entry == batch->contents.list.count)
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

/* A worker keeps what it has borrowed for its next record, unless another needs it or it is a great deal. */
static bool should_rest(const struct decoder *decoder, bool idle)
{
    return loan_is_in_the_way(&decoder->loan) ||
           (idle && arena_footprint(&decoder->run.scratch) > KEPT_SCRATCH_BYTES);
}

static void rest(struct engine *engine, struct decoder *decoder)
{
    unlock_and_share(engine);
    decoder_rest(decoder);
    pthread_mutex_lock(&engine->lock);
}

void workers_rouse(void *context)
{
    struct engine *engine = context;
    pthread_mutex_lock(&engine->lock);
    pthread_cond_broadcast(&engine->work_arrived);
    pthread_mutex_unlock(&engine->lock);
}

static void wait_for_work(struct engine *engine)
{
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
        if (should_rest(&worker->decoder, !batch))
            rest(engine, &worker->decoder);
        else if (engine->samples_unsynced && due)
            sync_samples(engine, &worker->decoder, !batch);
        else if (!batch)
            wait_for_work(engine);
        else if (batch->state == BATCH_QUEUED)
            prepare(engine, batch, &worker->decoder);
        else
            fill_chunk(engine, batch, &worker->decoder);
    }
    pthread_mutex_unlock(&engine->lock);
    decoder_rest(&worker->decoder);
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
