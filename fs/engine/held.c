#include "fs/engine/held.h"

#include "codec/base/random.h"

static uint16_t *count_like(struct held_records *held, struct kept_record entry)
{
    return &held->by_hash[random_mix((uintptr_t)entry.part + entry.record) % COUNT_OF(held->by_hash)];
}

/* Moves the record at `index` to the front, as `record`. */
static void put_first(struct held_records *held, size_t index, struct held_record record)
{
    memmove(held->all + 1, held->all, index * sizeof record);
    held->all[0] = record;
}

static void drop(struct held_records *held, size_t index, struct meter *meter)
{
    --*count_like(held, held->all[index].entry);
    held->bytes -= held->all[index].size;
    meter_free(meter, held->all[index].bytes, held->all[index].size + READ_SLACK);
    memmove(held->all + index, held->all + index + 1, (--held->count - index) * sizeof *held->all);
}

const struct held_record *held_find(struct held_records *held, const struct plan *plan,
                                    struct kept_record entry)
{
    if (*count_like(held, entry) == 0)
        return NULL;
    for (const struct held_record *at = held->all; at < held->all + held->count; at++) {
        if (at->entry.record == entry.record && at->entry.part == entry.part && at->plan == plan) {
            put_first(held, at - held->all, *at);
            return held->all;
        }
    }
    return NULL;
}

uint8_t *held_add(struct held_records *held, struct held_record record, size_t most, struct meter *meter)
{
    size_t of_plan = 0;
    for (size_t i = 0; i < held->count; i++) {
        if (held->all[i].plan == record.plan && ++of_plan >= most)
            drop(held, i--, meter);
    }
    while (held->count == HELD_RECORDS || held->bytes > HELD_BYTES)
        drop(held, held->count - 1, meter);
    if (!(record.bytes = meter_malloc(meter, record.size + READ_SLACK)))
        return NULL;
    memset(record.bytes + record.size, 0, READ_SLACK);
    ++*count_like(held, record.entry);
    held->bytes += record.size;
    put_first(held, held->count++, record);
    return record.bytes;
}

void held_release(struct held_records *held, struct meter *meter)
{
    while (held->count > 0)
        drop(held, held->count - 1, meter);
}
