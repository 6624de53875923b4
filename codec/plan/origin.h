/* Where a tensor's first value comes from, before any step. */
#ifndef FEEDFS_CODEC_PLAN_ORIGIN_H
#define FEEDFS_CODEC_PLAN_ORIGIN_H

#include "codec/plan/wanted.h"
#include "codec/steps/program.h"

enum origin_source {
    ORIGIN_FEATURES,
    ORIGIN_SCALARS,  /* the same, where each feature is one number of the tensor's own kind */
    ORIGIN_PRESENCE, /* whether each feature has values */
    ORIGIN_RECORD,   /* the record's number */
    ORIGIN_BYTES,    /* the record as one string */
    ORIGIN_COMBINATIONS,
    ORIGIN_CONCAT, /* origin_read cannot read it; see concat.h */
};

/* One of the features in `from`. */
struct column {
    uint32_t key; /* among the wanted ones */
    enum feature_kind kind;
    const void *fallback; /* the default as items of the tensor's kind, or NULL */
    size_t fallback_count;
    struct slice name;
};

struct origin {
    enum origin_source source;
    enum feature_kind kind; /* of the items; an int64 column is converted to it */
    const struct column *columns;
    size_t column_count;
    bool listed;   /* the features are feature lists */
    bool variable; /* their shape's first axis is -1 */
    uint64_t cell; /* values of one feature in a record or step; if `variable`, for each place on that axis */
    struct type type;

    struct size_features sizes;
    const size_t *size_keys;          /* of those, among the wanted features */
    const struct plan_leader *leader; /* if set, the last of `sizes` is no feature, but its pictures' size */

    size_t bytes_key;            /* for ORIGIN_BYTES */
    const struct origin *inputs; /* for ORIGIN_COMBINATIONS: each column by itself */
    const struct concat *concat;
};

/* What the first records hold: `count` rows as wanted_find fills them. */
struct first_features {
    const struct wanted_features *wanted;
    struct first_records first_records;
    const struct feature *found;
    size_t count;
};

static inline const struct feature *first_features_row(const struct first_features *features, size_t row)
{
    return features->found + row * (features->wanted->count + 1);
}

/* The kind that most first records show, so that one damaged record does not make the others bad; or
 * FEATURE_NO_KIND. A spec error if the key is `required`, and there are records but none has it. */
feedfs_status first_features_kind(const struct first_features *features, size_t key, bool required,
                                  enum feature_kind *kind, feedfs_error *err);

feedfs_status origin_compile(struct origin *origin, const struct spec_tensor *tensor,
                             const struct first_features *features, struct arena *memory, feedfs_error *err);

feedfs_status origin_read(const struct origin *origin, const struct feature *found, uint64_t record,
                          struct value *value, struct run *run);

/* The two above for a step that takes combinations. The value has a last axis with a place for each feature,
 * and holds a string as its fingerprint. */
feedfs_status combinations_compile(struct origin *origin, const struct spec_tensor *tensor,
                                   const struct first_features *features, struct arena *memory,
                                   feedfs_error *err);
feedfs_status combinations_read(const struct origin *origin, const struct feature *found, struct value *value,
                                struct run *run);

static inline size_t origin_item_size(const struct origin *origin)
{
    size_t number_size = origin->kind == FEATURE_FLOAT ? sizeof(float) : sizeof(int64_t);
    return origin->kind == FEATURE_BYTES ? sizeof(struct slice) : number_size;
}

#endif
