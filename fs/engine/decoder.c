#include "fs/engine/decoder.h"

#include <sys/resource.h>
#include <time.h>

#include "codec/plan/sample.h"

/* CPU prefetch touches a group of rows ahead, and looks up where they are a group before that. The rest of
 * each row is fetched singly, since a whole group's lines are more than the CPU can wait for at once. */
#define GROUP_ROWS 16
#define LAST_FETCH_AHEAD 2
#define LAST_SAMPLE_AHEAD 4

/* Timing a row takes about 300 ns, so one row is timed in about this long. */
#define TIME_A_ROW_EVERY_NS 200000
#define STOPWATCH_MEMORY_NS 200000

#define LARGE_COPY_BYTES (128 << 10)

/* The flush lets go of the cache entries that others may be waiting for, since this thread may wait next. */
static void shed(void *owner)
{
    struct decoder *decoder = owner;
    if (decoder->samples) {
        sample_flush(decoder->samples);
        sample_worker_shed(decoder->samples);
    }
    reader_shed(decoder->reader);
    run_release(&decoder->run);
}

feedfs_status decoder_open(struct decoder *decoder, struct source *source, struct samples *samples,
                           bool keeps_copies, feedfs_error *err)
{
    *decoder = (struct decoder){.source = source,
                                .reader = source_new_reader(source),
                                .samples = samples ? sample_worker_new(samples) : NULL,
                                .keeps_copies = keeps_copies,
                                .run.kernels = kernels_best(),
                                .watch.now = clock_ns};
    if (!decoder->reader || (samples && !decoder->samples))
        return error_nomem(err);
    loan_open(&decoder->loan, source_workspace(source), shed, decoder);
    decoder->run.scratch.meter = &decoder->loan.meter;
    reader_set_meter(decoder->reader, &decoder->loan.meter);
    if (samples)
        sample_worker_set_meter(decoder->samples, &decoder->loan.meter);
    return FEEDFS_OK;
}

void decoder_close(struct decoder *decoder)
{
    if (decoder->samples)
        sample_worker_free(decoder->samples);
    reader_free(decoder->reader);
    run_release(&decoder->run);
    decoder->loan.shed = NULL;
    loan_repay(&decoder->loan);
}

void decoder_rest(struct decoder *decoder)
{
    loan_repay(&decoder->loan);
}

static feedfs_status read_entry(struct decoder *decoder, struct kept_record entry, uint64_t following,
                                struct slice *bytes)
{
    TRY(reader_read(decoder->reader, entry.part->shard, entry.record, following, bytes, decoder->run.err));
    stopwatch_lap(decoder->run.watch, STAGE_READ);
    return FEEDFS_OK;
}

static feedfs_status parse_entry(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                                 uint64_t following, struct record *record)
{
    struct slice bytes;
    decoder->counts.decoded++;
    TRY(read_entry(decoder, entry, following, &bytes));
    decoder->record_bytes = bytes.size;
    TRY(record_parse(plan, bytes, record, &decoder->run));
    stopwatch_lap(decoder->run.watch, STAGE_PARSE);
    return FEEDFS_OK;
}

/* A large sample that is little else than its record's bytes is as quickly read from the shard as from a
 * segment, while keeping it costs several readings of it. */
static bool is_cheap(const struct decoder *decoder, const struct plan *plan, size_t size)
{
    size_t record = decoder->record_bytes;
    bool copy = size >= LARGE_COPY_BYTES && !plan->decoding && size <= record && size >= record - record / 64;
    return copy && !decoder->keeps_copies && !source_is_slow(decoder->source);
}

static feedfs_status decode_for_cache(struct decoder *decoder, const struct plan *plan,
                                      struct kept_record entry, uint64_t following, struct record *record)
{
    feedfs_status status = parse_entry(decoder, plan, entry, following, record);
    if (status == FEEDFS_OK)
        status = record_decode_cached(plan, record, &decoder->run);
    if (status != FEEDFS_OK) {
        sample_abandon(decoder->samples);
        return status;
    }
    size_t size = sample_size(plan, record);
    uint8_t *room =
        (is_cheap(decoder, plan, size) ? sample_reserve_cheap : sample_reserve)(decoder->samples, size);
    if (room) {
        sample_encode(plan, record, room);
        sample_commit(decoder->samples);
    } else if (decoder->loan.denied && (decoder->is_warming || loan_could_wait(&decoder->loan))) {
        return error_nomem(decoder->run.err);
    }
    stopwatch_lap(decoder->run.watch, STAGE_CACHE);
    return FEEDFS_OK;
}

