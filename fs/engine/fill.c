/* Writes a chunk of a batch's rows. */
#include "codec/batch/pairs.h"
#include "fs/engine/cpu_prefetch.h"

#define FEWEST_VALUES_HELD 4096 /* fewer are as quickly read again */
#define IN_USE_AT_A_CUT 2

/* 0 unless later rows want so much of the record that it pays to hold it. See `struct fetch`. */
static inline size_t records_in_use(const struct plan *plan, const struct record_list *list, size_t row)
{
    const struct kept_record *record = &list->records[row];
    if (list->pieces) {
        const struct piece *piece = &list->pieces[row];
        bool goes_on =
            !plan->view->pack.whole && piece->length - piece->skip - piece->take >= FEWEST_VALUES_HELD;
        return goes_on ? IN_USE_AT_A_CUT : 0;
    }
    if (UNLIKELY(plan->unrolled && plan->view->shuffle_window)) {
        const struct dataset *dataset = record->part->dataset;
        uint64_t records = order_window_records(dataset);
        uint64_t of_lane = divide_up(records, spec_lane_count(plan->view));
        if (of_lane <= HELD_RECORDS && of_lane * (dataset->bytes / dataset->all_records) <= HELD_BYTES)
            return records;
    }
    bool repeats =
        row + 1 < list->count && record[1].record == record->record && record[1].part == record->part;
    return repeats ? IN_USE_AT_A_CUT : 0;
}

/* Gets the row's record, and readies the run for it. */
static ALWAYS_INLINE feedfs_status begin_row(struct decoder *decoder, const struct record_list *list,
                                             size_t row, const struct fetch *fetch, struct record *record)
{
    TRY(decoder_fetch(decoder, fetch, record));
    decoder->run.draw_key = list->draw_keys[row];
    decoder->run.step = list->steps ? list->steps[row] : 0;
    return FEEDFS_OK;
}

static ALWAYS_INLINE feedfs_status fill_row(struct decoder *decoder, const struct chunk *chunk, size_t row,
                                            bool cached, uint64_t following, bool may_hold)
{
    const struct contents *contents = chunk->contents;
    const struct record_list *list = &contents->list;
    const struct plan *plan = view_plan_for(chunk->view, list->records[row]);
    struct fetch fetch = {plan, list->records[row], cached, following,
                          may_hold ? records_in_use(plan, list, row) : 0};
    struct run *run = &decoder->run;
    struct record record;
    TRY(begin_row(decoder, list, row, &fetch, &record));
    if (!list->pieces)
        return rows_write(&contents->layout, plan, chunk->file, row, &record, run);
    return rows_write_pieces(&contents->layout, plan, chunk->file, &list->pieces[row * plan->lane_count],
                             &record, run);
}

/* Writes the row at `*row` and the one that it is blended with. A failure leaves the row at fault there. */
static feedfs_status fill_pair(struct decoder *decoder, const struct chunk *chunk, size_t *row, bool cached,
                               bool may_hold)
{
    const struct contents *contents = chunk->contents;
    const struct record_list *list = &contents->list;
    size_t first = min_u64(*row, list->count - 1 - *row), second = list->count - 1 - first;
    struct pair pair = {&contents->layout, chunk->file, &contents->blend, &decoder->pair,
                        .rows = {first, second}};
    arena_reset(&decoder->pair);
    for (int side = 0; side < (first == second ? 1 : 2); side++) {
        *row = pair.rows[side];
        const struct plan *plan = view_plan_for(chunk->view, list->records[*row]);
        struct fetch fetch = {plan, list->records[*row], cached, 0,
                              may_hold ? records_in_use(plan, list, *row - (size_t)side) : 0};
        struct record record;
        TRY(begin_row(decoder, list, *row, &fetch, &record));
        TRY(pair_write(&pair, side, plan, &record, &decoder->run));
    }
    pair_mix(&pair, decoder->run.kernels);
    stopwatch_lap(decoder->run.watch, STAGE_TRANSFORM);
    return FEEDFS_OK;
}

