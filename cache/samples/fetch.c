#include "cache/samples/catalog.h"
#include "cache/samples/worker.h"

/* A read costs as much as copying many small samples, so those that start in one such window of a segment
 * move to memory together. */
#define WINDOW_BYTES ((size_t)64 << 10)
#define WINDOW_OVERHANG (sizeof(struct frame) + SMALL_SAMPLE)

/* Moves a sample to memory, unless its location has changed. False if there is no room. */
static bool promote(struct sample_worker *worker, _Atomic uint64_t *location, uint64_t seen,
                    struct slice sample)
{
    if (!location_replace(location, seen, LOCATION_HELD))
        return true;
    uint8_t *data = worker_keep(worker, sample.size);
    if (data)
        memcpy(data, sample.data, sample.size);
    location_release(location,
                     data ? location_in_memory(data, sample.size) | (seen & LOCATION_UNCONFIRMED) : seen);
    return data != NULL;
}

/* A window may start inside a frame, so every 8th offset is tried. A frame is recognized by the location of
 * its record pointing back at it. */
static void promote_window(struct sample_worker *worker, uint32_t segment, uint64_t start)
{
    arena_reset(&worker->spare);
    uint8_t *bytes = arena_alloc(&worker->spare, WINDOW_BYTES + WINDOW_OVERHANG);
    if (!bytes)
        return;
    ssize_t got = catalog_read(worker->samples, segment, bytes, WINDOW_BYTES + WINDOW_OVERHANG, start);
    struct slice window = {bytes, got < 0 ? 0 : (size_t)got};
    const struct known_folder *folder = worker->samples->segments[segment]->folder;
    for (size_t at = 0, step; at < WINDOW_BYTES && at + sizeof(struct frame) <= window.size; at += step) {
        step = 8;
        const struct frame *frame = (const void *)(bytes + at);
        const struct folder_shard *found = known_folder_resolve(folder, frame->row);
        if (!found || frame->row.stored > SMALL_SAMPLE)
            continue;
        _Atomic uint64_t *location = &found->shard->locations[frame->row.record];
        uint64_t seen = *location;
        if ((seen & ~LOCATION_UNCONFIRMED) != location_on_disk(segment, start + at, frame->row.stored) ||
            !frame_is_sound((struct slice){bytes + at, window.size - at}, found->shard->seed))
            continue;
        if (!promote(worker, location, seen, (struct slice){(const uint8_t *)(frame + 1), frame->row.stored}))
            return;
        step = frame_bytes(frame->row);
    }
}

static enum fetch_result drop(struct samples *samples, _Atomic uint64_t *location, uint64_t seen)
{
    if (location_replace(location, seen, LOCATION_EMPTY))
        samples->faults++;
    return FETCH_AGAIN;
}

enum fetch_result fetch_sample(struct sample_worker *worker, struct sample_shard *shard, uint64_t record,
                               uint64_t seen, struct arena *scratch, struct slice *sample)
{
    _Atomic uint64_t *location = &shard->locations[record];
    size_t bound = location_stored_bound(seen);
    if (bound < SMALL_SAMPLE && worker_can_keep(worker, bound)) {
        promote_window(worker, location_segment(seen), location_offset(seen) / WINDOW_BYTES * WINDOW_BYTES);
        if (*location != seen)
            return FETCH_AGAIN;
    }

    struct frame *frame = arena_alloc(scratch, sizeof *frame + bound);
    if (!frame)
        return FETCH_SHORTAGE;
    ssize_t got = catalog_read(worker->samples, location_segment(seen), frame, sizeof *frame + bound,
                               location_offset(seen));
    if (got < 0)
        return FETCH_SHORTAGE;
    if (!frame_is_sound((struct slice){(const uint8_t *)frame, (size_t)got}, shard->seed) ||
        frame->row.record != record)
        return drop(worker->samples, location, seen);
    *sample = (struct slice){(const uint8_t *)(frame + 1), row_size(frame->row)};

    if (frame->row.stored & FRAME_COMPRESSED) {
        feedfs_status status = compressor_unpack(&worker->compressor, sample, scratch);
        if (status != FEEDFS_OK)
            return status == FEEDFS_ERR_NOMEM ? FETCH_SHORTAGE : drop(worker->samples, location, seen);
    }
    if (worker_can_keep(worker, sample->size))
        promote(worker, location, seen, *sample);
    return FETCHED;
}