static feedfs_status fetch_through_cache(struct decoder *decoder, const struct plan *plan,
                                         struct kept_record entry, uint64_t following, struct record *record)
{
    struct slice sample, bytes;
    decoder->loan.denied = 0;
    enum sample_result result =
        sample_find(decoder->samples, entry.part->samples, entry.record, &decoder->run.scratch, &sample);
    if (UNLIKELY(result == SAMPLE_NO_ROOM &&
                 decoder->loan.denied)) { /* a hit on disk, once there is memory */
        decoder->counts.hits++;
        return error_nomem(decoder->run.err);
    }
    if (UNLIKELY(result == SAMPLE_HIT_UNCONFIRMED)) {
        TRY(read_entry(decoder, entry, following, &bytes));
        sample_confirm(entry.part->samples, entry.record);
        result = SAMPLE_HIT;
    }
    bool hit = result == SAMPLE_HIT && sample_decode(plan, sample, record, &decoder->run.scratch);
    stopwatch_lap(decoder->run.watch, STAGE_CACHE);
    ++*(hit ? &decoder->counts.hits : &decoder->counts.misses);
    if (hit)
        return FEEDFS_OK;
    return (result == SAMPLE_WANTED ? decode_for_cache : parse_entry)(decoder, plan, entry, following,
                                                                      record);
}

/* The batch was laid out without this record's true lengths, so it fails even if the record has been mended.
 */
static feedfs_status explain_bad(struct decoder *decoder, const struct plan *plan, struct kept_record entry)
{
    struct slice bytes;
    uint32_t *extents;
    bool kept;
    TRY(read_entry(decoder, entry, 0, &bytes));
    TRY(op_allocate(&decoder->run, plan->extent_count, sizeof *extents, &extents));
    TRY(record_inspect(plan, bytes, entry.part->shard_start + entry.record, false, &kept, extents,
                       &decoder->run));
    return error_set(decoder->run.err, FEEDFS_ERR_IO,
                     "the record was bad when it was indexed; mount the source again");
}

static feedfs_status fetch(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                           bool cached, uint64_t following, struct record *record)
{
    *record = (struct record){.number = entry.part->shard_start + entry.record};
    arena_reset(&decoder->run.scratch);
    if (UNLIKELY(entry.part->table && record_table_value(entry.part->table, entry.row, RECORD_TABLE_BAD)))
        return explain_bad(decoder, plan, entry);
    return (cached ? fetch_through_cache : parse_entry)(decoder, plan, entry, following, record);
}

static void look_up_group(const struct chunk *chunk, size_t first, bool cached, bool reading)
{
    const struct kept_record *entries = chunk->contents->list.records;
    for (size_t i = first; i < min_u64(chunk->end, first + GROUP_ROWS); i++) {
        if (cached)
            sample_prefetch_location(entries[i].part->samples, entries[i].record);
        if (reading)
            shard_prefetch_place(entries[i].part->shard, entries[i].record);
    }
}

/* Returns a bit for each row of the group that will have to be read from its shard. */
static uint64_t fetch_group(const struct chunk *chunk, size_t first, bool cached)
{
    const struct kept_record *entries = chunk->contents->list.records;
    uint64_t to_read = 0;
    for (size_t i = first; i < min_u64(chunk->end, first + GROUP_ROWS); i++) {
        if (cached && sample_prefetch(entries[i].part->samples, entries[i].record))
            continue;
        shard_prefetch_pages(entries[i].part->shard, entries[i].record);
        to_read |= UINT64_C(1) << (i - first);
    }
    return to_read;
}

/* Called before each row. Bit N of `to_read` stands for the row N further on. */
static inline void prefetch_for_row(const struct chunk *chunk, size_t row, bool cached, uint64_t *to_read)
{
    *to_read >>= 1;
    if (row == chunk->first) {
        look_up_group(chunk, row, cached, !cached);
        look_up_group(chunk, row + GROUP_ROWS, cached, !cached);
        *to_read = fetch_group(chunk, row, cached);
    }
    if ((row - chunk->first) % GROUP_ROWS == 0) {
        *to_read |= fetch_group(chunk, row + GROUP_ROWS, cached) << GROUP_ROWS;
        look_up_group(chunk, row + (size_t)2 * GROUP_ROWS, cached, *to_read != 0);
    }
    if (cached && row + LAST_SAMPLE_AHEAD < chunk->end) {
        const struct kept_record *entry = &chunk->contents->list.records[row + LAST_SAMPLE_AHEAD];
        sample_prefetch_rest(entry->part->samples, entry->record);
    }
    if (*to_read >> LAST_FETCH_AHEAD & 1) {
        const struct kept_record *entry = &chunk->contents->list.records[row + LAST_FETCH_AHEAD];
        shard_prefetch_record(entry->part->shard, entry->record);
    }
}

