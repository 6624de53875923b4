/* A counting sort: one pass counts each key's items, and a second puts them in place. */
#include "fs/order/classes.h"

#include <inttypes.h>
#include <stdlib.h>

#include "codec/base/string_map.h"

#define RECENT_KEYS 8192
#define TALLY_BYTES 160 /* what a string_map takes for one, at most, while it grows */

struct tally {
    uint64_t key, next; /* `next` first counts the items, and then is where the next one goes */
};

struct sorter {
    struct preparation *work;
    class_key_function *key_of;
    const void *context;
    struct string_map tallies;
    struct tally **recent; /* by the key's low bits, which spares small keys the map */
    uint32_t *members;
    bool has_reported;
};

static inline struct tally *find_tally(struct sorter *sorter, uint64_t key)
{
    struct tally **recent = &sorter->recent[key % RECENT_KEYS];
    if (LIKELY(*recent && (*recent)->key == key))
        return *recent;
    struct slice name = {(const uint8_t *)&key, sizeof key};
    if ((*recent = string_map_find(&sorter->tallies, name)) || !meter_take(sorter->work->meter, TALLY_BYTES))
        return *recent;
    if ((*recent = string_map_add(&sorter->tallies, name, sizeof **recent)))
        (*recent)->key = key;
    else
        meter_give(sorter->work->meter, TALLY_BYTES);
    return *recent;
}

static feedfs_status pass_over_records(struct sorter *sorter, bool places)
{
    const struct dataset *dataset = sorter->work->dataset;
    uint64_t item = 0, reported_ns = clock_ns();
    for (const struct part *part = dataset->parts; part < dataset->parts + dataset->part_count; part++) {
        for (struct kept_record record = {.part = part}; record.row < part->kept; record.row++) {
            struct tally *tally = find_tally(sorter, sorter->key_of(sorter->context, record));
            uint64_t items = items_of_record(dataset, record);
            if (UNLIKELY(!tally))
                return error_nomem(sorter->work->err);
            for (uint64_t i = 0; places && i < items; i++)
                sorter->members[tally->next + i] = item++;
            tally->next += items;
        }
        if (clock_ns() - reported_ns < 100000000)
            continue;
        reported_ns = clock_ns();
        sorter->has_reported = true;
        if (!reporter_progress(sorter->work->reporter, "sorting records",
                               places * dataset->kept + part->kept_start, 2 * dataset->kept))
            return error_set(sorter->work->err, FEEDFS_ERR_STOPPED, "interrupted");
    }
    return FEEDFS_OK;
}

static int compare_keys(const void *a, const void *b)
{
    return compare_u64(&((const struct class *)a)->key, &((const struct class *)b)->key);
}

static feedfs_status sort(struct sorter *sorter, struct classes *classes)
{
    TRY(pass_over_records(sorter, false));
    size_t count = sorter->tallies.count;
    struct class *all = arena_zeroed(sorter->work->memory, count, sizeof *all);
    if (!all)
        return error_nomem(sorter->work->err);
    for (size_t i = 0; i < count; i++) {
        const struct tally *tally = sorter->tallies.entries[i].value;
        all[i] = (struct class){.count = tally->next, .key = tally->key};
    }
    qsort(all, count, sizeof *all, compare_keys);
    for (size_t i = 0; i < count; i++)
        find_tally(sorter, all[i].key)->next = all[i].first = i ? all[i - 1].first + all[i - 1].count : 0;
    *classes = (struct classes){all, count, sorter->members};
    return pass_over_records(sorter, true);
}

feedfs_status classes_prepare(struct preparation *work, class_key_function *key_of, const void *context,
                              int line)
{
    const struct dataset *dataset = work->dataset;
    uint64_t items = work->groundwork->items;
    if (items > MAX_SORTED_ROWS)
        return spec_fail(dataset->spec, line, work->err,
                         "view \"%s\" has %" PRIu64 " rows to sort, and the limit is %" PRIu64
                         "; mix views of fewer files",
                         dataset->spec->name, items, MAX_SORTED_ROWS);
    struct classes *classes = arena_zeroed(work->memory, 1, sizeof *classes);
    struct sorter sorter = {work, key_of, context,
                            .recent = arena_zeroed(work->scratch, RECENT_KEYS, sizeof(struct tally *)),
                            .members = arena_alloc(work->memory, items * sizeof *sorter.members)};
    if (!classes || !sorter.recent || !sorter.members)
        return error_nomem(work->err);
    work->groundwork->classes = classes;
    feedfs_status status = sort(&sorter, classes);
    if (status == FEEDFS_OK && sorter.has_reported)
        reporter_progress(work->reporter, "sorting records", 2 * dataset->kept, 2 * dataset->kept);
    meter_give(work->meter, sorter.tallies.count * TALLY_BYTES);
    string_map_free(&sorter.tallies);
    return status;
}

void class_members(const struct classes *classes, const struct class *class, const uint64_t *key,
                   uint64_t first, size_t count, uint64_t *items)
{
    for (size_t i = 0; i < count; i++)
        items[i] = first + i;
    if (key && class->count > 1) {
        struct permutation permutation;
        permutation_init(&permutation, class->count, *key);
        permutation_apply(&permutation, items, count);
    }
    for (size_t i = 0; i < count; i++)
        items[i] = classes->members[class->first + items[i]];
}

struct kept_record class_example(const struct dataset *dataset, const struct class *class)
{
    uint64_t item = dataset->groundwork->classes->members[class->first];
    return dataset_kept_record(dataset, order_item(dataset, item).kept);
}
