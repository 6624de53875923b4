/* A view compiled against its data: what to do with each record, and what a batch holds. Immutable. */
#ifndef FEEDFS_CODEC_PLAN_PLAN_H
#define FEEDFS_CODEC_PLAN_PLAN_H

#include "codec/base/digest.h"
#include "codec/plan/batch_format.h"
#include "codec/plan/origin.h"

/* How a tensor's rows lie in a batch. */
enum tensor_storage {
    STORAGE_NONE,
    STORAGE_FIXED,
    STORAGE_PADDED,
    STORAGE_RAGGED,
    STORAGE_PACKED,
    STORAGE_PARCELS
};

struct plan_node;

struct plan_tensor {
    const struct spec_tensor *spec;
    const char *name;
    const struct plan_tensor *owner; /* the view's tensor that it was generated for, or NULL */
    bool hidden;                     /* it is not in the batch, and ends after its steps */
    bool is_used;                    /* by a batch, a `concat` or a key of the view */
    bool is_part;                    /* of a `concat` */
    bool has_marked_parts;           /* while the sample is laid out */

    struct origin origin;
    struct op *ops; /* never NULL, so that `ops + op_count` is defined */
    size_t op_count;
    size_t cached_ops; /* the sample cache holds the value after this many */
    size_t fixed_ops;  /* how many come before the first that varies between a record's rows */
    size_t frame_ops;  /* see frames.h: a frame is what this many make of a file; 0 if it has none */
    struct digest frame_recipe;
    size_t drawn_ops;     /* how many come before the first that draws on pictures */
    size_t copied_ops;    /* under `copies`, how many come before the first that draws for each */
    size_t shape_ops;     /* after this many, the value's lengths and learned shapes are settled */
    size_t whole_ops;     /* those after this many can work on a piece of the value */
    bool varies;          /* between the rows of one record, by its own ops or a part's */
    bool length_varies;   /* so that no table can hold its extents */
    struct type type;     /* of the result, which is numbers */
    const char *decoding; /* the format that it decodes, such as "JPEG", or NULL */
    const char *metadata; /* JSON for the batch header; NULL for `.present` */
    const char *warning;  /* of steps that are allowed but seldom meant, or NULL */
    int warning_line;
    bool is_string, learned_shape, deferred, has_jpegs, has_copies;
    bool frees_sizes;
    bool is_picture, holds_indices;   /* as in its program */
    bool casts_after_blend;           /* it ends in a cast that rounds, and rows are mixed before that */
    const struct plan_tensor *uncast; /* the same without that cast, or NULL */
    bool has_owners_sizes;            /* so under `pad` it gets no lengths of its own */
    int64_t axis_count;               /* its rank, for the output that holds its shapes */
    int64_t parcel_row;               /* its bytes, if the GPU decodes the tensor; otherwise 0 */
    bool draws_can_fail;              /* some record could pass under one draw and fail under another */

    const struct plan_tensor *draws_of; /* whose draws it takes: its `draws_like`, or itself */
    struct plan_node *shared; /* the last value that it has in common with another tensor, or NULL */
    int cached_at;            /* its place in the plan's `cached`, or -1 if no sample holds it */
    size_t plain_count;       /* of that value's numbers, if it is nothing more than so many; otherwise 0 */

    enum tensor_storage storage;
    int levels;    /* axes up to the last ragged one; under `pack`, the first */
    uint64_t unit; /* bytes of one item of the last of those axes */
    int extent;    /* where its ragged axes start among a record's extents, or -1 if they are not indexed */
    size_t lane;   /* under `pack` */
    uint8_t pad_value[8];
    size_t output; /* where its values are among the outputs; the lengths or offsets follow */
};

/* OUTPUT_INDEX is any that tells where values lie: lengths, shapes, offsets, segment_ids or positions. */
enum output_role { OUTPUT_VALUES, OUTPUT_INDEX, OUTPUT_SOURCE, OUTPUT_VALID };

/* A tensor of the batch file. Its shape is `leading` axes that depend on the batch, then `inner`. */
struct plan_output {
    const char *name;
    enum output_role role;
    feedfs_dtype dtype;
    const struct plan_tensor *tensor; /* NULL if it belongs to the view */
    int leading, inner_rank;
    const int64_t *inner;
    uint64_t widths[MAX_RANK]; /* the leading axes after the first; 0 is the batch's longest */
};

/* Where an output lies in one batch. */
struct placement {
    uint64_t offset, size; /* in the file */
    uint64_t leading[MAX_RANK + 1];
};

/* Under `pack`, the tensors that have one length in each record, and so share a row's places. */
struct plan_lane {
    const struct plan_tensor *tensor; /* the first of them */
    uint64_t length;                  /* of a row */
    size_t output;                    /* where its `segment_ids` are; its `positions` follow */
};

struct plan_filter {
    const struct spec_filter *spec;
    const struct plan_tensor *tensor;
    struct key_set {
        const uint64_t *keys; /* sorted */
        size_t count;
    } in, not_in;
    long double min, max;
};

