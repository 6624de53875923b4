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

enum truncate { TRUNCATE_NONE, TRUNCATE_RIGHT, TRUNCATE_LEFT };

/* One number for all variable axes, or one for each. */
struct pad_sizes {
    int64_t of[MAX_RAGGED];
    int count; /* 0 unless it is a list */
};

static inline int64_t pad_size(const struct pad_sizes *sizes, int level)
{
    return sizes->of[sizes->count ? level : 0];
}

struct spec_pad {
    bool given, on_left, fill_rows;
    enum truncate truncate;
    struct pad_sizes to;       /* 0 is longest */
    struct pad_sizes max;      /* of the longest; 0 is any */
    struct pad_sizes multiple; /* 1 by default */
    struct spec_number value;
    int line;
};

/* The most items that a padded row holds along that one of its variable axes. */
static inline uint64_t spec_pad_limit(const struct spec_pad *pad, int level)
{
    int64_t limit = pad_size(&pad->to, level) ?: pad_size(&pad->max, level);
    return limit ? (uint64_t)limit : INT32_MAX;
}

/* Whether some axis is padded to a batch's longest. */
static inline bool spec_pad_varies(const struct spec_pad *pad)
{
    bool varies = pad->to.of[0] == 0;
    for (int level = 1; level < pad->to.count; level++)
        varies |= pad->to.of[level] == 0;
    return varies;
}

/* How many variable axes its lists are for, or 0 if it has none. */
static inline int spec_pad_axes(const struct spec_pad *pad)
{
    return pad->to.count ?: pad->max.count ?: pad->multiple.count;
}

/* A key's mention of one of the view's tensors. */
struct spec_link {
    struct slice name; /* `data` is NULL if the key is not given */
    size_t index;      /* among the view's tensors */
};

/* A part of `concat`: a tensor, as many `fill` as that has items, or `values`. */
struct spec_part {
    struct spec_link tensor;
    struct spec_numbers fill, values; /* `count` is 0 if not given */
};

/* A tensor with `from_tensor` has the source of the one that it names, and that one's steps before its own.
 */
struct spec_tensor {
    const char *name; /* valid UTF-8 */
    int line;
    bool hidden;                   /* output: false */
    struct slice from_tensor;      /* `data` is NULL if not given */
    size_t inherited_steps;        /* from that tensor */
    const struct spec_part *parts; /* of `concat`: `from` is then empty */
    size_t part_count;
    bool from_record, from_bytes; /* "@record", "@bytes": likewise */
    bool stacked;                 /* `from` was a list, even of one */
    const struct slice *from;     /* each is followed by a NUL, but may hold one too */
    size_t from_count;
    bool feature_list, optional, present;
    struct spec_shape shape;
    bool is_reshaped;             /* the `shape` that was written has become its first step */
    struct spec_default fallback; /* `default` */
    const struct step *steps;     /* never NULL, so that `steps + step_count` is defined */
    size_t step_count;
    struct slice draws_like;    /* the tensor whose random draws it takes; `data` is NULL for its own */
    uint64_t copies;            /* or 0 */
    const struct step *follows; /* as written, or NULL; once linked, it is also the last of `steps` */
    bool is_followed;
    feedfs_dtype dtype; /* or DTYPE_NOT_GIVEN */
    struct spec_pad pad;
    bool channels_first; /* layout: chw */
    bool is_blended;     /* by its view, or by a mixture of that */
};

enum last_batch { LAST_BATCH_KEEP, LAST_BATCH_DROP, LAST_BATCH_PAD };
#define LAST_BATCH_WORDS "keep", "drop", "pad"

struct spec_filter {
    struct spec_link tensor;
    uint64_t min_length, max_length; /* both included; by default any length */
    struct spec_default in, not_in;
    struct spec_numbers min, max; /* both included; `count` is 0 if not given */
    int line;
};

static inline bool spec_filter_is_by_value(const struct spec_filter *filter)
{
    return filter->in.given || filter->not_in.given || filter->min.count || filter->max.count;
}

struct spec_bucket {
    const struct spec_link *by;
    size_t by_count;     /* 0 is no bucketing */
    uint64_t window;     /* in batches; 0 under `max_values` */
    uint64_t max_values; /* or 0 */
    int line;
};

struct spec_length {
    struct spec_link tensor;
    uint64_t length;
};

