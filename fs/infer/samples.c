#include "fs/infer/samples.h"

#include "fs/source/shards/listener.h"
#include "fs/source/source.h"

#define MOST_RECORDS 256
#define MOST_BYTES (UINT64_C(64) << 20) /* of records, once LEAST_RECORDS are read */
#define LEAST_RECORDS 4

static feedfs_status read_value(struct feature feature, struct sampled *sample, feedfs_error *err)
{
    sample->bytes = (struct slice){feature.data, feature.size};
    if (feature.kind == FEATURE_BYTES)
        return feature_next_string(&feature, &sample->bytes, err);
    if (feature.kind == FEATURE_FLOAT)
        return FEEDFS_OK;
    size_t count = kernels_best()->count_varints(feature.data, feature.size);
    int64_t *integers = arena_alloc(sample->scratch, count * sizeof *integers);
    if (!integers)
        return error_nomem(err);
    sample->bytes = (struct slice){(const uint8_t *)integers, count * sizeof *integers};
    bool is_whole = feature.data[feature.size - 1] < 0x80 &&
                    kernels_best()->decode_varints(integers, count, feature.data, feature.size);
    return is_whole ? FEEDFS_OK : feature_malformed(err);
}

static feedfs_status visit_record(const struct sampling *sampling, const struct feature_finder *finder,
                                  struct slice record, struct sampled *sample, feedfs_error *err)
{
    struct feature found[1 + MOST_NAMED_SIZES];
    arena_reset(sample->scratch);
    TRY(example_find(finder, record, found, sample->scratch, err));
    struct feature feature = found[0];
    if (feature.kind == FEATURE_STEPS && feature.size > 0)
        TRY(feature_next_step(&found[0], &feature, sample->scratch, err));
    if (feature.kind != sampling->choice->kind || feature.size == 0)
        return FEEDFS_OK;
    TRY(read_value(feature, sample, err));
    sample->other = found + 1;
    return sampling->visit(sampling->context, sample, err);
}

/* A step that visits each of `count` places once, and spreads any first few of them. */
static uint64_t spreading_step(uint64_t count)
{
    for (uint64_t step = count / 13 * 8 + 1;; step++) {
        struct size_stats both = {0};
        size_stats_add(&both, count);
        size_stats_add(&both, step);
        if (both.divisor == 1)
            return step;
    }
}

static feedfs_status visit_shards(const struct sampling *sampling, shard_vector shards, uint64_t records,
                                  struct reader *reader, const struct feature_finder *finder,
                                  struct sampled *sample, feedfs_error *err)
{
    uint64_t step = spreading_step(records), place = 0, bytes = 0;
    for (uint64_t tried = 0; tried < min_u64(records, MOST_RECORDS); tried++) {
        struct shard **shard = shards.items;
        uint64_t number = place;
        for (; number >= (*shard)->records; shard++)
            number -= (*shard)->records;
        struct slice record = {0};
        feedfs_status status = reader_read(reader, *shard, number, 0, &record, err);
        if (status == FEEDFS_OK)
            status = visit_record(sampling, finder, record, sample, err);
        if (status != FEEDFS_OK && status != FEEDFS_ERR_DATA) {
            shard_blame(*shard, number, err);
            return status;
        }
        bytes += record.size;
        if (sample->is_enough || (bytes > MOST_BYTES && tried + 1 >= LEAST_RECORDS))
            break;
        place = (place + step) % records;
    }
    return FEEDFS_OK;
}

static feedfs_status visit_piece(const struct sampling *sampling, const struct feature_finder *finder,
                                 struct sampled *sample, feedfs_error *err)
{
    struct slice rest = sampling->inference->piece->frames, record;
    for (int tried = 0; tried < MOST_RECORDS && rest.size > 0 && !sample->is_enough; tried++) {
        feedfs_status status =
            scan_piece_next(&rest, &record) ? visit_record(sampling, finder, record, sample, err) : FEEDFS_OK;
        if (status != FEEDFS_OK && status != FEEDFS_ERR_DATA)
            return status;
    }
    return FEEDFS_OK;
}

feedfs_status sampling_run(const struct sampling *sampling, feedfs_error *err)
{
    struct feature_key keys[1 + MOST_NAMED_SIZES] = {sampling->choice->key};
    for (size_t i = 0; i < sampling->other_count; i++)
        keys[1 + i].name = slice_of(sampling->others[i]);
    shard_vector shards = {0};
    uint64_t records = 0;
    for (const struct group *group = sampling->inference->groups; group; group = group->next) {
        bool has_feature = group->schema == sampling->schema && data_profile_find(&group->profile, keys[0]);
        for (size_t i = 0; has_feature && i < group->shards.count; i++) {
            vector_push(&shards, group->shards.items[i]);
            records += group->shards.items[i]->records;
        }
    }
    struct arena memory = {0}, scratch = {0};
    struct sampled sample = {.scratch = &scratch};
    const struct feature_finder *finder = feature_finder_new(keys, 1 + sampling->other_count, &memory);
    struct reader *reader = source_new_reader(sampling->inference->source, NULL);
    feedfs_status status;
    if (!finder || !reader || shards.failed)
        status = error_nomem(err);
    else if (sampling->inference->piece)
        status = visit_piece(sampling, finder, &sample, err);
    else
        status = visit_shards(sampling, shards, records, reader, finder, &sample, err);
    reader_free(reader);
    arena_free(&scratch);
    arena_free(&memory);
    vector_free(&shards);
    return status;
}
