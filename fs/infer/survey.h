/* What a run of records holds, feature by feature. */
#ifndef FEEDFS_FS_INFER_SURVEY_H
#define FEEDFS_FS_INFER_SURVEY_H

#include "codec/base/string_map.h"
#include "codec/base/text.h"
#include "codec/record/example.h"
#include "fs/infer/contents.h"

/* Up to one in this many may be at fault and still count as damage, not as the way the data is. */
#define DAMAGE_RARITY 20

#define KIND_COUNT (FEATURE_INT64 + 1)

/* An item is a record's feature, or one step of its feature list. */
struct feature_profile {
    uint64_t records; /* that have the key */
    uint64_t kindless;
    uint64_t empty[KIND_COUNT];
    struct size_span lengths[KIND_COUNT]; /* of the items that have values */
    struct size_span integers; /* each with its top bit flipped, which keeps the order; only low and high */
    struct string_contents strings;
    uint64_t last_record; /* the latest that had the key, from 1 */
};

/* Starts as {0}. */
struct source_profile {
    struct string_map columns[2]; /* by feature_key's `in_lists` */
    uint64_t records;             /* that were tallied */
    uint64_t damaged;             /* the others */
    uint64_t intact;              /* with the right checksum */
    uint64_t foreign;             /* of those, not strictly an Example or SequenceExample */
};

/* One thread's state. Starts as {0}. */
struct surveyor {
    bool integer_ranges; /* worth their cost only where metadata names a narrower type */
    struct text entries;
    struct arena scratch;
};

void surveyor_free(struct surveyor *surveyor);

/* The record must be followed by READ_SLACK readable bytes. One that does not parse is counted, not an
 * error. */
feedfs_status survey_add(struct source_profile *survey, struct surveyor *surveyor, struct slice record,
                         feedfs_error *err);

feedfs_status survey_merge(struct source_profile *survey, const struct source_profile *other,
                           feedfs_error *err);

/* Leaves it {0}. */
void survey_free(struct source_profile *survey);

/* Whether any feature has a kind. */
bool survey_has_values(const struct source_profile *survey);

/* Whether a feature is mostly of one kind here and of another there. */
bool surveys_conflict(const struct source_profile *a, const struct source_profile *b);

/* Whether they look like parts of one data set. */
bool surveys_resemble(const struct source_profile *a, const struct source_profile *b);

/* That of most items with values, or else of most empty ones, or else FEATURE_ABSENT. Accepts NULL. */
enum feature_kind column_kind(const struct feature_profile *column);

/* Items with values, and empty lists, of any kind. An empty list is a missing value whatever its kind. */
uint64_t column_filled(const struct feature_profile *column);
uint64_t column_empty(const struct feature_profile *column);

#endif