/* A mixture's plan only lays batches out. Each row is written by the plan of its source. */
struct plan {
    const struct spec_view *view;
    struct wanted_features wanted;
    struct plan_tensor *tensors; /* the view's, in its order, and then those that are generated */
    size_t tensor_count;
    struct plan_tensor **cached; /* those whose values a sample holds, in its order */
    size_t cached_count;
    size_t shared_count; /* of the nodes that several tensors go through */
    struct plan_output *outputs;
    size_t output_count;
    const struct plan_output **by_name;
    size_t source_output; /* where `mix.source` is, in a mixture */
    struct plan_lane *lanes;
    size_t lane_count; /* 0 without `pack` */
    bool names_lanes;  /* each after its tensor */

    struct plan_filter *filters;
    const struct plan_tensor **bucket_by;
    const struct plan_tensor *unrolled; /* has an item for each step, or is NULL */
    const struct plan_tensor *balanced; /* or NULL */
    const struct plan_blend *blend;     /* or NULL. Of a mixture's source it is not used */
    const uint64_t *class_keys;         /* for the values that `balance` gives weights */

    /* A record's extents are the total length along each indexed ragged axis, or under `pad` the greatest.
     * The first `sizing_extents` decide a batch's size. Under `balance` the last two are the halves of the
     * record's key. */
    size_t extent_count, sizing_extents;
    bool needs_lengths;                      /* some tensor has a `take`, or a crop with `axes` */
    bool sweeps;                             /* some `take` picks other items for each row */
    bool needs_record_table;                 /* every record must be looked at before the batches are known */
    bool fixed_size;                         /* full batches all have one size */
    bool defers;                             /* some steps are left to the GPU */
    bool has_jpegs, has_parcels, has_frames; /* in some tensor */
    bool is_random;
    bool frees_sizes;       /* PLAN_EARLIER_SAMPLES gives it other ops */
    bool caches_decoded;    /* what it decodes, and not only the files */
    const char *decoding;   /* that of the first tensor that has one */
    enum deferral deferral; /* of a mixture: which of its sources' plans write the rows */

    const char *header_pieces; /* strings end to end; a batch puts one number after each but the last */
    uint64_t header_bytes;     /* with the length in front: where the data starts */

    struct digest identity;      /* of all that shapes a batch, but for its size, the seed and the records */
    struct digest rows_identity; /* the same without `bucket`, `last_batch` and `blend`, for a source */
    struct digest table_key;     /* of all that decides which records are kept, and their extents */
    struct digest recipe;        /* of all that decides a cached sample */

    /* The key under which earlier versions stored the record table. They took a shortage of memory for a bad
     * picture, and read fewer formats, so such a table serves only if it found no record bad. */
    struct digest earlier_table_key;
    struct digest earlier_recipe; /* what `recipe` is under PLAN_EARLIER_SAMPLES */
};

enum plan_flag {
    PLAN_FOR_DEVICE = 1,      /* leaves to the GPU the last steps that it can do */
    PLAN_EARLIER_SAMPLES = 2, /* samples are feedfs 0.1's: with repeats, and pictures of a learned size */
    PLAN_WITH_PARCELS = 4,    /* beside PLAN_FOR_DEVICE, leaves it whole JPEG tensors */
};

/* The plan lives in `memory`, and borrows `view` and `wanted` but not `first_records`. */
feedfs_status plan_compile(const struct plan **out, const struct spec_view *view,
                           const struct wanted_features *wanted, struct first_records first_records,
                           unsigned flags, struct arena *memory, feedfs_error *err);

/* The plan of a mixture whose rows come from these, which are no mixtures. A spec error if they disagree. For
 * the GPU they must also agree in what they leave to it. It lacks its identity, and borrows the plans. */
feedfs_status plan_mix(struct plan **out, const struct spec_view *view, const struct plan *const *sources,
                       size_t count, struct arena *memory, feedfs_error *err);

/* Adds how the view makes batches of its rows. */
void plan_add_batching(struct digest *digest, const struct spec_view *view);

static inline const struct type *tensor_type_after(const struct plan_tensor *tensor, size_t ops)
{
    return ops ? &tensor->ops[ops - 1].out : &tensor->origin.type;
}

/* The size of a record's first axis, before any truncation. */
static inline uint64_t tensor_length(const struct plan_tensor *tensor, const uint32_t *extents)
{
    return tensor->type.dims[0] == DIM_RAGGED ? extents[tensor->extent] : (uint64_t)tensor->type.dims[0];
}

/* How many of a list's items a batch holds. `level` counts the variable axes before its own. */
static inline uint64_t tensor_stored_length(const struct plan_tensor *tensor, int level, uint64_t length)
{
    bool pads = tensor->storage == STORAGE_PADDED;
    return pads ? min_u64(length, spec_pad_limit(&tensor->spec->pad, level)) : length;
}

/* The room that they take, which is also what a record counts as against `max_values`. */
static inline uint64_t tensor_padded_width(const struct plan_tensor *tensor, int level, uint64_t length)
{
    bool pads = tensor->storage == STORAGE_PADDED;
    return round_up(tensor_stored_length(tensor, level, length),
                    pads ? pad_size(&tensor->spec->pad.multiple, level) : 1);
}

#endif
