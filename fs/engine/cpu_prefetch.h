/* Brings a chunk's records or samples into the CPU's caches. It touches their starts a group of rows ahead,
 * and looks up where they are a group before that. The rest of each is fetched row by row, since a whole
 * group's cache lines are more than the CPU can wait for at once. Without it, cached clicks take twice the
 * CPU time, and streamed records 1.25 times. */
#ifndef FEEDFS_FS_ENGINE_CPU_PREFETCH_H
#define FEEDFS_FS_ENGINE_CPU_PREFETCH_H

#include "fs/engine/decoder.h"

#define GROUP_ROWS 16
#define RECORD_ROWS_AHEAD 2 /* rows ahead at which the rest of a record is fetched */
#define SAMPLE_ROWS_AHEAD 4 /* and the rest of a sample */

/* Prefetches the index entries and cache locations of a group of rows. */
static inline void look_up_group(const struct chunk *chunk, size_t first, bool cached, bool reading)
{
    const struct kept_record *entries = chunk->contents->list.records;
    for (size_t i = first; i < min_u64(chunk->end, first + GROUP_ROWS); i++) {
        if (cached)
            sample_prefetch_location(entries[i].part->samples, entries[i].record);
        if (reading)
            shard_prefetch_place(entries[i].part->shard, entries[i].record);
    }
}

/* Prefetches the start of each. Returns a bit for each row that will have to be read from its shard. */
static inline uint64_t fetch_group(const struct chunk *chunk, size_t first, bool cached)
{
    const struct kept_record *entries = chunk->contents->list.records;
    uint64_t to_read = 0;
    for (size_t i = first; i < min_u64(chunk->end, first + GROUP_ROWS); i++) {
        if (cached && sample_prefetch(entries[i].part->samples, entries[i].record))
            continue;
        shard_prefetch_pages(entries[i].part->shard, entries[i].record);
        to_read |= UINT64_C(1) << (i - first);
    }
    return to_read;
}

/* Called before each row. Bit N of `to_read` stands for the row N further on. */
static inline void prefetch_for_row(const struct chunk *chunk, size_t row, bool cached, uint64_t *to_read)
{
    *to_read >>= 1;
    if (row == chunk->first) {
        look_up_group(chunk, row, cached, !cached);
        look_up_group(chunk, row + GROUP_ROWS, cached, !cached);
        *to_read = fetch_group(chunk, row, cached);
    }
    if ((row - chunk->first) % GROUP_ROWS == 0) {
        *to_read |= fetch_group(chunk, row + GROUP_ROWS, cached) << GROUP_ROWS;
        look_up_group(chunk, row + (size_t)2 * GROUP_ROWS, cached, *to_read != 0);
    }
    if (cached && row + SAMPLE_ROWS_AHEAD < chunk->end) {
        const struct kept_record *entry = &chunk->contents->list.records[row + SAMPLE_ROWS_AHEAD];
        sample_prefetch_rest(entry->part->samples, entry->record);
    }
    if (*to_read >> RECORD_ROWS_AHEAD & 1) {
        const struct kept_record *entry = &chunk->contents->list.records[row + RECORD_ROWS_AHEAD];
        shard_prefetch_record(entry->part->shard, entry->record);
    }
}

/* The same three stages before each pair of `blend`, whose rows come from both ends of the batch. */
static inline void prefetch_for_pair(const struct chunk *chunk, size_t pair, bool cached)
{
    const struct record_list *list = &chunk->contents->list;
    for (size_t ahead = 1; ahead <= 3 && 2 * (pair + ahead) < chunk->end; ahead++) {
        const struct kept_record *entries[] = {&list->records[pair + ahead],
                                               &list->records[list->count - 1 - pair - ahead]};
        for (size_t side = 0; side < 2; side++) {
            const struct part *part = entries[side]->part;
            uint32_t record = entries[side]->record;
            if (cached && ahead == 3)
                sample_prefetch_location(part->samples, record);
            else if (cached && ahead == 2)
                sample_prefetch(part->samples, record);
            else if (cached)
                sample_prefetch_rest(part->samples, record);
            else if (ahead == 3)
                shard_prefetch_place(part->shard, record);
            else if (ahead == 2)
                shard_prefetch_pages(part->shard, record);
            else
                shard_prefetch_record(part->shard, record);
        }
    }
}

#endif
