/* Finds features in an Example or SequenceExample, in place and by protobuf's rules: the last entry of a key
 * wins, repeated messages merge, and unknown fields are passed over. Every record given to these functions
 * must be followed by READ_SLACK readable bytes. */
#ifndef FEEDFS_CODEC_RECORD_EXAMPLE_H
#define FEEDFS_CODEC_RECORD_EXAMPLE_H

#include "codec/base/arena.h"
#include "codec/base/error.h"

enum feature_kind {
    FEATURE_ABSENT,
    FEATURE_BYTES, /* these three are the field numbers in Feature */
    FEATURE_FLOAT,
    FEATURE_INT64,
    FEATURE_NO_KIND,
    FEATURE_STEPS, /* a feature list */
};

/* Points into the record, or into scratch memory where the writer chose an unusual encoding. The bytes are
 * packed float32s, packed varints, or what feature_next_string and feature_next_step take apart. */
struct feature {
    const uint8_t *data;
    uint32_t size;
    enum feature_kind kind;
};

/* "bytes", "float" or "int64", for messages. */
const char *feature_kind_name(enum feature_kind kind);

#define feature_malformed(err) error_set(err, FEEDFS_ERR_DATA, "its protobuf encoding is broken")

/* Reads a Feature message, or with `is_list` a FeatureList. With `strict`, unknown fields are errors. With no
 * `scratch`, only the kind and the size come out. */
feedfs_status feature_parse(struct slice message, bool is_list, bool strict, struct feature *out,
                            struct arena *scratch, feedfs_error *err);

/* Each takes one item from the front, while `size` is not 0. */
feedfs_status feature_next_string(struct feature *strings, struct slice *string, feedfs_error *err);
feedfs_status feature_next_step(struct feature *steps, struct feature *step, struct arena *scratch,
                                feedfs_error *err);

struct feature_key {
    struct slice name;
    bool in_lists; /* among a SequenceExample's feature lists, not its context */
};

/* Immutable, so any number of threads may use one. */
struct feature_finder;

/* The keys must be distinct. The finder copies them and lives in `arena`. NULL when out of memory. */
const struct feature_finder *feature_finder_new(const struct feature_key *keys, size_t count,
                                                struct arena *arena);

/* Fills found[i] for key i. Other features are not validated. */
feedfs_status example_find(const struct feature_finder *finder, struct slice record, struct feature *found,
                           struct arena *scratch, feedfs_error *err);

/* Any status but FEEDFS_OK ends the walk with that status. */
typedef feedfs_status feature_visitor(void *context, struct feature_key key, struct feature feature);

/* Visits every entry in the order written, duplicates too. With `strict`, a field that Example and
 * SequenceExample do not define, or an entry without a key of valid UTF-8, is an error: that tells them from
 * other messages that parse by accident. */
feedfs_status example_walk(struct slice record, bool strict, feature_visitor *visit, void *context,
                           struct arena *scratch, feedfs_error *err);

/* Whether the record is a message of another type, even if example_find accepts it. Such a record has no
 * values, and either breaks the strict rules or has an encoded message as a key, as a list of Examples has.
 */
feedfs_status example_is_other_message(struct slice record, bool *is_other, struct arena *scratch,
                                       feedfs_error *err);

/* The two signs that example_is_other_message looks for in each entry. */
static inline bool feature_is_blank(struct feature feature)
{
    return feature.kind == FEATURE_NO_KIND || (feature.kind == FEATURE_STEPS && feature.size == 0);
}

static inline bool feature_key_is_encoded(struct feature_key key)
{
    return key.name.size > 0 && key.name.data[0] < ' ';
}

#endif
