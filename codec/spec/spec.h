/* The spec as parsed: checked for form, with defaults and inheritance applied. Whether it fits the data is
 * for plan_compile to say. Everything is immutable and lives until spec_free. */
#ifndef FEEDFS_CODEC_SPEC_H
#define FEEDFS_CODEC_SPEC_H

#include "codec/steps/step.h"

/* Nested lists are flattened. A quoted scalar, !!binary, or a plain one that is no number, is a string;
 * true and false are the numbers 1 and 0. */
struct spec_default {
    bool given, is_list;
    size_t count;
    const struct spec_number *numbers; /* NULL unless all are numbers */
    const struct slice *strings;       /* always set; for a number, its text as written */
};

struct spec_pad {
    bool given, truncate;
    int64_t to;       /* 0 is longest */
    int64_t multiple; /* 1 by default */
    struct spec_number value;
};

struct spec_tensor {
    const char *name; /* valid UTF-8 */
    int line;
    bool from_record;         /* "@record": `from` is then empty */
    bool stacked;             /* `from` was a list, even of one */
    const struct slice *from; /* each is followed by a NUL, but may hold one too */
    size_t from_count;
    bool feature_list, optional, present;
    struct spec_shape shape;
    struct spec_default fallback; /* `default` */
    const struct step *steps;
    size_t step_count;
    struct slice draws_like; /* the tensor whose random draws it takes; `data` is NULL for its own */
    feedfs_dtype dtype;      /* or DTYPE_NOT_GIVEN */
    struct spec_pad pad;
    bool channels_first; /* layout: chw */
};

enum last_batch { LAST_BATCH_KEEP, LAST_BATCH_DROP, LAST_BATCH_PAD };
#define LAST_BATCH_WORDS "keep", "drop", "pad"

struct spec_filter {
    size_t tensor;                   /* an index into the view's tensors */
    uint64_t min_length, max_length; /* both included; by default any length */
    int line;
};

struct spec_view {
    const char *name;   /* usable as a folder name: no '/' or '@', and none of the mount's own files */
    const char *origin; /* the spec's file name, for spec_blame */
    const struct node *dict_root; /* likewise; NULL unless the spec was a Python dict */
    int line;
    const char *const *files; /* patterns; with none, every shard */
    size_t file_count;
    uint64_t batch_size, seed, epochs;
    bool shuffle;
    uint64_t shuffle_window; /* in records; 0 is all of them */
    enum last_batch last_batch;
    bool skip_errors;
    double max_skipped;
    struct {
        bool given;
        double range[2];
        struct slice by; /* `data` is NULL for the record's bytes */
        int line;
    } split;
    const struct spec_filter *filters;
    size_t filter_count;
    struct {
        uint64_t window; /* in batches; 0 is no bucketing */
        size_t tensor;
        int line;
    } bucket;
    struct {
        uint64_t length; /* 0 is no packing; never given with `bucket` */
        int line;
    } pack;
    const struct spec_tensor *tensors; /* at least one, in bytewise order of name */
    size_t tensor_count;
};

/* Puts the place of one of the view's `line`s in front of the message. */
static inline void spec_blame(const struct spec_view *view, int line, feedfs_error *err)
{
    place_blame(view->origin, view->dict_root, line, err);
}

#define spec_fail(view, line, err, ...)                                                                      \
    (error_format(err, FEEDFS_ERR_SPEC, 0, __VA_ARGS__), spec_blame(view, line, err), FEEDFS_ERR_SPEC)

struct spec {
    const struct spec_view *views; /* in the order written */
    size_t view_count;
    struct spec_warnings warnings;
    struct arena memory;
};

/* Flags that override every view. */
struct spec_overrides {
    uint64_t batch_size; /* 0 leaves it */
    bool has_seed;
    uint64_t seed;
    bool without_vocabularies; /* reads none, so that `feedfs vocab` can write one that the spec names */
};

/* `origin` names the text in messages. Vocabulary files are read relative to `folder`. */
feedfs_status spec_parse(struct spec **out, struct slice text, const char *origin, const char *folder,
                         const struct spec_overrides *overrides, feedfs_error *err);
feedfs_status spec_load(struct spec **out, const char *path, const struct spec_overrides *overrides,
                        feedfs_error *err);

/* Accepts NULL. */
void spec_free(struct spec *spec);

/* YAML with every default written out, which parses to the same spec from any folder. */
void spec_print(const struct spec *spec, struct text *out);

/* NULL if the view has none so named. */
const struct spec_tensor *spec_find_tensor(const struct spec_view *view, const char *name);

#endif
