/* Builds one tensor's ops from its steps. */
#ifndef FEEDFS_CODEC_STEPS_PROGRAM_H
#define FEEDFS_CODEC_STEPS_PROGRAM_H

#include <inttypes.h>

#include "codec/steps/step.h"

#define MAX_OPS (4 * MAX_STEPS + 7)
#define MAX_EXAMPLES 64

/* The distinct features that a tensor's steps name in their shapes. */
struct size_features {
    const struct slice *names;
    size_t count;
};

/* The name's place among them, or their count. */
static inline size_t size_features_find(struct size_features features, struct slice name)
{
    size_t place = 0;
    while (place < features.count && !slice_equal(features.names[place], name))
        place++;
    return place;
}

/* What all the ops of a plan share. The first that needs a table makes it, in the plan's memory. */
struct shared_tables {
    const float *noise_quantiles;
};

struct program {
    struct arena *memory;   /* for the ops' arguments; lives as long as they do */
    struct arena *scratch;  /* for the examples; lives while the steps are compiled */
    struct type start;      /* before the first op */
    bool from_list;         /* the first axis is a feature list's, and so no picture's */
    bool skips_bad_records; /* the view has `on_error: skip` */
    bool is_followed;       /* other tensors repeat its motions */
    struct op ops[MAX_OPS];
    size_t op_count;

    struct shared_tables *tables;
    struct size_features size_features;
    const struct leader *leader;  /* that the tensor follows, or NULL */
    const struct step *steps_end; /* of the list that the steps come from, or NULL */
    bool pads, pads_by_axis;      /* the result is padded; and with a list of sizes */

    /* Release 0.1.0 held pictures to a learned size wherever they were numbers. The first asks for that, and
     * the second says that it would have made a difference. */
    bool learns_sizes_early, frees_sizes;

    struct {
        feedfs_status (*read)(const void *state, size_t record, struct value *value, struct run *run);
        const void *state;
        size_t count;
    } records; /* the view's first ones, as values of the type `start` */

    /* While the type is FORM_STRINGS: a few of the view's first strings as they are at this point, from which
     * a step learns what its spec leaves open. There may be none, and any of them may be damaged. */
    const struct slice *examples;
    size_t example_count;

    /* Set by a step whose shape rests on the examples. Indexing then runs every record under `shapes_only`,
     * where FEEDFS_ERR_SPEC from an op fails the mount. */
    bool learned_shape;

    struct extent usual_size; /* while the type is FORM_PICTURES: that of most examples by now, or zeros */
    feedfs_error no_picture;  /* why the first example is no picture, or zeros */
    bool holds_indices;       /* the pixels are classes, which must not be blended */
    const char *decoding;     /* what STAGE_DECODE does here, for stats: "JPEG" */
    bool has_jpegs;           /* some example that it decodes is one */
    bool is_picture;          /* the result's last axes are a picture's */
    const struct step *owes_blanks; /* a `take` whose strings get their zeros once they are decoded */
    const char *warning;            /* of the first step that is allowed but seldom meant, or NULL */
    const struct step *warned_step; /* that step; NULL for a key of the tensor */
    bool erasures_wait;             /* for the pass that finishes pictures; see erase.h */
    bool marks_items;               /* the values only tell which items are real */
};

/* After the ops so far. */
static inline const struct type *program_type(const struct program *program)
{
    return program->op_count ? &program->ops[program->op_count - 1].out : &program->start;
}

/* Adds the ops for one step. A spec error gives only the cause and the fix: the caller adds the place. */
feedfs_status program_add_step(struct program *program, const struct step *step, feedfs_error *err);

/* Whether a step after `step` has one of the flags. */
bool program_is_followed_by(const struct program *program, const struct step *step, unsigned flags);

/* Appends an op of that table whose `out` is still its `in`. Errors will name `step`, which may be NULL. */
struct op *program_add_op(struct program *program, const struct step_type *type, const struct step *step);

/* Adds the op that makes a ragged level of uint8 of strings that no step decoded. It fails if the tensor has
 * an `unfit_key`, one that only numbers can have. */
feedfs_status program_add_string_bytes(struct program *program, const char *unfit_key, feedfs_error *err);

/* Adds the op to another dtype of numbers. */
void program_add_cast(struct program *program, const struct step *step, feedfs_dtype dtype);

/* Appends `shape` to the axes of `type`. A spec error past MAX_RANK or MAX_RAGGED. */
feedfs_status type_append(struct type *type, const struct spec_shape *shape, feedfs_error *err);

/* Turns each string or picture into numbers of that dtype and shape. */
feedfs_status type_make_numbers(struct type *type, feedfs_dtype dtype, const struct spec_shape *shape,
                                feedfs_error *err);

/* For numbers that run along the last axis, whose size is `last_dim`: a spec error unless there is one, or
 * one for each place. Several give the op OP_BY_LANE. */
feedfs_status op_take_lanes(struct op *op, const struct spec_numbers *numbers, int64_t last_dim,
                            feedfs_error *err);

static inline size_t next_lane(size_t lane, size_t lanes)
{
    return lane + 1 == lanes ? 0 : lane + 1;
}

/* For a `bound` whose results are whole, from 0 to below `count`. */
static inline feedfs_status bound_by_count(struct wide_values *ends, uint64_t count)
{
    *ends = (struct wide_values){ends->items, 2, FEEDFS_UINT64};
    ends->items[0].natural = 0;
    ends->items[1].natural = count - 1;
    return FEEDFS_OK;
}

/* Writes one item. False if the number is out of the dtype's range, or no whole one for an integer dtype. */
bool number_store(void *item, feedfs_dtype dtype, const struct spec_number *number);

/* For a step's `check`. */
const char *numbers_check_finite(const void *spec_numbers);
bool numbers_hold_zero(const struct spec_numbers *numbers);

#endif
