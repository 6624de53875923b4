#include "fs/engine/held.h"

#include "codec/plan/sample.h"

/* Moves the record at `index` to the front, as `record`. */
static void put_first(struct held_records *held, size_t index, struct held_record record)
{
    memmove(held->all + 1, held->all, index * sizeof record);
    held->all[0] = record;
}

static void drop(struct held_records *held, size_t index, struct meter *meter)
{
    meter_free(meter, held->all[index].sample, held->all[index].size + READ_SLACK);
    memmove(held->all + index, held->all + index + 1, (--held->count - index) * sizeof *held->all);
}

bool held_find(struct held_records *held, const struct plan *plan, struct kept_record entry,
               struct record *record, struct arena *scratch)
{
    for (size_t i = 0; i < held->count; i++) {
        struct held_record found = held->all[i];
        if (found.entry.record != entry.record || found.entry.part != entry.part || found.plan != plan)
            continue;
        put_first(held, i, found);
        return sample_decode(plan, (struct slice){found.sample, found.size}, record, scratch);
    }
    return false;
}

bool held_add(struct held_records *held, const struct plan *plan, struct kept_record entry,
              const struct record *record, struct meter *meter)
{
    size_t of_plan = 0;
    for (size_t i = 0; i < held->count; i++) { /* rows move on, so a source needs only its latest two */
        if (held->all[i].plan == plan && ++of_plan > 1)
            drop(held, i--, meter);
    }
    if (held->count == HELD_RECORDS)
        drop(held, HELD_RECORDS - 1, meter);
    size_t size = sample_size(plan, record);
    uint8_t *sample = meter_malloc(meter, size + READ_SLACK);
    if (!sample)
        return false;
    sample_encode(plan, record, sample);
    memset(sample + size, 0, READ_SLACK);
    put_first(held, held->count++, (struct held_record){plan, entry, sample, size});
    return true;
}

void held_release(struct held_records *held, struct meter *meter)
{
    while (held->count > 0)
        drop(held, held->count - 1, meter);
}
