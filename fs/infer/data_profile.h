/* What a run of records holds, feature by feature. */
#ifndef FEEDFS_FS_INFER_DATA_PROFILE_H
#define FEEDFS_FS_INFER_DATA_PROFILE_H

#include "codec/base/string_map.h"
#include "codec/base/vector.h"
#include "codec/kernels/kernels.h"
#include "codec/record/example.h"
#include "fs/infer/sizings.h"
#include "fs/infer/string_contents.h"

/* A fault in at most one value of this many counts as damage. A commoner one is how the data was written. */
#define DAMAGE_RARITY 20

#define KIND_COUNT (FEATURE_INT64 + 1)

/* An item is a record's feature, or one step of its feature list. */
struct feature_profile {
    uint64_t records;  /* that have the key */
    uint64_t kindless; /* items */
    uint64_t empty[KIND_COUNT];
    struct size_stats lengths[KIND_COUNT]; /* of the items that have values */
    /* The sum of its lengths, each times a random number that the record has. Two features have equal marks
     * only if they have equal lengths in every record. */
    uint64_t length_mark;
    uint64_t beyond_fractions; /* items whose first floats are too large to be fractions of a picture */
    uint64_t blank_floats;     /* and those where none of them is above 0 */
    bool has_range;            /* the profiler has `integer_ranges`, and met an integer */
    int64_t lowest, highest;
    struct string_contents strings;
    /* Only while records are added: */
    uint64_t last_record; /* the latest that had the key, from 1 */
    struct size_name size_name;
};

/* Starts as {0}. */
struct data_profile {
    struct string_map features[2]; /* by feature_key's `in_lists` */
    struct string_map sizings;     /* struct sizing */
    uint64_t records;              /* that parsed */
    uint64_t largest_record;       /* of those, in bytes */
    uint64_t damaged;              /* the others */
    uint64_t intact;               /* with the right checksum */
    uint64_t foreign;              /* of those, not strictly an Example or SequenceExample */
};

/* One thread's state. The caller sets the first three fields, and zeroes the others. */
struct profiler {
    const struct kernels *kernels;
    bool integer_ranges; /* worth their cost only for a narrower type in metadata, or for classes */
    const struct content_sieve *sieve;       /* see string_contents_add */
    VECTOR(struct measured_feature) entries; /* of the current record */
    uint64_t record_weight;                  /* its factor in each `length_mark` */
    struct text sizing_key;
    struct arena scratch;
};

void profiler_free(struct profiler *profiler);

/* The record must be followed by READ_SLACK readable bytes. One that does not parse is counted, not an
 * error. */
feedfs_status data_profile_add(struct data_profile *profile, struct profiler *profiler, struct slice record,
                               feedfs_error *err);

/* `other` is of later records. More may be added afterwards. */
feedfs_status data_profile_merge(struct data_profile *profile, const struct data_profile *other,
                                 feedfs_error *err);

/* For a profile that was made with a `sieve`: whether its records would give the same without,
 * however they were cut into runs for merging. Only the `length_mark`s differ, and those compare alike. */
bool data_profile_ignores_cuts(const struct data_profile *profile);

/* Leaves it {0}. */
void data_profile_free(struct data_profile *profile);

/* NULL if no record has the key. */
static inline const struct feature_profile *data_profile_find(const struct data_profile *profile,
                                                              struct feature_key key)
{
    return string_map_find(&profile->features[key.in_lists], key.name);
}

/* Whether any feature has a kind. */
bool data_profile_has_values(const struct data_profile *profile);

/* Whether a feature is mostly of one kind here and of another there. */
bool data_profiles_conflict(const struct data_profile *a, const struct data_profile *b);

/* Whether they look like parts of one data set. */
bool data_profiles_resemble(const struct data_profile *a, const struct data_profile *b);

/* The kind of most items with values, or else of most empty ones, or else FEATURE_ABSENT. Accepts NULL. */
enum feature_kind feature_usual_kind(const struct feature_profile *feature);

/* Items with values, and empty lists, of any kind. An empty list is a missing value whatever its kind. */
uint64_t feature_filled_items(const struct feature_profile *feature);
uint64_t feature_empty_items(const struct feature_profile *feature);

#endif
