#include "cache/samples/worker.h"

#include <assert.h>
#include <stdlib.h>

#define CACHE_LINE 64
#define PREFETCH_BYTES 1024 /* the CPU's own prefetcher does the rest */

struct sample_worker *sample_worker_new(struct samples *samples, struct meter *meter)
{
    struct sample_worker *worker = calloc(1, sizeof *worker);
    if (worker) {
        worker->samples = samples;
        worker->spare.meter = meter;
        worker->buffer.accepting = samples->writable;
    }
    return worker;
}

void sample_worker_shed(struct sample_worker *worker)
{
    arena_free(&worker->spare);
}

void sample_worker_free(struct sample_worker *worker)
{
    if (!worker)
        return;
    sample_abandon(worker);
    while (!sample_save(worker)) {
    }
    compressor_free(&worker->compressor);
    arena_free(&worker->spare);
    free(worker);
}

void sample_prefetch_location(const struct sample_shard *shard, uint64_t record)
{
    if (shard->locations)
        __builtin_prefetch((const void *)&shard->locations[record]);
}

static uint64_t peek(const struct sample_shard *shard, uint64_t record)
{
    return shard->locations ? atomic_load_explicit(&shard->locations[record], memory_order_relaxed)
                            : LOCATION_EMPTY;
}

bool sample_prefetch(const struct sample_shard *shard, uint64_t record)
{
    uint64_t location = peek(shard, record);
    if (location_kind(location) == LOCATION_MEMORY)
        __builtin_prefetch(location_address(location));
    return location_kind(location) != LOCATION_EMPTY && !(location & LOCATION_UNCONFIRMED);
}

void sample_prefetch_rest(const struct sample_shard *shard, uint64_t record)
{
    uint64_t location = peek(shard, record);
    if (location_kind(location) == LOCATION_MEMORY) {
        const uint8_t *data = location_address(location),
                      *end = data + min_u64(location_size_bits(location), PREFETCH_BYTES);
        for (const uint8_t *line = data + CACHE_LINE - (uintptr_t)data % CACHE_LINE; line < end;
             line += CACHE_LINE)
            __builtin_prefetch(line);
    }
}

bool sample_in_memory(const struct sample_shard *shard, uint64_t record)
{
    return location_kind(peek(shard, record)) == LOCATION_MEMORY;
}

bool sample_on_disk(const struct sample_shard *shard, uint64_t record)
{
    uint64_t location = peek(shard, record);
    if (location_kind(location) == LOCATION_DISK)
        return location_offset(location) <
               shard->set->samples->segments[location_segment(location)]->lost_from;
    return location_kind(location) == LOCATION_MEMORY && !(location & LOCATION_UNSAVED);
}

void sample_confirm(struct sample_shard *shard, uint64_t record)
{
    uint64_t location = peek(shard, record);
    if (location_kind(location) >= LOCATION_MEMORY && (location & LOCATION_UNCONFIRMED))
        location_replace(&shard->locations[record], location, location & ~LOCATION_UNCONFIRMED);
}

static enum sample_result hit(uint64_t location)
{
    return location & LOCATION_UNCONFIRMED ? SAMPLE_HIT_UNCONFIRMED : SAMPLE_HIT;
}

static void hold(struct sample_worker *worker, struct sample_shard *shard, uint64_t record)
{
    worker->shard = shard;
    worker->record = record;
    worker->data = NULL;
    worker->is_cheap = false;
    worker->missed_ns = worker->size > SMALL_SAMPLE ? clock_ns() : 0; /* the last size predicts this one */
}

