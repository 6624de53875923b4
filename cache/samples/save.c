/* Writes a worker's samples to disk: at once if they do not fit in memory, and otherwise in a sweep. */
#include "cache/samples/worker.h"
#include "cache/samples/writer.h"

/* A write that takes longer than this has waited for the disk. */
#define WRITE_NS 100000
#define WRITE_NS_PER_BYTE 4

/* Each wait for the disk adds to `stalled_ns`, and a quarter of the time that passes is taken off it. A
 * worker stops writing while it is above this. */
#define MAX_STALL_NS NS_PER_SECOND

#define SWEEP_NS 5000000

#define KEPT_PACKED_BYTES (512 << 10) /* the compressor's buffer may keep this much unmetered */

static void update_accepting(struct sample_worker *worker, uint64_t now)
{
    struct write_buffer *buffer = &worker->buffer;
    buffer->stalled_ns = saturating_difference(buffer->stalled_ns, (now - buffer->now_ns) / 4);
    buffer->now_ns = now;
    buffer->accepting =
        worker->samples->writable && (worker->samples->disk_only || buffer->stalled_ns < MAX_STALL_NS);
}

static _Atomic uint64_t *location_of(const struct sample_set *set, struct segment_row row)
{
    return &set->shards[row.shard].locations[row.record];
}

static void note_written(struct sample_set *set, const struct segment_row *rows, size_t count,
                         struct segment_place place)
{
    for (size_t i = 0; i < count; place.offset += frame_bytes(rows[i++]))
        if (location_kind(*location_of(set, rows[i])) == LOCATION_HELD)
            location_release(location_of(set, rows[i]),
                             location_on_disk(place.segment, place.offset, row_size(rows[i])));
}

static void note_unwritten(_Atomic uint64_t *location)
{
    if (location_kind(*location) == LOCATION_HELD)
        location_release(location, LOCATION_EMPTY);
    else
        *location |= LOCATION_UNSAVED;
}

static void write_out(struct sample_worker *worker, struct sample_set *set, struct frames frames)
{
    uint64_t start = clock_ns();
    update_accepting(worker, start);
    uint64_t allowed = WRITE_NS + (frames.head.size + frames.body.size) * WRITE_NS_PER_BYTE;
    struct segment_place place;
    size_t count;
    while (frames.count && worker->samples->writable && (count = writer_append(set, &frames, &place))) {
        note_written(set, frames.rows, count, place);
        frames.count -= count;
        for (size_t i = 0; i < count && frames.count; i++) {
            frames.head.data += frame_bytes(frames.rows[i]);
            frames.head.size -= frame_bytes(frames.rows[i]);
        }
        frames.rows += count;
    }
    /* If the disk still takes writes, the frames that are left are too large, and sweeps should skip them. */
    bool refused = !worker->samples->writable;
    for (size_t i = 0; i < frames.count; i++) {
        note_unwritten(location_of(set, frames.rows[i]));
        if (refused)
            set->shards[frames.rows[i].shard].has_unsaved = true;
    }

    uint64_t now = clock_ns();
    worker->buffer.stalled_ns += saturating_difference(now - start, allowed);
    update_accepting(worker, now);
}

void sample_flush(struct sample_worker *worker)
{
    struct write_buffer *buffer = &worker->buffer;
    if (buffer->count)
        write_out(worker, buffer->set,
                  (struct frames){
                      .rows = buffer->rows, .count = buffer->count, .head = {buffer->frames, buffer->size}});
    else if (!buffer->accepting && worker->samples->writable)
        update_accepting(worker, clock_ns());
    buffer->size = buffer->count = 0;
}

uint8_t *write_buffer_room(struct sample_worker *worker, struct sample_set *set, size_t size)
{
    struct write_buffer *buffer = &worker->buffer;
    if (buffer->set != set || buffer->count == WRITE_BUFFER_ROWS ||
        buffer->size + sizeof(struct frame) + round_up(size, 8) > WRITE_BUFFER_BYTES)
        sample_flush(worker);
    buffer->set = set;
    return buffer->frames + buffer->size + sizeof(struct frame);
}

