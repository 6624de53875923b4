#include "fs/engine/decoder.h"

#include "codec/plan/sample.h"
#include "codec/record/frame.h"

#define LARGE_COPY_BYTES (128 << 10)

/* Frees the buffers that the loan pays for. It flushes first: this thread may now wait for memory, while
 * others wait for its samples. */
static void shed(void *owner)
{
    struct decoder *decoder = owner;
    if (decoder->samples) {
        sample_flush(decoder->samples);
        sample_worker_shed(decoder->samples);
    }
    held_release(&decoder->held, &decoder->loan.meter);
    reader_shed(decoder->reader);
    run_release(&decoder->run);
    arena_free(&decoder->pair);
}

feedfs_status decoder_open(struct decoder *decoder, const struct decoder_options *options, feedfs_error *err)
{
    struct source *source = options->source;
    struct samples *samples = options->samples;
    *decoder = (struct decoder){.source = source,
                                .reader = source_new_reader(source, &decoder->loan.meter),
                                .samples = samples ? sample_worker_new(samples, &decoder->loan.meter) : NULL,
                                .keeps_copies = options->keeps_copies,
                                .run.kernels = kernels_best(),
                                .profile.watch.now = clock_ns};
    if (!decoder->reader || (samples && !decoder->samples))
        return error_nomem(err);
    loan_open(&decoder->loan, source_workspace(source), shed, decoder);
    entry_keeper_init(&decoder->last, &decoder->counts.jpegs);
    frame_cache_init(&decoder->frames, decoder->samples, &decoder->run);
    decoder->run.jpeg_keeper = options->decodes_jpegs ? &decoder->last.keeper : NULL;
    decoder->run.scratch.meter = decoder->pair.meter = &decoder->loan.meter;
    return FEEDFS_OK;
}

void decoder_close(struct decoder *decoder)
{
    if (decoder->samples)
        sample_worker_free(decoder->samples);
    held_release(&decoder->held, &decoder->loan.meter);
    reader_free(decoder->reader);
    run_release(&decoder->run);
    arena_free(&decoder->pair);
    decoder->loan.shed = NULL;
    loan_repay(&decoder->loan);
}

static feedfs_status read_entry(struct decoder *decoder, struct kept_record entry, uint64_t following,
                                struct slice *bytes)
{
    TRY(reader_read(decoder->reader, entry.part->shard, entry.record, following, bytes, decoder->run.err));
    decoder->last.record = entry;
    decoder->last.payload = *bytes;
    stopwatch_lap(decoder->run.watch, STAGE_READ);
    return FEEDFS_OK;
}

static feedfs_status parse_entry(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                                 uint64_t following, struct record *record)
{
    struct slice bytes;
    decoder->counts.decoded++;
    TRY(read_entry(decoder, entry, following, &bytes));
    TRY(record_parse(plan, bytes, record, &decoder->run));
    stopwatch_lap(decoder->run.watch, STAGE_PARSE);
    return FEEDFS_OK;
}

/* Whether the sample is large, and little more than a copy of its record. Such a one is read as quickly from
 * the shard as from the disk cache, and saving it costs as much as several readings. */
static bool is_cheap(const struct decoder *decoder, const struct plan *plan, size_t size)
{
    size_t record = decoder->last.payload.size;
    bool copy =
        size >= LARGE_COPY_BYTES && !plan->caches_decoded && size <= record && size >= record - record / 64;
    return copy && !decoder->keeps_copies && !source_is_slow(decoder->source);
}