static __attribute__((noinline)) enum sample_result find_slowly(struct sample_worker *worker,
                                                                struct sample_shard *shard, uint64_t record,
                                                                struct arena *scratch, struct slice *sample)
{
    assert(!worker->shard && record < shard->records);
    _Atomic uint64_t *location = &shard->locations[record];
    for (;;) {
        uint64_t seen = *location;
        switch (location_kind(seen)) {
        case LOCATION_EMPTY:
            if (!worker->buffer.accepting && !worker_can_keep(worker, worker->size))
                return SAMPLE_NO_ROOM;
            if (!location_replace(location, seen, LOCATION_HELD))
                break;
            hold(worker, shard, record);
            return SAMPLE_WANTED;
        case LOCATION_HELD:
            sample_flush(worker); /* release what we hold first, so that no two wait for each other */
            location_await(location);
            break;
        case LOCATION_MEMORY:
            *sample = location_sample(seen);
            return hit(seen);
        case LOCATION_DISK: {
            enum fetch_result result = fetch_sample(worker, shard, record, seen, scratch, sample);
            if (result != FETCH_AGAIN)
                return result == FETCHED ? hit(seen) : SAMPLE_NO_ROOM;
        }
        }
    }
}

enum sample_result sample_find(struct sample_worker *worker, struct sample_shard *shard, uint64_t record,
                               struct arena *scratch, struct slice *sample)
{
    if (UNLIKELY(!shard->locations))
        return SAMPLE_NO_ROOM;
    uint64_t location = atomic_load_explicit(&shard->locations[record], memory_order_acquire);
    if (UNLIKELY(location_kind(location) != LOCATION_MEMORY))
        return find_slowly(worker, shard, record, scratch, sample);
    *sample = location_sample(location);
    return hit(location);
}

static uint8_t *room_on_the_way_to_disk(struct sample_worker *worker, size_t size)
{
    if (!worker->buffer.accepting || size > MAX_SAMPLE_ON_DISK)
        return NULL;
    if (size <= SMALL_SAMPLE)
        return write_buffer_room(worker, worker->shard->set, size);
    arena_reset(&worker->spare);
    return arena_alloc(&worker->spare, size);
}

void *sample_reserve(struct sample_worker *worker, size_t size)
{
    assert(worker->shard && !worker->data);
    worker->size = size;
    worker->data = worker->samples->disk_only ? NULL : worker_keep(worker, size);
    worker->in_memory = worker->data != NULL;
    if (!worker->data)
        worker->data = room_on_the_way_to_disk(worker, size);
    if (!worker->data)
        sample_abandon(worker);
    return worker->data;
}

void *sample_reserve_cheap(struct sample_worker *worker, size_t size)
{
    assert(worker->shard && !worker->data);
    worker->size = size;
    worker->is_cheap = worker->in_memory = true;
    if (worker->shard->cheap_misses++ >= worker->shard->records && worker_can_keep(worker, size))
        worker->data = worker_keep(worker, size);
    if (!worker->data)
        sample_abandon(worker);
    return worker->data;
}

void sample_commit(struct sample_worker *worker)
{
    struct sample_shard *shard = worker->shard;
    assert(shard && worker->data);
    worker->shard = NULL;
    if (!worker->in_memory) {
        uint64_t made_ns = worker->missed_ns ? clock_ns() - worker->missed_ns : 0;
        save_sample(worker, shard, worker->record, (struct slice){worker->data, worker->size}, made_ns);
        return;
    }
    uint64_t unsaved = worker->is_cheap ? 0 : LOCATION_UNSAVED;
    location_release(&shard->locations[worker->record],
                     location_in_memory(worker->data, worker->size) | unsaved);
    if (unsaved && !shard->has_unsaved) /* read first, since other threads share its cache line */
        shard->has_unsaved = true;
}

void sample_abandon(struct sample_worker *worker)
{
    if (!worker->shard)
        return;
    if (worker->data && worker->in_memory) {
        size_t bytes = kept_bytes(worker->size);
        pool_untake(&worker->chunk, worker->data + round_up(worker->size, 8) - bytes, bytes);
    }
    location_release(&worker->shard->locations[worker->record], LOCATION_EMPTY);
    worker->shard = NULL;
}
