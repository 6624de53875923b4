#include "fs/infer/survey.h"

#include "codec/record/wire.h"

struct entry {
    struct feature_key key;
    struct feature feature;
};

void surveyor_free(struct surveyor *surveyor)
{
    text_free(&surveyor->entries);
    arena_free(&surveyor->scratch);
}

static uint64_t count_varints(struct feature feature)
{
    uint64_t count = 0;
    size_t at = 0;
    for (; at + 8 <= feature.size; at += 8)
        count += (~load_u64(feature.data + at) >> 7 & UINT64_C(0x0101010101010101)) *
                     UINT64_C(0x0101010101010101) >>
                 56;
    for (; at < feature.size; at++)
        count += feature.data[at] < 0x80;
    return count;
}

static void widen_integers(struct size_span *integers, struct feature feature)
{
    struct size_span seen = {.low = UINT64_MAX, .divisor = 1};
    struct slice rest = {feature.data, feature.size};
    for (uint64_t value; wire_varint(&rest, &value); seen.count++) {
        seen.low = min_u64(seen.low, value ^ UINT64_C(1) << 63);
        seen.high = max_u64(seen.high, value ^ UINT64_C(1) << 63);
    }
    span_merge(integers, seen);
}

static void tally_item(struct feature_profile *column, struct surveyor *surveyor, struct feature feature)
{
    uint64_t length = 0;
    if (feature.kind == FEATURE_FLOAT) {
        length = feature.size / sizeof(float);
    } else if (feature.kind == FEATURE_INT64) {
        length = count_varints(feature);
        if (surveyor->integer_ranges)
            widen_integers(&column->integers, feature);
    } else if (feature.kind == FEATURE_BYTES) {
        for (struct slice string; feature.size && feature_next_string(&feature, &string, NULL) == FEEDFS_OK;
             length++)
            contents_add(&column->strings, string);
    } else {
        column->kindless++;
        return;
    }
    if (length)
        span_add(&column->lengths[feature.kind], length);
    else
        column->empty[feature.kind]++;
}

static feedfs_status find_column(struct source_profile *survey, struct feature_key key,
                                 struct feature_profile **column, feedfs_error *err)
{
    *column = string_map_add(&survey->columns[key.in_lists], key.name, sizeof **column);
    if (!*column)
        return error_nomem(err);
    if (survey->columns[0].count + survey->columns[1].count > MAX_FEATURES)
        return error_set(
            err, FEEDFS_ERR_DATA,
            "the records have more than %d different features; write a spec that names those you need",
            MAX_FEATURES);
    return FEEDFS_OK;
}

static feedfs_status tally_entry(struct source_profile *survey, struct surveyor *surveyor, struct entry entry,
                                 feedfs_error *err)
{
    struct feature_profile *column;
    TRY(find_column(survey, entry.key, &column, err));
    if (column->last_record == survey->records)
        return FEEDFS_OK;
    column->last_record = survey->records;
    column->records++;
    if (!entry.key.in_lists)
        tally_item(column, surveyor, entry.feature);
    while (entry.key.in_lists && entry.feature.size) {
        struct feature step;
        feedfs_status status = feature_next_step(&entry.feature, &step, &surveyor->scratch, err);
        if (status != FEEDFS_OK)
            return status == FEEDFS_ERR_DATA ? FEEDFS_OK : status;
        tally_item(column, surveyor, step);
    }
    return FEEDFS_OK;
}

static feedfs_status keep_entry(void *context, struct feature_key key, struct feature feature)
{
    text_append(context, &(struct entry){key, feature}, sizeof(struct entry));
    return FEEDFS_OK;
}

/* A message that wraps Examples parses as one whose keys are their encoded features, and which has no values.
 */
static bool is_accident(const struct entry *entries, size_t count, bool strict)
{
    bool encoded_key = false;
    for (size_t i = 0; i < count; i++) {
        if (!feature_is_blank(entries[i].feature))
            return false;
        encoded_key |= feature_key_is_encoded(entries[i].key);
    }
    return encoded_key || !strict;
}

static feedfs_status gather_entries(struct surveyor *surveyor, struct slice record, bool strict,
                                    feedfs_error *err)
{
    struct text *entries = &surveyor->entries;
    entries->size = 0;
    arena_reset(&surveyor->scratch);
    feedfs_status status = example_walk(record, strict, keep_entry, entries, &surveyor->scratch, NULL);
    if (status == FEEDFS_ERR_NOMEM || entries->failed)
        return error_nomem(err);
    if (status != FEEDFS_OK ||
        is_accident((const void *)entries->data, entries->size / sizeof(struct entry), strict))
        return FEEDFS_ERR_DATA;
    return FEEDFS_OK;
}

