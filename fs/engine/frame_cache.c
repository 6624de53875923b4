#include "fs/engine/frame_cache.h"

#include "codec/plan/sample.h"

static uint64_t first_frame(struct kept_record record)
{
    return record.part->dataset->frame_starts[record.part->kept_start + record.row];
}

/* A list may have more items than the record has steps, and those have no place. */
static enum sample_result find(struct frame_cache *cache, const struct plan_tensor *tensor, uint64_t item,
                               struct slice *sample)
{
    const struct dataset *dataset = cache->record.part->dataset;
    const struct frame_set *set = dataset->frame_sets, *end = set + dataset->frame_set_count;
    while (set < end && !digest_equal(set->recipe, tensor->frame_recipe))
        set++;
    if (set == end || item >= kept_record_length(cache->record, dataset->plan->unrolled))
        return SAMPLE_NO_ROOM;
    return sample_find(cache->samples, set->shards[cache->record.part->shard_place],
                       first_frame(cache->record) + item, &cache->run->scratch, sample);
}

static bool load(struct frame_keeper *keeper, const struct plan_tensor *tensor, uint64_t item,
                 struct picture *frame)
{
    struct frame_cache *cache = (struct frame_cache *)keeper;
    struct slice sample;
    enum sample_result result = find(cache, tensor, item, &sample);
    sample_abandon(cache->samples);
    return (result == SAMPLE_HIT || result == SAMPLE_HIT_UNCONFIRMED) &&
           sample_decode_frame(tensor_type_after(tensor, tensor->frame_ops), sample, frame);
}

static feedfs_status save(struct frame_keeper *keeper, const struct plan_tensor *tensor, uint64_t item,
                          const struct picture *frame)
{
    struct frame_cache *cache = (struct frame_cache *)keeper;
    const struct type *type = tensor_type_after(tensor, tensor->frame_ops);
    struct slice sample;
    if (find(cache, tensor, item, &sample) != SAMPLE_WANTED)
        return FEEDFS_OK;
    uint8_t *room = sample_reserve(cache->samples, sample_encode_frame(type, frame, NULL));
    if (!room)
        return cache->must_save && cache->must_save->denied ? error_nomem(cache->run->err) : FEEDFS_OK;
    sample_encode_frame(type, frame, room);
    sample_commit(cache->samples);
    return FEEDFS_OK;
}

void frame_cache_init(struct frame_cache *cache, struct sample_worker *samples, struct run *run)
{
    *cache = (struct frame_cache){.keeper = {load, save}, .samples = samples, .run = run};
}

bool frames_on_disk(struct kept_record record)
{
    const struct dataset *dataset = record.part->dataset;
    for (size_t i = 0; i < dataset->frame_set_count; i++) {
        const struct sample_shard *shard = dataset->frame_sets[i].shards[record.part->shard_place];
        for (uint64_t step = kept_record_length(record, dataset->plan->unrolled); step-- > 0;) {
            if (!sample_on_disk(shard, first_frame(record) + step))
                return false;
        }
    }
    return true;
}
