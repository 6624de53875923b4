#include "fs/infer/data_profile.h"

#include "codec/base/random.h"
#include "codec/record/wire.h"

#define FLOATS_TRIED 64
#define LARGEST_FRACTION 1.5f /* boxes often reach a little past their picture */

static void widen_range(struct feature_profile *feature, int64_t value)
{
    feature->lowest = !feature->has_range || value < feature->lowest ? value : feature->lowest;
    feature->highest = !feature->has_range || value > feature->highest ? value : feature->highest;
    feature->has_range = true;
}

static void tally_floats(struct feature_profile *feature, const uint8_t *floats, uint64_t count)
{
    bool is_beyond = false, is_positive = false;
    for (uint64_t i = 0; i < min_u64(count, FLOATS_TRIED); i++) {
        float value;
        memcpy(&value, floats + i * sizeof value, sizeof value);
        is_beyond |= value > LARGEST_FRACTION;
        is_positive |= value > 0;
    }
    feature->beyond_fractions += is_beyond;
    feature->blank_floats += count > 0 && !is_positive;
}

static void measure_item(struct measured_feature *entry, uint64_t length)
{
    entry->shortest = entry->items++ ? min_u64(entry->shortest, length) : length;
    entry->longest = max_u64(entry->longest, length);
}

/* False when out of memory. */
static bool tally_item(struct feature_profile *feature, struct profiler *profiler, struct feature item,
                       struct measured_feature *entry)
{
    uint64_t length = 0;
    if (item.kind == FEATURE_FLOAT) {
        length = item.size / sizeof(float);
        tally_floats(feature, item.data, length);
    } else if (item.kind == FEATURE_INT64) {
        length = profiler->kernels->count_varints(item.data, item.size);
        struct slice rest = {item.data, item.size};
        for (uint64_t value; profiler->integer_ranges && wire_varint(&rest, &value);)
            widen_range(feature, (int64_t)value);
    } else if (item.kind == FEATURE_BYTES) {
        for (struct slice string; item.size && feature_next_string(&item, &string, NULL) == FEEDFS_OK;
             length++) {
            if (!string_contents_add(&feature->strings, string, profiler->sieve))
                return false;
            measure_item(entry, string.size);
        }
    } else {
        feature->kindless++;
        return true;
    }
    feature->length_mark += length * profiler->record_weight;
    if (length && item.kind != FEATURE_BYTES && !entry->key.in_lists)
        measure_item(entry, length);
    if (length)
        size_stats_add(&feature->lengths[item.kind], length);
    else
        feature->empty[item.kind]++;
    return true;
}

static feedfs_status find_feature(struct data_profile *profile, struct feature_key key,
                                  struct feature_profile **feature, feedfs_error *err)
{
    *feature = string_map_add(&profile->features[key.in_lists], key.name, sizeof **feature);
    if (!*feature)
        return error_nomem(err);
    if (profile->features[0].count + profile->features[1].count > MAX_FEATURES)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the records have more than %d different features; write a spec that names those you need",
            MAX_FEATURES);
    return FEEDFS_OK;
}

static feedfs_status tally_entry(struct data_profile *profile, struct profiler *profiler,
                                 struct measured_feature *entry, feedfs_error *err)
{
    struct feature_profile *feature;
    TRY(find_feature(profile, entry->key, &feature, err));
    if (feature->last_record == profile->records)
        return FEEDFS_OK;
    feature->last_record = profile->records;
    if (feature->records++ == 0 && !entry->key.in_lists)
        feature->size_name = size_name_of(entry->key.name);
    entry->size_name = feature->size_name;
    if (!entry->key.in_lists && !tally_item(feature, profiler, entry->item, entry))
        return error_nomem(err);
    while (entry->key.in_lists && entry->item.size) {
        struct feature step;
        feedfs_status status = feature_next_step(&entry->item, &step, &profiler->scratch, err);
        if (status != FEEDFS_OK)
            return status == FEEDFS_ERR_DATA ? FEEDFS_OK : status;
        if (!tally_item(feature, profiler, step, entry))
            return error_nomem(err);
    }
    return FEEDFS_OK;
}

