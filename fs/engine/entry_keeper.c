#include "fs/engine/entry_keeper.h"

#include "cache/entry_points.h"
#include "codec/record/frame.h"

/* NULL for a file that is not a part of the record as stored, such as one that a step has inflated. */
static struct entry_file *locate(const struct jpeg_keeper *base, struct slice file, struct entry_place *place)
{
    const struct entry_keeper *keeper = (const struct entry_keeper *)base;
    uint64_t start = (uintptr_t)file.data - (uintptr_t)keeper->payload.data;
    if (start >= keeper->payload.size)
        return NULL;
    struct shard *shard = keeper->record.part->shard;
    *place =
        (struct entry_place){shard_record_offset(shard, keeper->record.record) + FRAME_HEADER_BYTES + start,
                             load_u32(keeper->payload.data + keeper->payload.size)};
    return shard->entry_points;
}

static bool load(struct jpeg_keeper *keeper, struct slice file, struct jpeg_table *table, size_t size)
{
    struct entry_place place;
    struct entry_file *kept = locate(keeper, file, &place);
    return kept && entry_file_load(kept, place, table, size);
}

static void save(struct jpeg_keeper *keeper, struct slice file, struct jpeg_table *table, size_t size)
{
    struct entry_place place;
    struct entry_file *kept = locate(keeper, file, &place);
    if (kept)
        ++*(entry_file_save(kept, place, table, size) ? &keeper->counts->learned : &keeper->counts->unsaved);
}

void entry_keeper_init(struct entry_keeper *keeper, struct jpeg_counts *counts)
{
    *keeper = (struct entry_keeper){.keeper = {load, save, counts}};
}

bool entry_keeper_has_seen(struct kept_record record)
{
    struct shard *shard = record.part->shard;
    uint64_t start = shard_record_offset(shard, record.record);
    uint64_t end = shard_record_offset(shard, record.record + UINT64_C(1));
    return entry_file_covers(shard->entry_points, start, saturating_difference(end, start));
}
