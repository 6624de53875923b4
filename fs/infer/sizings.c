#include "fs/infer/sizings.h"

#include "codec/record/wire.h"

/* Past this a record is not tallied, so that none of its sizings holds for every record. */
#define MOST_SIZE_FEATURES 32

/* A sizing's key is `in_lists`, the rank and `is_list` in a byte each, and then names that end in NUL. */
#define KEY_HEAD 3

struct size_feature {
    const struct measured_feature *feature;
    enum size_role role;
    int count;
    uint64_t values[MAX_RANK];
};

struct sized_record {
    struct string_map *sizings;
    struct text *key;
    const struct measured_feature *features;
    size_t count;
    struct size_feature sizes[MOST_SIZE_FEATURES];
    size_t size_count;
    bool failed;
};

int read_sizes(struct feature feature, uint64_t sizes[MAX_RANK])
{
    int count = 0;
    for (struct slice rest = {feature.data, feature.size}; feature.kind == FEATURE_INT64 && rest.size;
         count++) {
        if (count == MAX_RANK || !wire_varint(&rest, &sizes[count]) || sizes[count] > INT32_MAX)
            return 0;
    }
    return count;
}

/* *sizing is NULL if there are too many. False when out of memory. */
static bool find_sizing(struct string_map *sizings, struct slice key, struct sizing **sizing)
{
    *sizing = string_map_find(sizings, key);
    if (*sizing || sizings->count == MOST_SIZINGS)
        return true;
    if (!(*sizing = string_map_add(sizings, key, sizeof **sizing)))
        return false;
    const char *kept = (const char *)sizings->entries[sizings->count - 1].key.data, *name = kept + KEY_HEAD;
    **sizing = (struct sizing){.key = {slice_of(name), kept[0]}, .rank = kept[1], .is_list = kept[2]};
    for (int i = 0; (name += strlen(name) + 1) < kept + key.size; i++)
        (*sizing)->sizes[i] = name;
    return true;
}

struct sizing *sizings_restore(struct string_map *sizings, struct slice key)
{
    size_t names = 0;
    for (size_t i = KEY_HEAD; i < key.size; i++)
        names += key.data[i] == '\0';
    struct sizing *sizing;
    bool is_key = names >= 2 && names <= 1 + MOST_NAMED_SIZES && key.data[key.size - 1] == '\0' &&
                  key.data[1] <= MAX_RANK;
    return is_key && find_sizing(sizings, key, &sizing) ? sizing : NULL;
}

static bool add_name(struct text *key, struct slice name)
{
    text_append(key, name.data, name.size);
    text_append(key, "", 1);
    return name.size > 0 && !memchr(name.data, '\0', name.size) && utf8_valid(name);
}

static bool may_be_sized(const struct measured_feature *feature)
{
    bool is_numbers = feature->item.kind == FEATURE_INT64 || feature->item.kind == FEATURE_FLOAT;
    return feature->items > 0 && feature->shortest == feature->longest &&
           !(is_numbers && feature->longest < 2);
}

static void merge_sizing(struct sizing *sizing, const struct sizing *later)
{
    for (int axis = 0; axis < sizing->rank; axis++) {
        if (sizing->records == 0)
            sizing->leading[axis] = later->leading[axis];
        else if (sizing->leading[axis].count == sizing->records &&
                 sizing->leading[axis].size == later->leading[axis].size)
            sizing->leading[axis].count += later->leading[axis].count;
        size_stats_merge(&sizing->dims[axis], later->dims[axis]);
    }
    sizing->records += later->records;
    size_stats_merge(&sizing->per_cell, later->per_cell);
}

