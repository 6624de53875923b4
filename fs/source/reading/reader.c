#include "fs/source/reading/reader.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "codec/base/bounds.h"
#include "fs/source/reading/reader_state.h"

#define QUICK_RUN_BYTES ((uint64_t)256 << 10) /* on quick storage; it stays in the CPU's cache */
#define SLOW_RUN_BYTES ((uint64_t)1 << 20)
#define FIRST_FAR_RUN_BYTES ((uint64_t)32 << 10)
#define PASS_AHEAD_BYTES ((uint64_t)32 << 20)
#define KEPT_BUFFER_BYTES ((size_t)16 << 20)
#define LONG_RUN 8 /* records; one system call for this many is as good as a mapping */
#define TIME_ONE_IN 64
#define PREFETCH_BYTES 2048
#define CACHE_LINE 64

struct reader *reader_new(struct ahead *ahead, struct meter *meter)
{
    struct reader *reader = aligned_alloc(CACHE_LINE, round_up(sizeof *reader, CACHE_LINE));
    if (!reader)
        return NULL;
    memset(reader, 0, offsetof(struct reader, entries));
    reader->ahead = ahead;
    reader->meter = meter;
    reader->kernels = kernels_best();
    reader->pace = ahead_pace(ahead);
    return reader;
}

void reader_watch(struct reader *reader, struct progress *progress)
{
    reader->progress = progress;
}

void reader_shed(void *owner)
{
    struct reader *reader = owner;
    meter_free(reader->meter, reader->buffer, reader->capacity + READ_SLACK);
    reader->run_shard = NULL;
    reader->buffer = NULL;
    reader->capacity = 0;
}

void reader_free(struct reader *reader)
{
    if (!reader)
        return;
    reader_shed(reader);
    free(reader);
}

static bool resize_buffer(struct reader *reader, size_t size)
{
    reader_shed(reader);
    size_t capacity = round_up(size + size / 8, 4096);
    reader->buffer = meter_malloc(reader->meter, capacity + READ_SLACK);
    if (!reader->buffer)
        return false;
    reader->capacity = capacity;
    return true;
}

bool reader_reserve(struct reader *reader, size_t size)
{
    reader->run_shard = NULL;
    bool oversized = reader->capacity > KEPT_BUFFER_BYTES && size < reader->capacity / 4;
    return LIKELY(size <= reader->capacity && !oversized) || resize_buffer(reader, size);
}

static inline bool deliver(const struct reader *reader, const uint8_t *frame, struct frame_place place,
                           struct slice *payload)
{
    *payload = payload_of(frame, place);
    return check_frame(reader->kernels, frame, place) == FRAME_GOOD;
}

static bool read_mapped(struct reader *reader, struct shard_state *state, const uint8_t *mapped,
                        uint64_t record, struct slice *payload)
{
    uint8_t entry[INDEX_PLACE_BYTES];
    if (!shard_read_entries(state, record, entry, sizeof entry))
        return false;
    struct frame_place place = place_of(entry, record);
    if (!place_possible(state, place) || !reader_reserve(reader, place.size))
        return false;
    bool timed = reader->untimed-- == 0;
    if (UNLIKELY(timed))
        read_timer_start(&reader->timer, reader->pace);
    memcpy(reader->buffer, mapped + place.offset, place.size);
    if (UNLIKELY(timed)) {
        ahead_observe(reader->ahead, &reader->timer, place.size);
        reader->untimed = reader->timer.suspicion || pace_is_slow(reader->pace) ? 0 : TIME_ONE_IN - 1;
    }
    return deliver(reader, reader->buffer, place, payload);
}

static uint64_t run_offset_of(const struct reader *reader, uint64_t position)
{
    return load_u64(reader->entries + position * INDEX_ENTRY_BYTES);
}

/* Gives the size of the longest run from `record` on that is worth one read, and leaves its entries in the
 * reader. 0 if they make no sense. */