static void buffer_small(struct sample_worker *worker, const struct sample_shard *shard,
                         struct segment_row row, struct slice sample)
{
    struct write_buffer *buffer = &worker->buffer;
    uint8_t *payload = write_buffer_room(worker, shard->set, sample.size);
    if (payload != sample.data)
        memcpy(payload, sample.data, sample.size);
    store_u64(payload + sample.size, 0);
    struct frame *frame = (struct frame *)(void *)payload - 1;
    frame->row = row;
    frame->checksum = segment_frame_checksum(frame, payload, shard->seed);
    buffer->rows[buffer->count++] = row;
    buffer->size += frame_bytes(row);
}

static void write_large(struct sample_worker *worker, const struct sample_shard *shard,
                        struct segment_row row, struct slice sample, uint64_t made_ns)
{
    size_t counted = sample.size / 2 > KEPT_PACKED_BYTES ? sample.size / 2 : 0;
    bool has_room = meter_take(worker->spare.meter, counted);
    struct slice packed =
        has_room ? compressor_pack(&worker->compressor, sample, made_ns) : (struct slice){0};
    if (packed.size) {
        sample = packed;
        row.stored = (uint32_t)packed.size | FRAME_COMPRESSED;
    }
    struct frame frame = {.row = row};
    frame.checksum = segment_frame_checksum(&frame, sample.data, shard->seed);
    write_out(worker, shard->set, (struct frames){&row, 1, {(const uint8_t *)&frame, sizeof frame}, sample});
    if (has_room && counted) {
        pages_discard(worker->compressor.buffer, worker->compressor.capacity);
        meter_give(worker->spare.meter, counted);
    }
}

void save_sample(struct sample_worker *worker, struct sample_shard *shard, uint64_t record,
                 struct slice sample, uint64_t made_ns)
{
    struct segment_row row = {shard->ordinal, (uint32_t)record, (uint32_t)sample.size};
    if (sample.size <= SMALL_SAMPLE)
        buffer_small(worker, shard, row, sample);
    else if (sample.size <= MAX_SAMPLE_ON_DISK)
        write_large(worker, shard, row, sample, made_ns);
    else
        note_unwritten(&shard->locations[record]);
}

/* Saves the samples that are in memory alone. False if time ran out first. If the disk stops taking writes,
 * the sweep keeps its place. Samples that were added behind that place are saved in a further round. */
static bool sweep_shard(struct sample_worker *worker, struct sample_shard *shard, uint64_t until_ns)
{
    while (worker->buffer.accepting && (shard->swept > 0 || atomic_exchange(&shard->has_unsaved, false))) {
        uint64_t record = shard->swept, seen = shard->locations[record];
        if (location_kind(seen) == LOCATION_MEMORY && (seen & LOCATION_UNSAVED) &&
            location_replace(&shard->locations[record], seen, seen & ~LOCATION_UNSAVED))
            save_sample(worker, shard, record, location_sample(seen), 0);
        bool large = location_size_bits(seen) > SMALL_SAMPLE;
        shard->swept = record + 1 < shard->records ? record + 1 : 0;
        if ((large || shard->swept % WRITE_BUFFER_ROWS == 0) && clock_ns() > until_ns)
            return false;
    }
    return true;
}

bool sample_save(struct sample_worker *worker)
{
    struct samples *samples = worker->samples;
    uint64_t now = clock_ns();
    bool ended = true;
    if (samples->store)
        writer_retry(samples);
    update_accepting(worker, now);
    pthread_mutex_lock(&samples->sweeping);
    for (struct sample_set *set = samples->sets; set && ended; set = set->next)
        for (size_t i = 0; i < set->manifest.count && ended; i++)
            ended = sweep_shard(worker, &set->shards[i], now + SWEEP_NS);
    pthread_mutex_unlock(&samples->sweeping);
    sample_flush(worker);
    return ended;
}

bool sample_save_was_put_off(const struct sample_worker *worker)
{
    return !worker->buffer.accepting && worker->samples->writable;
}
