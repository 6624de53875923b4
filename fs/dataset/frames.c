/* A shard's frames are cached as if each step of its kept records were a record. */
#include "fs/dataset/dataset.h"

feedfs_status dataset_number_frames(struct dataset *dataset, feedfs_error *err)
{
    uint64_t *starts = arena_zeroed(&dataset->memory, dataset->kept, sizeof *starts), in_shard = 0;
    if (!starts)
        return error_nomem(err);
    for (uint64_t number = 0, shard_start = 0; number < dataset->kept; number++) {
        struct kept_record kept = dataset_kept_record(dataset, number);
        uint64_t steps = kept_record_length(kept, dataset->plan->unrolled);
        starts[number] = in_shard = kept.part->shard_start == shard_start ? in_shard : 0;
        shard_start = kept.part->shard_start;
        in_shard += steps;
        dataset->frames += steps;
    }
    dataset->frame_starts = starts;
    return FEEDFS_OK;
}

/* The id covers which frame has which number. */
static struct sample_shard_id identify(const struct part *part, const struct part *end)
{
    const struct dataset *dataset = part->dataset;
    struct sample_shard_id id = {part->shard->contents, part->shard->sample_stamp, 0};
    for (uint64_t number = part->kept_start; number < end->kept_start; number++) {
        struct kept_record kept = dataset_kept_record(dataset, number);
        uint64_t steps = kept_record_length(kept, dataset->plan->unrolled);
        DIGEST_ADD_NUMBERS(&id.contents, kept.record, steps);
        id.records += steps;
    }
    return id;
}

feedfs_status dataset_attach_frames(struct dataset *dataset, struct samples *samples, feedfs_error *err)
{
    const struct plan *plan = dataset->plan;
    struct sample_shard_id *ids = arena_zeroed(&dataset->memory, dataset->shards.count, sizeof *ids);
    if (!ids)
        return error_nomem(err);
    size_t count = 0;
    for (struct part *part = dataset->parts, *end = part; end < dataset->parts + dataset->part_count;
         part = end) {
        for (; end->shard == part->shard; end++)
            end->shard_place = count;
        ids[count++] = identify(part, end);
    }
    dataset->frame_sets = arena_zeroed(&dataset->memory, plan->tensor_count, sizeof *dataset->frame_sets);
    for (size_t i = 0; dataset->frame_sets && i < plan->tensor_count; i++) {
        if (!plan->tensors[i].frame_ops)
            continue;
        struct frame_set *set = &dataset->frame_sets[dataset->frame_set_count++];
        set->recipe = plan->tensors[i].frame_recipe;
        if (!(set->shards = arena_zeroed(&dataset->memory, count, sizeof(struct sample_shard *))))
            return error_nomem(err);
        TRY(samples_attach(samples, set->recipe, ids, count, set->shards, err));
    }
    return dataset->frame_sets ? FEEDFS_OK : error_nomem(err);
}