static uint64_t plan_run(struct reader *reader, struct shard *shard, uint64_t record, uint64_t following,
                         uint64_t limit)
{
    uint64_t count = 1;
    if (following > 0) {
        uint64_t readable = min_u64(shard->records - record, MOST_RUN_RECORDS);
        count = min_u64(1 + min_u64(following, limit / shard_mean_frame(shard)), readable);
    }
    reader->run_shard = NULL;
    if (!shard_read_entries(shard->state, record, reader->entries, count * INDEX_ENTRY_BYTES + 8) ||
        !place_possible(shard->state, place_of(reader->entries, record)))
        return 0;
    while (count > 1 && run_offset_of(reader, count) - run_offset_of(reader, 0) > limit)
        count--;
    reader->run_first = record;
    reader->run_count = count;
    reader->run_offset = run_offset_of(reader, 0);
    return run_offset_of(reader, count) - reader->run_offset;
}

/* Announces what follows a run, and returns the most bytes for the run itself. Both grow with what the reader
 * has passed, since many a caller stops after a few records. */
static uint64_t pass_ahead(struct reader *reader, struct shard *shard, uint64_t record, uint64_t following)
{
    uint64_t frame = shard_mean_frame(shard), limit = SLOW_RUN_BYTES, passed = reader->passed_bytes;
    if (following <= limit / frame && passed >= limit)
        return limit;
    if (shard_is_away(shard->state))
        limit = min_u64(limit, max_u64(passed, FIRST_FAR_RUN_BYTES));
    reader->passed_bytes += limit;
    struct record_run *last = &reader->announced;
    uint64_t reach = min_u64(4 * passed, PASS_AHEAD_BYTES) / frame;
    uint64_t end = record + 1 + min_u64(min_u64(following, reach), shard->records - record - 1);
    bool goes_on = last->shard == shard && record - last->first < last->count;
    uint64_t first = goes_on ? last->first + last->count : record;
    if (passed >= SLOW_RUN_BYTES && first < end && first - record <= reach / 2) {
        ahead_announce(reader->ahead, (struct record_run){shard, first, end - first}, ANNOUNCE_PASS);
        *last = (struct record_run){shard, record, end - record};
    }
    return limit;
}

/* The records are checked anyway, so what the local copy holds is read from it unchecked. */
static ssize_t fetch_run(struct reader *reader, struct shard_state *state, struct byte_range range)
{
    struct far_file *far = state->fetched;
    feedfs_error *failure = &reader->fetch_failure;
    failure->status = far_keep(far, range, reader->progress, failure);
    if (failure->status == FEEDFS_OK && far->copy && copy_holds(far->copy, range))
        return lazy_file_read(&state->data, reader->buffer, range.size, range.offset);
    if (failure->status == FEEDFS_OK)
        failure->status = far_read(far, range, reader->buffer, FAR_GOES_ON, reader->progress, failure);
    return failure->status == FEEDFS_OK ? (ssize_t)range.size : -1;
}

static bool load_run(struct reader *reader, struct shard *shard, uint64_t record, uint64_t following)
{
    struct shard_state *state = shard->state;
    bool is_slow = following > 0 && (pace_is_slow(reader->pace) || shard_is_away(state));
    uint64_t size = plan_run(reader, shard, record, following,
                             is_slow ? pass_ahead(reader, shard, record, following) : QUICK_RUN_BYTES);
    if (size == 0 || size > state->data.size - reader->run_offset || !reader_reserve(reader, size))
        return false;
    ssize_t got = 0;
    if (state->spans.count)
        got = (ssize_t)ahead_take(reader->ahead, (struct record_run){shard, record, reader->run_count},
                                  reader->run_offset, reader->buffer, size, reader->progress);
    if (got == 0) {
        read_timer_start(&reader->timer, reader->pace);
        got = state->fetched ? fetch_run(reader, state, (struct byte_range){reader->run_offset, size})
                             : lazy_file_read(&state->data, reader->buffer, size, reader->run_offset);
        ahead_observe(reader->ahead, &reader->timer, size);
    }
    reader->run_shard = shard;
    reader->run_size = got > 0 ? (uint64_t)got : 0;
    while (reader->run_count > 0 &&
           run_offset_of(reader, reader->run_count) - reader->run_offset > reader->run_size)
        reader->run_count--;
    return reader->run_count > 0;
}

static bool read_from_run(const struct reader *reader, uint64_t record, struct slice *payload)
{
    struct frame_place place =
        place_of(reader->entries + (record - reader->run_first) * INDEX_ENTRY_BYTES, record);
    uint64_t at = place.offset - reader->run_offset;
    return place.size >= FRAME_BYTES && at <= reader->run_size && place.size <= reader->run_size - at &&
           deliver(reader, reader->buffer + at, place, payload);
}