struct spec_pack {
    bool given, whole;
    uint64_t length;                   /* 0 if each output tensor has its own */
    const struct spec_length *lengths; /* those, in the order of the tensors */
    size_t length_count;
    int line;
};

struct spec_balance {
    struct spec_link by;
    struct spec_number power;
    const struct slice *values; /* as written, with a weight for each */
    const double *weights;
    size_t count; /* 0 under `power` */
    int line;
};

struct spec_phase {
    const double *weights;
    size_t count;  /* it has weights for the first so many sources: those named so far */
    uint64_t rows; /* 0 if `mix` is no list */
};

struct spec_mix {
    const struct slice *names; /* in the order of first mention */
    const struct spec_view *const *sources;
    size_t count; /* 0 is no mixture */
    const struct spec_phase *phases;
    size_t phase_count;
    int line;
};

struct spec_blend {
    struct slice tensor; /* `data` is NULL without a blend */
    const struct slice *labels;
    size_t label_count;
    double mixup, cutmix; /* the alpha of each, or 0 */
    double chance, cutmix_share, smoothing;
    bool is_off; /* `blend: false` */
    int line;
};

/* How many tensors it mixes. Its `tensor` is part 0, and its labels follow. */
static inline size_t spec_blend_parts(const struct spec_blend *blend)
{
    return blend->tensor.data ? 1 + blend->label_count : 0;
}

static inline struct slice spec_blend_name(const struct spec_blend *blend, size_t part)
{
    return part ? blend->labels[part - 1] : blend->tensor;
}

struct spec_view {
    const char *name;   /* usable as a folder name: no '/' or '@', and none of the mount's own files */
    const char *origin; /* the spec's file name, for spec_blame */
    const struct node *dict_root; /* likewise; NULL unless the spec was a Python dict */
    int line;
    const char *const *files; /* patterns and addresses; with none, every shard */
    size_t file_count;
    bool prints_queries; /* of those addresses: only for text that nobody is shown */
    uint64_t batch_size, seed, epochs;
    uint64_t top_seed; /* the spec's. A mixture that has another gives that to its sources */
    bool shuffle;
    uint64_t shuffle_window; /* in records, for each lane; 0 is all of them */
    uint64_t shuffle_lanes;  /* 0, or 2 and more. A mixture has those of its sources */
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
        struct spec_link tensor;
        uint64_t stride;
        int line;
    } unroll;
    struct spec_pack pack;
    struct spec_balance balance;
    struct spec_mix mix;
    uint64_t rows; /* or 0 */
    uint64_t echo; /* 0 or 1 is none */
    struct spec_bucket bucket;
    struct spec_blend blend;

    const struct spec_tensor *tensors; /* in bytewise order of name. Only a mixture has none */
    size_t tensor_count;
};

/* The lanes of its `shuffle`. Without any, all rows are in one. */
static inline uint64_t spec_lane_count(const struct spec_view *view)
{
    return max_u64(view->shuffle_lanes, 1);
}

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
    const struct spec_cleanup *cleanups;
    struct arena memory;
};

/* Flags that override every view. */
struct spec_overrides {
    uint64_t batch_size; /* 0 leaves it */
    bool has_seed;
    uint64_t seed;
    bool without_vocabularies;     /* reads none, so that `feedfs vocab` can write one that the spec names */
    const struct fetcher *fetcher; /* for a spec, or a file that it names, at an address; may be NULL */
};

/* `origin` names the text in messages. Vocabulary files are read relative to `folder`, which may be a bare
 * address. */
feedfs_status spec_parse(struct spec **out, struct slice text, const char *origin, const char *folder,
                         const struct spec_overrides *overrides, feedfs_error *err);
feedfs_status spec_load(struct spec **out, const char *path, const struct spec_overrides *overrides,
                        feedfs_error *err);

/* Accepts NULL. */
void spec_free(struct spec *spec);

/* YAML with every default written out, which parses to the same spec from any folder. */
void spec_print(const struct spec *spec, struct text *out);

/* How it follows another tensor, by its own key or through `from_tensor`; or NULL. */
const struct follow *spec_tensor_follow(const struct spec_tensor *tensor);

/* NULL if the view has none so named. */
const struct spec_tensor *spec_find_tensor(const struct spec_view *view, const char *name);

#endif