static feedfs_status try_again(struct decoder *decoder, const struct chunk *chunk, size_t *row, bool cached)
{
    return chunk->view->plan->blend ? fill_pair(decoder, chunk, row, cached, false)
                                    : fill_row(decoder, chunk, *row, cached, 0, false);
}

/* For a row that lacked memory; under `blend`, its pair starts anew. Only the first attempt is counted. */
static __attribute__((noinline)) feedfs_status
fill_row_again(struct decoder *decoder, const struct chunk *chunk, size_t *row, bool cached)
{
    struct decoder_counts counts = decoder->counts;
    feedfs_error *err = decoder->run.err;
    feedfs_status status = FEEDFS_ERR_NOMEM;
    for (unsigned retries = 0; status == FEEDFS_ERR_NOMEM && loan_recover(&decoder->loan, retries, err);
         retries++)
        status = try_again(decoder, chunk, row, cached);
    if (status == FEEDFS_ERR_NOMEM && cached) /* it may still fit without its sample */
        LOAN_RUN(&decoder->loan, status, try_again(decoder, chunk, row, false), err);
    decoder->counts = counts;
    return status;
}

static feedfs_status fill_rows(struct decoder *decoder, const struct chunk *chunk)
{
    const struct kept_record *entries = chunk->contents->list.records;
    struct run *run = &decoder->run;
    uint64_t to_read = 0;
    bool cached = decoder->samples && chunk->view->uses_samples;

    for (size_t i = chunk->first, run_end = i; i < chunk->end; i++) {
        prefetch_for_row(chunk, i, cached, &to_read);
        if (i == run_end)
            run_end += kept_records_adjacent(entries + i, chunk->end - i);
        run->watch = profile_row(&decoder->profile, chunk->row_ns);
        feedfs_status status = fill_row(decoder, chunk, i, cached, run_end - i - 1, true);
        if (UNLIKELY(status == FEEDFS_ERR_NOMEM))
            status = fill_row_again(decoder, chunk, &(size_t){i}, cached);
        if (UNLIKELY(status != FEEDFS_OK)) {
            shard_blame(entries[i].part->shard, entries[i].record, run->err);
            return status;
        }
    }
    return FEEDFS_OK;
}

static feedfs_status fill_pairs(struct decoder *decoder, const struct chunk *chunk)
{
    const struct kept_record *entries = chunk->contents->list.records;
    bool cached = decoder->samples && chunk->view->uses_samples;
    for (size_t pair = divide_up(chunk->first, 2); 2 * pair < chunk->end; pair++) {
        size_t row = pair;
        prefetch_for_pair(chunk, pair, cached);
        decoder->run.watch = profile_row(&decoder->profile, 2 * chunk->row_ns);
        feedfs_status status = fill_pair(decoder, chunk, &row, cached, true);
        if (UNLIKELY(status == FEEDFS_ERR_NOMEM))
            status = fill_row_again(decoder, chunk, &row, cached);
        if (UNLIKELY(status != FEEDFS_OK)) {
            shard_blame(entries[row].part->shard, entries[row].record, decoder->run.err);
            return status;
        }
    }
    return FEEDFS_OK;
}

feedfs_status decoder_fill(struct decoder *decoder, const struct chunk *chunk, feedfs_error *err)
{
    decoder->run.err = err;
    profile_begin(&decoder->profile, source_is_slow(decoder->source));
    feedfs_status status = chunk->view->plan->blend ? fill_pairs(decoder, chunk) : fill_rows(decoder, chunk);
    uint64_t filled = clock_ns();
    profile_end(&decoder->profile, filled, decoder->counts.stage_ns);
    if (decoder->samples) {
        sample_flush(decoder->samples);
        decoder->counts.stage_ns[STAGE_CACHE] += clock_ns() - filled;
    }
    return status;
}