static bool read_quickly(struct reader *reader, struct shard *shard, uint64_t record, uint64_t following,
                         struct slice *payload)
{
    struct shard_state *state = shard->state;
    if (reader->run_shard == shard && record - reader->run_first < reader->run_count)
        return read_from_run(reader, record, payload);
    if (state->mappable && atomic_load_explicit(&state->spans.count, memory_order_relaxed) == 0 &&
        !shard_is_away(state)) {
        const uint8_t *mapped =
            following < LONG_RUN - 1 ? lazy_file_map(&state->data) : lazy_file_peek(&state->data);
        if (mapped)
            return read_mapped(reader, state, mapped, record, payload);
    }
    return load_run(reader, shard, record, following) && read_from_run(reader, record, payload);
}

feedfs_status reader_read(struct reader *reader, struct shard *shard, uint64_t record, uint64_t following,
                          struct slice *payload, feedfs_error *err)
{
    assert(record < shard->records);
    if (LIKELY(read_quickly(reader, shard, record, following, payload)))
        return FEEDFS_OK;
    feedfs_status status = reader->fetch_failure.status;
    if (status == FEEDFS_OK)
        return reader_recover(reader, shard->state, record, payload, err);
    if (err)
        *err = reader->fetch_failure;
    reader->fetch_failure.status = FEEDFS_OK;
    return status;
}

uint64_t shard_record_offset(const struct shard *shard, uint64_t record)
{
    uint8_t offset[8];
    if (record >= shard->records)
        return shard->bytes;
    if (shard->state->is_pending) {
        pthread_mutex_lock(&shard->state->repair_lock);
        feedfs_status status = shard_complete(shard->state, NULL, NULL, NULL);
        pthread_mutex_unlock(&shard->state->repair_lock);
        if (status != FEEDFS_OK)
            return 0;
    }
    if (lazy_file_read(&shard->state->index, offset, sizeof offset, index_entry_at(record)) ==
            sizeof offset ||
        shard_read_entries(shard->state, record, offset, sizeof offset))
        return load_u64(offset);
    return 0;
}

void shard_blame(const struct shard *shard, uint64_t record, feedfs_error *err)
{
    uint64_t offset = shard->state->is_pending ? 0 : shard_record_offset(shard, record);
    if (offset == 0 && record > 0) /* the index is gone as well */
        error_prefix(err, "%s: record %" PRIu64, shard->name, record);
    else
        error_prefix(err, "%s: record %" PRIu64 " at byte %" PRIu64, shard->name, record, offset);
}

void shard_prefetch_place(const struct shard *shard, uint64_t record)
{
    const uint8_t *index = lazy_file_peek(&shard->state->index);
    if (!index)
        return;
    __builtin_prefetch(index + index_entry_at(record));
    __builtin_prefetch(index + index_entry_at(record) + INDEX_PLACE_BYTES - 1);
}

/* Where the frame probably starts, in the mapping or in a span. Good only for a CPU prefetch. */
static inline struct slice likely_frame(const struct shard *shard, uint64_t record)
{
    const struct shard_state *state = shard->state;
    const uint8_t *index = lazy_file_peek(&state->index), *data = lazy_file_peek(&state->data);
    bool spans = atomic_load_explicit(&state->spans.count, memory_order_relaxed);
    if (!index || !(data || spans))
        return (struct slice){0};
    struct frame_place place = place_of(index + index_entry_at(record), record);
    uintptr_t start =
        spans ? ahead_guess(state->shared->ahead, shard, place.offset) : (uintptr_t)data + place.offset;
    if (!start || !place_possible(state, place))
        return (struct slice){0};
    const uint8_t *frame = (const uint8_t *)start; // NOLINT(*-no-int-to-ptr)
    return (struct slice){frame, min_u64(place.size, PREFETCH_BYTES)};
}

void shard_prefetch_pages(const struct shard *shard, uint64_t record)
{
    struct slice frame = likely_frame(shard, record);
    if (frame.size == 0)
        return;
    __builtin_prefetch(frame.data);
    __builtin_prefetch(frame.data + frame.size - 1);
}

void shard_prefetch_record(const struct shard *shard, uint64_t record)
{
    struct slice frame = likely_frame(shard, record);
    for (size_t at = CACHE_LINE; at < frame.size; at += CACHE_LINE)
        __builtin_prefetch(frame.data + at);
}