static feedfs_status keep_entry(void *context, struct feature_key key, struct feature item)
{
    struct profiler *profiler = context;
    return vector_push(&profiler->entries, (struct measured_feature){.key = key, .item = item})
               ? FEEDFS_OK
               : FEEDFS_ERR_NOMEM;
}

/* Lists the record's entries. FEEDFS_ERR_DATA, without a message, if it does not parse or is another message.
 */
static feedfs_status gather_entries(struct profiler *profiler, struct slice record, bool strict,
                                    feedfs_error *err)
{
    profiler->entries.count = 0;
    arena_reset(&profiler->scratch);
    feedfs_status status = example_walk(record, strict, keep_entry, profiler, &profiler->scratch, NULL);
    if (status != FEEDFS_OK)
        return status == FEEDFS_ERR_NOMEM ? error_nomem(err) : FEEDFS_ERR_DATA;
    /* A message that wraps Examples parses by accident: it has no values, and its keys are encoded features.
     */
    bool has_encoded_key = false;
    for (size_t i = 0; i < profiler->entries.count; i++) {
        if (!feature_is_blank(profiler->entries.items[i].item))
            return FEEDFS_OK;
        has_encoded_key |= feature_key_is_encoded(profiler->entries.items[i].key);
    }
    return strict && !has_encoded_key ? FEEDFS_OK : FEEDFS_ERR_DATA;
}

feedfs_status data_profile_add(struct data_profile *profile, struct profiler *profiler, struct slice record,
                               feedfs_error *err)
{
    profile->intact++;
    feedfs_status status = gather_entries(profiler, record, true, err);
    if (status == FEEDFS_ERR_DATA) {
        profile->foreign++;
        /* Batches are read leniently, so the spec has to fit such a record too. */
        status = gather_entries(profiler, record, false, err);
    }
    if (status != FEEDFS_OK) {
        profile->damaged++;
        return status == FEEDFS_ERR_DATA ? FEEDFS_OK : status;
    }
    profile->records++;
    profile->largest_record = max_u64(profile->largest_record, record.size);
    profiler->record_weight = random_derive(profile->records, record.size) | 1;
    /* Backwards, since the last entry of a key wins. */
    for (size_t i = profiler->entries.count; i-- > 0;)
        TRY(tally_entry(profile, profiler, &profiler->entries.items[i], err));
    if (!sizings_add(&profile->sizings, profiler->entries.items, profiler->entries.count,
                     &profiler->sizing_key))
        return error_nomem(err);
    return FEEDFS_OK;
}

static void merge_feature(struct feature_profile *feature, const struct feature_profile *other)
{
    if (feature->records == 0)
        feature->size_name = other->size_name;
    feature->records += other->records;
    feature->kindless += other->kindless;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        feature->empty[kind] += other->empty[kind];
        size_stats_merge(&feature->lengths[kind], other->lengths[kind]);
    }
    feature->length_mark += other->length_mark;
    feature->beyond_fractions += other->beyond_fractions;
    feature->blank_floats += other->blank_floats;
    if (other->has_range) {
        widen_range(feature, other->lowest);
        widen_range(feature, other->highest);
    }
    if (other->strings.sizes.count > 0)
        string_contents_merge(&feature->strings, &other->strings);
}

feedfs_status data_profile_merge(struct data_profile *profile, const struct data_profile *other,
                                 feedfs_error *err)
{
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (size_t i = 0; i < other->features[in_lists].count; i++) {
            const struct string_entry *entry = &other->features[in_lists].entries[i];
            struct feature_profile *feature;
            TRY(find_feature(profile, (struct feature_key){entry->key, in_lists}, &feature, err));
            merge_feature(feature, entry->value);
        }
    }
    profile->records += other->records;
    profile->largest_record = max_u64(profile->largest_record, other->largest_record);
    profile->damaged += other->damaged;
    profile->intact += other->intact;
    profile->foreign += other->foreign;
    return sizings_merge(&profile->sizings, &other->sizings) ? FEEDFS_OK : error_nomem(err);
}

