/* An engine over records that count, for the tests of its parts. */
#ifndef FEEDFS_TESTS_UNIT_ENGINE_RIG_H
#define FEEDFS_TESTS_UNIT_ENGINE_RIG_H

#include "tests/unit/source_rig.h"

#include "fs/engine/state.h"

#define RECORDS 2000
#define BATCH_SIZE 20
#define BATCHES (RECORDS / BATCH_SIZE)
#define SPEC "{version: 1, batch_size: 20, tensors: {x: {}}}"

/* Record i is the Example {x: i}, in 16 bytes. */
#define RECORD_BYTES 16

static inline void write_counting_shard(const struct rig *rig)
{
    struct text file = {0};
    for (unsigned i = 0; i < RECORDS; i++) {
        uint8_t frame[FRAME_BYTES + RECORD_BYTES], *payload = frame + FRAME_HEADER_BYTES;
        memcpy(payload, "\x0a\x0e\x0a\x0c\x0a\x01x\x12\x07\x1a\x05\x0a\x03", 13);
        memcpy(payload + 13, (const uint8_t[]){(i & 127) | 128, i >> 7 | 128, 0}, 3);
        frame_write_header(kernels_best(), frame, RECORD_BYTES);
        store_u32(payload + RECORD_BYTES, frame_checksum(kernels_best(), payload, RECORD_BYTES));
        text_append(&file, frame, sizeof frame);
    }
    write_file(rig_path(rig, "a.tfrecord"), text_slice(&file));
    text_free(&file);
}

static inline struct engine *open_with_spec(struct rig *rig, const char *spec, bool no_cache,
                                            unsigned threads)
{
    struct engine *engine;
    write_counting_shard(rig);
    struct engine_options options = {.source = rig->data,
                                     .spec_text = spec,
                                     .threads = threads,
                                     .cache_dir = rig->cache,
                                     .no_cache = no_cache};
    if (engine_open(&engine, &options, &rig->err) != FEEDFS_OK)
        fail_msg("%s", rig->err.message);
    return engine;
}

static inline struct engine *open_with_threads(struct rig *rig, bool no_cache, unsigned threads)
{
    return open_with_spec(rig, SPEC, no_cache, threads);
}

static inline struct engine *open_engine(struct rig *rig, bool no_cache)
{
    return open_with_threads(rig, no_cache, 3);
}

static inline bool holds_batch(const uint8_t *file, uint64_t batch)
{
    const uint8_t *values = file + 8 + load_u64(file);
    bool same = true;
    for (uint64_t row = 0; row < BATCH_SIZE; row++)
        same &= load_u64(values + 8 * row) == batch * BATCH_SIZE + row;
    return same;
}

static inline struct batch *take(struct engine *engine, uint64_t reader, uint64_t epoch, uint64_t number)
{
    struct batch *batch;
    struct request request = {.name = {engine_view_at(engine, 0), epoch, number}, .reader = reader};
    return engine_take(engine, &request, &batch, NULL) == FEEDFS_OK ? batch : NULL;
}

static inline void read_batch(struct engine *engine, uint64_t reader, uint64_t epoch, uint64_t number)
{
    struct batch *batch = take(engine, reader, epoch, number);
    assert_non_null(batch);
    assert_true(holds_batch(batch_bytes(batch).data, number));
    batch_release(batch);
}

static inline uint64_t built_once_idle(struct engine *engine)
{
    for (;; usleep(200)) {
        pthread_mutex_lock(&engine->lock);
        bool idle = engine->workers.idle == engine->memory.threads && link_is_alone(&engine->batches.ahead);
        uint64_t built = engine->stats.batches_built;
        pthread_mutex_unlock(&engine->lock);
        if (idle)
            return built;
    }
}

#endif
