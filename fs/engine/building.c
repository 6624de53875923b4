/* Builds a batch. One worker lists its records and lays it out; then any number fill it, in chunks. */
#include "fs/engine/state.h"

static feedfs_status list(struct engine *engine, struct batch *batch, uint64_t *read_ahead_ns)
{
    arena_reset(&batch->memory);
    TRY(batch_list_contents(batch->name, &batch->memory, &batch->contents, &batch->failure));
    uint64_t start = clock_ns();
    read_ahead_for_batch(engine->source, batch->name, &batch->contents);
    *read_ahead_ns = clock_ns() - start;
    return FEEDFS_OK;
}

static feedfs_status lay_out(struct batch *batch, uint64_t slot_limit)
{
    const struct layout *layout = &batch->contents.layout;
    TRY(slot_take(&batch->owner->slots, layout->bytes, layout->plan->fixed_size, slot_limit, &batch->slot,
                  &batch->failure));
    rows_write_frame(layout, batch->name.epoch, batch->name.batch, batch->slot->bytes);
    return FEEDFS_OK;
}

/* Until the batch is listed this is a guess, with some margin if sizes vary. */
static uint64_t expected_bytes(const struct batch *batch)
{
    if (batch->is_listed)
        return batch->contents.layout.bytes +
               batch->contents.list.count * batch->name.view->listed_record_bytes;
    uint64_t typical = view_batch_cost(batch->name.view);
    uint64_t margin = batch->name.view->plan->fixed_size ? 0 : typical / 4;
    return typical + min_u64(margin, saturating_difference(batch->owner->memory->slots, typical));
}

/* For a batch that is larger than all the slots' memory. It is the only one that is admitted. */
static feedfs_status raise_limit(struct engine *engine, struct batch *batch, struct decoder *decoder)
{
    uint64_t bytes = batch->charge, lacking = bytes - shares_slot_limit(&engine->memory);
    engine_unlock(engine);
    loan_repay(&decoder->loan);
    feedfs_status status = shares_find_for_batch(&engine->memory, bytes, lacking, &batch->failure);
    pthread_mutex_lock(&engine->lock);
    engine->memory.added_to_slots += status == FEEDFS_OK ? lacking : 0;
    return status;
}

/* Lists the batch if need be, and gives it a slot if it is no larger than it was admitted as. */
static feedfs_status list_and_lay_out(struct engine *engine, struct batch *batch, bool was_listed)
{
    uint64_t admitted = batch->charge;
    uint64_t slot_limit = shares_slot_limit(&engine->memory) + engine->batches.referenced_bytes;
    /* On slow storage the very first batch announces its reads before any other. */
    bool is_first = !engine->has_listed,
         takes_turn = !was_listed && engine->stats.batches_built == 0 && source_is_slow(engine->source);
    engine->has_listed = true;
    if (takes_turn && is_first)
        pthread_mutex_lock(&engine->early_listing);
    engine_unlock(engine);
    if (takes_turn && !is_first)
        pthread_mutex_lock(&engine->early_listing);
    uint64_t start = clock_ns(), read_ahead_ns = 0;
    feedfs_status status = was_listed ? FEEDFS_OK : list(engine, batch, &read_ahead_ns);
    if (takes_turn)
        pthread_mutex_unlock(&engine->early_listing);
    if (status == FEEDFS_OK && expected_bytes(batch) <= admitted)
        status = lay_out(batch, slot_limit);
    uint64_t elapsed = clock_ns() - start;
    pthread_mutex_lock(&engine->lock);
    engine->stats.work.stage_ns[STAGE_READ] += read_ahead_ns;
    engine->stats.work.stage_ns[STAGE_DELIVER] += elapsed - read_ahead_ns;
    return status;
}

/* A batch that is listed but gets no slot queues again. That happens if it is larger than was guessed, and on
 * slow storage, where many are listed ahead without being admitted. */