/* Tries every feature of the record against these size features. */
static void try_sizes(struct sized_record *record, const struct size_feature *const *sizes, int count)
{
    struct sizing one = {.records = 1};
    uint64_t cells = 1;
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < sizes[i]->count; j++, one.rank++) {
            cells = saturating_product(cells, sizes[i]->values[j]);
            size_stats_add(&one.dims[one.rank], sizes[i]->values[j]);
            one.leading[one.rank].size = sizes[i]->values[j];
            one.leading[one.rank].count = 1;
        }
    }
    for (size_t i = 0; i < record->count && !record->failed; i++) {
        const struct measured_feature *feature = &record->features[i];
        uint64_t length = feature->longest;
        bool is_the_list = count == 1 && feature == sizes[0]->feature;
        if (!is_the_list &&
            (!may_be_sized(feature) || (cells ? length < cells || length % cells != 0 : length > 0)))
            continue;
        text_clear(record->key);
        text_append(record->key, (uint8_t[]){feature->key.in_lists, one.rank, count == 1}, KEY_HEAD);
        bool has_names = add_name(record->key, feature->key.name);
        for (int j = 0; j < count; j++)
            has_names &= add_name(record->key, sizes[j]->feature->key.name);
        struct sizing *sizing = NULL;
        record->failed = record->key->failed ||
                         (has_names && !find_sizing(record->sizings, text_slice(record->key), &sizing));
        one.per_cell = (struct size_stats){0};
        if (cells > 0 && !is_the_list)
            size_stats_add(&one.per_cell, length / cells);
        if (sizing)
            merge_sizing(sizing, &one);
    }
}

/* Tries the `count` sizes chosen so far, and then those with each further size that could go with them. */
static void try_with_more(struct sized_record *record, const struct size_feature **chosen, int count)
{
    if (count > 1)
        try_sizes(record, chosen, count);
    uint64_t owner = chosen[0]->feature->size_name.owner;
    for (const struct size_feature *next = record->sizes; next < record->sizes + record->size_count; next++) {
        uint64_t next_owner = next->feature->size_name.owner;
        bool is_third = next->role == NAMED_DEPTH || next->role == NAMED_SLICES;
        bool fits = count == 1
                        ? next->role == NAMED_WIDTH && next_owner == owner
                        : (next->role == NAMED_CHANNELS && chosen[count - 1]->role != NAMED_CHANNELS) ||
                              (count == 2 && is_third);
        if (fits && next->count == 1 && (next_owner == owner || next_owner == 0 || owner == 0)) {
            chosen[count] = next;
            try_with_more(record, chosen, count + 1);
        }
    }
}

bool sizings_add(struct string_map *sizings, const struct measured_feature *features, size_t count,
                 struct text *key)
{
    struct sized_record record; /* not zeroed whole, since most records have no sizes */
    record.size_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (features[i].size_name.role == NAMED_NONE || features[i].item.kind != FEATURE_INT64)
            continue;
        if (record.size_count == MOST_SIZE_FEATURES)
            return true;
        struct size_feature *size = &record.sizes[record.size_count++];
        *size = (struct size_feature){.feature = &features[i], .role = features[i].size_name.role};
        size->count = read_sizes(features[i].item, size->values);
    }
    record.sizings = sizings;
    record.key = key;
    record.features = features;
    record.count = count;
    record.failed = false;
    for (const struct size_feature *size = record.sizes; size < record.sizes + record.size_count; size++) {
        const struct size_feature *chosen[MOST_NAMED_SIZES] = {size, size};
        if (size->feature->size_name.may_list && size->count > 1)
            try_sizes(&record, chosen, 1);
        else if (size->role == NAMED_SIDE && size->count == 1)
            try_sizes(&record, chosen, 2);
        else if (size->role == NAMED_HEIGHT && size->count == 1)
            try_with_more(&record, chosen, 1);
    }
    return !record.failed;
}

bool sizings_merge(struct string_map *sizings, const struct string_map *other)
{
    for (size_t i = 0; i < other->count; i++) {
        struct sizing *sizing;
        if (!find_sizing(sizings, other->entries[i].key, &sizing))
            return false;
        if (sizing)
            merge_sizing(sizing, other->entries[i].value);
    }
    return true;
}