static inline __attribute__((always_inline)) feedfs_status
fill_row(struct decoder *decoder, const struct chunk *chunk, size_t row, bool cached, uint64_t following)
{
    const struct contents *contents = chunk->contents;
    struct run *run = &decoder->run;
    struct record record;
    TRY(fetch(decoder, chunk->name.view->plan, contents->list.records[row], cached, following, &record));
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
    const struct view *view = chunk->name.view;
    const struct kept_record *entries = chunk->contents->list.records;
    struct run *run = &decoder->run;
    uint64_t to_read = 0;
    bool cached = decoder->samples && view->uses_samples;

    for (size_t i = chunk->first, run_end = i; i < chunk->end; i++) {
        prefetch_for_row(chunk, i, cached, &to_read);
        if (i == run_end)
            run_end += kept_records_adjacent(entries + i, chunk->end - i);

        run->watch = NULL;
        if (UNLIKELY(decoder->rows_until_timed-- == 0)) {
            run->watch = &decoder->watch;
            run->watch->last = clock_ns();
            decoder->rows_until_timed = run->watch->last % (2 * TIME_A_ROW_EVERY_NS / chunk->row_ns + 1);
        }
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

struct thread_use {
    uint64_t cpu_ns, sleeps, preemptions;
};

static struct thread_use thread_use(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (struct thread_use){clock_read_ns(CLOCK_THREAD_CPUTIME_ID), usage.ru_nvcsw, usage.ru_nivcsw};
}

/* How much of the last `ns` the thread slept. Waiting for a core is not the source's fault. */
static uint64_t time_asleep(struct thread_use before, uint64_t ns)
{
    struct thread_use now = thread_use();
    uint64_t off_cpu = ns - min_u64(ns, now.cpu_ns - before.cpu_ns), sleeps = now.sleeps - before.sleeps;
    return sleeps ? off_cpu / (sleeps + now.preemptions - before.preemptions) * sleeps : 0;
}

/* Divides `ns` among the stages as the rows lately timed were. */
static void charge_stages(struct decoder *decoder, uint64_t ns)
{
    uint64_t *spent = decoder->watch.spent, timed = 0;
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        timed += spent[stage];
    for (int stage = 0; stage < STAGE_COUNT && timed > 0; stage++) {
        decoder->counts.stage_ns[stage] += (uint64_t)((double)ns * (double)spent[stage] / (double)timed);
        if (timed > STOPWATCH_MEMORY_NS)
            spent[stage] = (uint64_t)((double)spent[stage] * STOPWATCH_MEMORY_NS / 2 / (double)timed);
    }
}

feedfs_status decoder_fill(struct decoder *decoder, const struct chunk *chunk, uint64_t *elapsed_ns,
                           feedfs_error *err)
{
    /* Waits for storage are too rare and long for timed rows to catch: they show as time off the CPU. */
    bool slow = source_is_slow(decoder->source);
    struct thread_use before = slow ? thread_use() : (struct thread_use){0};
    uint64_t start = clock_ns();
    decoder->run.err = err;
    feedfs_status status = fill_rows(decoder, chunk);
    uint64_t filled = clock_ns();
    if (decoder->samples)
        sample_flush(decoder->samples);
    *elapsed_ns = clock_ns() - start;
    uint64_t asleep = slow ? time_asleep(before, filled - start) : 0;
    decoder->counts.stage_ns[STAGE_READ] += asleep;
    charge_stages(decoder, filled - start - asleep);
    if (decoder->samples)
        decoder->counts.stage_ns[STAGE_CACHE] += *elapsed_ns - (filled - start);
    return status;
}

feedfs_status decoder_warm(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                           uint64_t following, feedfs_error *err)
{
    struct record record;
    decoder->run.err = err;
    decoder->is_warming = true;
    uint64_t decoded = decoder->counts.decoded;
    feedfs_status status;
    LOAN_RUN(&decoder->loan, status, fetch(decoder, plan, entry, true, following, &record), err);
    decoder->counts.decoded = min_u64(decoder->counts.decoded, decoded + 1);
    if (status != FEEDFS_OK)
        shard_blame(entry.part->shard, entry.record, err);
    return status;
}
