/* Writes a chunk of a batch's rows. */
#include "fs/engine/cpu_prefetch.h"

static ALWAYS_INLINE feedfs_status fill_row(struct decoder *decoder, const struct chunk *chunk, size_t row,
                                            bool cached, uint64_t following)
{
    const struct contents *contents = chunk->contents;
    struct run *run = &decoder->run;
    struct record record;
    TRY(decoder_fetch(decoder, chunk->view->plan, contents->list.records[row], cached, following, &record));
    run->draw_key = contents->list.draw_keys[row];
    return contents->list.pieces
               ? rows_write_piece(&contents->layout, chunk->file, &contents->list.pieces[row], &record, run)
               : rows_write(&contents->layout, chunk->file, row, &record, run);
}

/* For a row that lacked memory. Only its first attempt is counted. */
static __attribute__((noinline)) feedfs_status
fill_row_again(struct decoder *decoder, const struct chunk *chunk, size_t row, bool cached)
{
    struct decoder_counts counts = decoder->counts;
    feedfs_error *err = decoder->run.err;
    feedfs_status status = FEEDFS_ERR_NOMEM;
    for (unsigned retries = 0; status == FEEDFS_ERR_NOMEM && loan_recover(&decoder->loan, retries, err);
         retries++)
        status = fill_row(decoder, chunk, row, cached, 0);
    if (status == FEEDFS_ERR_NOMEM && cached) /* it may still fit without its sample */
        LOAN_RUN(&decoder->loan, status, fill_row(decoder, chunk, row, false, 0), err);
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
        feedfs_status status = fill_row(decoder, chunk, i, cached, run_end - i - 1);
        if (UNLIKELY(status == FEEDFS_ERR_NOMEM))
            status = fill_row_again(decoder, chunk, i, cached);
        if (UNLIKELY(status != FEEDFS_OK)) {
            shard_blame(entries[i].part->shard, entries[i].record, run->err);
            return status;
        }
    }
    return FEEDFS_OK;
}

feedfs_status decoder_fill(struct decoder *decoder, const struct chunk *chunk, feedfs_error *err)
{
    decoder->run.err = err;
    profile_begin(&decoder->profile, source_is_slow(decoder->source));
    feedfs_status status = fill_rows(decoder, chunk);
    uint64_t filled = clock_ns();
    profile_end(&decoder->profile, filled, decoder->counts.stage_ns);
    if (decoder->samples) {
        sample_flush(decoder->samples);
        decoder->counts.stage_ns[STAGE_CACHE] += clock_ns() - filled;
    }
    return status;
}