feedfs_status survey_add(struct source_profile *survey, struct surveyor *surveyor, struct slice record,
                         feedfs_error *err)
{
    survey->intact++;
    feedfs_status status = gather_entries(surveyor, record, true, err);
    if (status == FEEDFS_ERR_DATA) {
        survey->foreign++;
        /* Batches are read leniently, so the spec has to fit such a record too. */
        status = gather_entries(surveyor, record, false, err);
    }
    if (status != FEEDFS_OK) {
        survey->damaged++;
        return status == FEEDFS_ERR_DATA ? FEEDFS_OK : status;
    }
    survey->records++;
    const struct entry *entries = (const void *)surveyor->entries.data;
    /* Backwards, since the last entry of a key wins. */
    for (size_t i = surveyor->entries.size / sizeof *entries; i-- > 0;)
        TRY(tally_entry(survey, surveyor, entries[i], err));
    return FEEDFS_OK;
}

static void column_merge(struct feature_profile *column, const struct feature_profile *other)
{
    column->records += other->records;
    column->kindless += other->kindless;
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        column->empty[kind] += other->empty[kind];
        span_merge(&column->lengths[kind], other->lengths[kind]);
    }
    span_merge(&column->integers, other->integers);
    contents_merge(&column->strings, &other->strings);
}

feedfs_status survey_merge(struct source_profile *survey, const struct source_profile *other,
                           feedfs_error *err)
{
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (size_t i = 0; i < other->columns[in_lists].count; i++) {
            const struct string_entry *entry = &other->columns[in_lists].entries[i];
            struct feature_profile *column;
            TRY(find_column(survey, (struct feature_key){entry->key, in_lists}, &column, err));
            column_merge(column, entry->value);
        }
    }
    survey->records += other->records;
    survey->damaged += other->damaged;
    survey->intact += other->intact;
    survey->foreign += other->foreign;
    return FEEDFS_OK;
}

void survey_free(struct source_profile *survey)
{
    string_map_free(&survey->columns[0]);
    string_map_free(&survey->columns[1]);
    *survey = (struct source_profile){0};
}

uint64_t column_filled(const struct feature_profile *column)
{
    return column->lengths[FEATURE_BYTES].count + column->lengths[FEATURE_FLOAT].count +
           column->lengths[FEATURE_INT64].count;
}

uint64_t column_empty(const struct feature_profile *column)
{
    return column->empty[FEATURE_BYTES] + column->empty[FEATURE_FLOAT] + column->empty[FEATURE_INT64];
}

enum feature_kind column_kind(const struct feature_profile *column)
{
    enum feature_kind best = FEATURE_ABSENT;
    for (enum feature_kind kind = FEATURE_BYTES; column && kind < KIND_COUNT; kind++) {
        if (column_filled(column) ? column->lengths[kind].count > column->lengths[best].count
                                  : column->empty[kind] > column->empty[best])
            best = kind;
    }
    return best;
}

/* Of one survey's features that have a kind, against another's. */
struct overlap {
    size_t all, shared, conflicting;
    size_t regular; /* in every record */
    bool has_lists;
};

static struct overlap overlap_of(const struct source_profile *survey, const struct source_profile *other)
{
    struct overlap overlap = {0};
    for (int in_lists = 0; in_lists < 2; in_lists++) {
        for (size_t i = 0; i < survey->columns[in_lists].count; i++) {
            const struct string_entry *entry = &survey->columns[in_lists].entries[i];
            const struct feature_profile *column = entry->value;
            enum feature_kind kind = column_kind(column);
            if (kind == FEATURE_ABSENT)
                continue;
            const struct feature_profile *namesake = string_map_find(&other->columns[in_lists], entry->key);
            bool conflicts =
                namesake && column_filled(column) && column_filled(namesake) && column_kind(namesake) != kind;
            overlap.all++;
            overlap.shared += namesake && !conflicts;
            overlap.conflicting += conflicts;
            overlap.regular += column->records == survey->records;
            overlap.has_lists |= in_lists;
        }
    }
    return overlap;
}

bool survey_has_values(const struct source_profile *survey)
{
    return overlap_of(survey, survey).all > 0;
}

bool surveys_conflict(const struct source_profile *a, const struct source_profile *b)
{
    return overlap_of(a, b).conflicting > 0;
}

bool surveys_resemble(const struct source_profile *a, const struct source_profile *b)
{
    struct overlap left = overlap_of(a, b), right = overlap_of(b, a);
    if (left.conflicting > 0)
        return false;
    /* Where every feature is rare, their names say nothing. */
    if (left.regular == 0 || right.regular == 0)
        return true;
    return left.has_lists == right.has_lists && 2 * left.shared > min_u64(left.all, right.all);
}