void building_prepare(struct engine *engine, struct batch *batch, struct decoder *decoder)
{
    bool was_listed = batch->is_listed, only_list = !was_listed && source_is_slow(engine->source);
    if (!only_list && !admission_begin(batch, expected_bytes(batch), &engine->streams))
        return;
    batch->state = BATCH_PREPARING;
    batch->is_listed = true;
    link_remove(&batch->link);
    feedfs_status status =
        batch->charge > shares_slot_limit(&engine->memory) ? raise_limit(engine, batch, decoder) : FEEDFS_OK;
    if (status == FEEDFS_OK)
        status = list_and_lay_out(engine, batch, was_listed);

    batch->state = batch->slot ? BATCH_FILLING : BATCH_QUEUED;
    if (status != FEEDFS_OK)
        batch->failed_entry = 0;
    if (status != FEEDFS_OK || (batch->slot && batch->contents.list.count == 0)) {
        engine_finish_batch(engine, batch);
        return;
    }
    if (!batch->slot && !only_list)
        batch_end_admission(batch, 0);
    batch_queue(batch);
    batch_settle(batch); /* its stream may have let go of it meanwhile */
}

/* A batch is split further only if it has been requested and there are workers to spare for it. */
static size_t chunk_rows(const struct engine *engine, const struct batch *batch)
{
    uint64_t row_ns = batch->name.view->row_ns, count = batch->contents.list.count, rows = CHUNK_NS / row_ns;
    uint64_t even_share = max_u64(divide_up(count, engine->memory.threads), SHORTEST_CHUNK_NS / row_ns);
    if (batch_has_reader(batch) && workers_spare(&engine->workers) > 0)
        rows = min_u64(rows, even_share);
    return round_up(max_u64(rows, 1), batch->name.view->plan->blend ? 2 : 1);
}

/* Takes the next rows, or all if few more are left. It needs no lock. False if there are none. */
static bool claim(struct batch *batch, size_t rows, struct chunk *chunk)
{
    size_t first = batch->next_entry, count = batch->contents.list.count, end;
    do {
        if (first == count)
            return false;
        end = count - first <= rows + rows / 4 ? count : first + rows;
    } while (!atomic_compare_exchange_weak(&batch->next_entry, &first, end));
    chunk->first = first;
    chunk->end = end;
    return true;
}

void building_fill(struct engine *engine, struct batch *batch, struct decoder *decoder)
{
    struct view *view = batch->name.view;
    struct chunk chunk = {view, &batch->contents, batch->slot->bytes, .row_ns = view->row_ns};
    size_t rows = chunk_rows(engine, batch), filled = 0;
    bool has_rows = claim(batch, rows, &chunk);
    if (batch_rows_left(batch) == 0)
        link_remove(&batch->link);
    if (!has_rows)
        return;
    batch->workers++;
    uint64_t recalls = engine->workers.recalls, elapsed = 0;
    engine_unlock(engine);
    feedfs_error failure;
    feedfs_status status;
    do {
        status = decoder_fill(decoder, &chunk, &failure);
        elapsed += clock_ns() - decoder->profile.start_ns;
        filled += chunk.end - chunk.first;
    } while (status == FEEDFS_OK && elapsed < crew_visit_ns(engine) && recalls == engine->workers.recalls &&
             !loan_is_in_the_way(&decoder->loan) && claim(batch, rows, &chunk));
    pthread_mutex_lock(&engine->lock);

    uint64_t row_ns = min_u64(elapsed / filled, 4 * view->row_ns); /* so that one stall counts for little */
    view->row_ns = 1 + (3 * view->row_ns + row_ns) / 4;
    engine->workers.syncing.is_needed |= decoder->counts.misses > 0;
    stats_collect(&engine->stats, &decoder->counts);
    /* All earlier chunks are under way, so the error reported is always that of the first bad row. */
    if (status != FEEDFS_OK && chunk.first < batch->failed_entry) {
        batch->failed_entry = chunk.first;
        batch->failure = failure;
        batch->next_entry = batch->contents.list.count;
    }
    batch->workers--;
    if (batch_rows_left(batch) > 0)
        return;
    link_remove(&batch->link);
    if (batch->workers == 0)
        engine_finish_batch(engine, batch);
}