bool data_profile_ignores_cuts(const struct data_profile *profile)
{
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (size_t i = 0; i < profile->features[in_lists].count; i++) {
            const struct feature_profile *feature = profile->features[in_lists].entries[i].value;
            if (!string_contents_ignore_cuts(&feature->strings))
                return false;
        }
    }
    return profile->sizings.count < MOST_SIZINGS;
}

void profiler_free(struct profiler *profiler)
{
    vector_free(&profiler->entries);
    text_free(&profiler->sizing_key);
    arena_free(&profiler->scratch);
}

void data_profile_free(struct data_profile *profile)
{
    string_map_free(&profile->features[0]);
    string_map_free(&profile->features[1]);
    string_map_free(&profile->sizings);
    *profile = (struct data_profile){0};
}

uint64_t feature_filled_items(const struct feature_profile *feature)
{
    return feature->lengths[FEATURE_BYTES].count + feature->lengths[FEATURE_FLOAT].count +
           feature->lengths[FEATURE_INT64].count;
}

uint64_t feature_empty_items(const struct feature_profile *feature)
{
    return feature->empty[FEATURE_BYTES] + feature->empty[FEATURE_FLOAT] + feature->empty[FEATURE_INT64];
}

enum feature_kind feature_usual_kind(const struct feature_profile *feature)
{
    enum feature_kind best = FEATURE_ABSENT;
    for (enum feature_kind kind = FEATURE_BYTES; feature && kind < KIND_COUNT; kind++) {
        if (feature_filled_items(feature) ? feature->lengths[kind].count > feature->lengths[best].count
                                          : feature->empty[kind] > feature->empty[best])
            best = kind;
    }
    return best;
}

/* Counts one profile's features that have a kind, by how they compare with those of another profile. */
struct overlap {
    size_t all, shared, conflicting;
    size_t regular; /* in every record */
    bool has_lists;
};

static struct overlap overlap_of(const struct data_profile *profile, const struct data_profile *other)
{
    struct overlap overlap = {0};
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (size_t i = 0; i < profile->features[in_lists].count; i++) {
            const struct string_entry *entry = &profile->features[in_lists].entries[i];
            const struct feature_profile *feature = entry->value;
            enum feature_kind kind = feature_usual_kind(feature);
            if (kind == FEATURE_ABSENT)
                continue;
            const struct feature_profile *namesake = string_map_find(&other->features[in_lists], entry->key);
            bool conflicts = namesake && feature_filled_items(feature) && feature_filled_items(namesake) &&
                             feature_usual_kind(namesake) != kind;
            overlap.all++;
            overlap.shared += namesake && !conflicts;
            overlap.conflicting += conflicts;
            overlap.regular += feature->records == profile->records;
            overlap.has_lists |= in_lists;
        }
    }
    return overlap;
}

bool data_profile_has_values(const struct data_profile *profile)
{
    return overlap_of(profile, profile).all > 0;
}

bool data_profiles_conflict(const struct data_profile *a, const struct data_profile *b)
{
    return overlap_of(a, b).conflicting > 0;
}

bool data_profiles_resemble(const struct data_profile *a, const struct data_profile *b)
{
    struct overlap left = overlap_of(a, b), right = overlap_of(b, a);
    if (left.conflicting > 0)
        return false;
    /* If no feature is in every record, parts of one data set may share few names. */
    if (left.regular == 0 || right.regular == 0)
        return true;
    return left.has_lists == right.has_lists && 2 * left.shared > min_u64(left.all, right.all);
}