/* A JPEG has entry points only where it lies in its record, not in a sample. */
static bool would_lose_entry_points(const struct decoder *decoder, const struct plan *plan)
{
    return plan->has_jpegs && !plan->caches_decoded && decoder->run.jpeg_keeper;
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
    bool cheap = is_cheap(decoder, plan, size);
    if (cheap && would_lose_entry_points(decoder, plan) && !plan->has_frames) {
        sample_abandon(decoder->samples);
        return FEEDFS_OK;
    }
    uint8_t *room = (cheap ? sample_reserve_cheap : sample_reserve)(decoder->samples, size);
    if (room) {
        sample_encode(plan, record, room);
        sample_commit(decoder->samples);
    } else if (decoder->loan.denied && (decoder->is_warming || loan_could_wait(&decoder->loan))) {
        return error_nomem(decoder->run.err); /* so that it is tried again with memory to save it */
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
    /* The sample is on disk, and will be a hit once there is memory to read it into. */
    if (UNLIKELY(result == SAMPLE_NO_ROOM && decoder->loan.denied)) {
        decoder->counts.hits++;
        return error_nomem(decoder->run.err);
    }
    if (UNLIKELY(result == SAMPLE_HIT_UNCONFIRMED)) {
        TRY(read_entry(decoder, entry, following, &bytes));
        sample_confirm(entry.part->samples, entry.record);
        result = SAMPLE_HIT;
    }
    bool hit = result == SAMPLE_HIT && sample_decode(plan, sample, record, &decoder->run.scratch) &&
               !sample_drop_if_doubtful(plan, record);
    stopwatch_lap(decoder->run.watch, STAGE_CACHE);
    if (hit) {
        decoder->counts.hits++;
        return FEEDFS_OK;
    }
    decoder->counts.misses++;
    return (result == SAMPLE_WANTED ? decode_for_cache : parse_entry)(decoder, plan, entry, following,
                                                                      record);
}

/* For a record that was bad when its table was made. It fails even if it has been mended since, because the
 * batch was laid out without its true lengths. */
static feedfs_status explain_bad(struct decoder *decoder, const struct plan *plan, struct kept_record entry)
{
    struct slice bytes;
    uint32_t *extents;
    bool kept;
    TRY(read_entry(decoder, entry, 0, &bytes));
    TRY(op_allocate(&decoder->run, plan->extent_count, sizeof *extents, &extents));
    TRY(record_inspect(plan, bytes, kept_record_number(entry), false, &kept, extents, &decoder->run));
    return error_set(decoder->run.err, FEEDFS_ERR_IO,
                     "the record was bad when it was indexed; mount the source again");
}

static feedfs_status hold(struct decoder *decoder, const struct fetch *fetch, struct record *record)
{
    struct kept_record entry = fetch->entry;
    if (fetch->plan->has_parcels || (fetch->cached && sample_in_memory(entry.part->samples, entry.record)))
        return FEEDFS_OK;
    struct slice payload = decoder->last.payload;
    struct held_record held = {fetch->plan, entry, .size = payload.size + FRAME_TRAILER_BYTES,
                               .is_stored = payload.size && would_lose_entry_points(decoder, fetch->plan)};
    if (!held.is_stored && !record->cached)
        TRY(record_decode_cached(fetch->plan, record, &decoder->run));
    if (!held.is_stored)
        held.size = sample_size(fetch->plan, record);
    uint8_t *room = held_add(&decoder->held, held, fetch->in_use, &decoder->loan.meter);
    if (!room)
        decoder->loan.denied = 0; /* the row can do without */
    else if (held.is_stored)
        memcpy(room, payload.data, held.size);
    else
        sample_encode(fetch->plan, record, room);
    return FEEDFS_OK;
}

static feedfs_status use_held(struct decoder *decoder, const struct held_record *held, struct record *record)
{
    if (!held->is_stored) {
        struct slice sample = {held->bytes, held->size};
        bool has_room = sample_decode(held->plan, sample, record, &decoder->run.scratch);
        return has_room ? FEEDFS_OK : error_nomem(decoder->run.err);
    }
    decoder->last.record = held->entry;
    decoder->last.payload = (struct slice){held->bytes, held->size - FRAME_TRAILER_BYTES};
    return record_parse(held->plan, decoder->last.payload, record, &decoder->run);
}

feedfs_status decoder_fetch(struct decoder *decoder, const struct fetch *fetch, struct record *record)
{
    struct kept_record entry = fetch->entry;
    *record = (struct record){.number = kept_record_number(entry)};
    arena_reset(&decoder->run.scratch);
    decoder->last.payload.size = 0; /* files in a sample have no entry points */
    decoder->run.frame_keeper = NULL;
    if (UNLIKELY(kept_record_is_bad(entry)))
        return explain_bad(decoder, fetch->plan, entry);
    if (UNLIKELY(fetch->plan->has_frames) && fetch->cached) {
        decoder->frames.record = entry;
        decoder->run.frame_keeper = &decoder->frames.keeper;
    }
    const struct held_record *held =
        UNLIKELY(decoder->held.count) ? held_find(&decoder->held, fetch->plan, entry) : NULL;
    if (held)
        return use_held(decoder, held, record);
    TRY((fetch->cached ? fetch_through_cache : parse_entry)(decoder, fetch->plan, entry, fetch->following,
                                                            record));
    return UNLIKELY(fetch->in_use) ? hold(decoder, fetch, record) : FEEDFS_OK;
}

feedfs_status decoder_warm(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                           uint64_t following)
{
    struct record record;
    decoder->is_warming = true;
    decoder->frames.must_save = &decoder->loan;
    TRY(decoder_fetch(decoder, &(struct fetch){plan, entry, true, following, 0}, &record));
    return plan->has_frames ? record_save_frames(plan, &record, &decoder->run) : FEEDFS_OK;
}

feedfs_status decoder_learn(struct decoder *decoder, const struct plan *plan, struct kept_record entry,
                            uint64_t following)
{
    struct record record = {.number = kept_record_number(entry)};
    struct slice bytes;
    arena_reset(&decoder->run.scratch);
    feedfs_status status = read_entry(decoder, entry, following, &bytes);
    if (status == FEEDFS_OK)
        status = record_parse(plan, bytes, &record, &decoder->run);
    if (status == FEEDFS_OK)
        status = record_learn_jpegs(plan, &record, &decoder->run);
    return status == FEEDFS_ERR_DATA ? FEEDFS_OK : status;
}
