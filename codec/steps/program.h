/* Builds one tensor's ops from its steps. */
#ifndef FEEDFS_CODEC_STEPS_PROGRAM_H
#define FEEDFS_CODEC_STEPS_PROGRAM_H

#include <inttypes.h>

#include "codec/steps/op.h"

#define MAX_OPS (3 * MAX_STEPS + 4)

struct program {
    const struct spec_tensor *tensor;
    struct arena *memory;  /* for the ops' arguments; lives as long as they do */
    struct arena *scratch; /* for the examples; lives while the steps are compiled */
    struct type type;      /* after the ops so far */
    struct op ops[MAX_OPS];
    size_t op_count;

    /* While the type is FORM_STRINGS: a few of the view's first strings as they are at this point, from which
     * a step learns what its spec leaves open. There may be none, and any of them may be damaged. */
    const struct slice *examples;
    size_t example_count;

    /* Set by a step whose shape rests on the examples. Indexing then runs every record under `shapes_only`,
     * where FEEDFS_ERR_SPEC from an op fails the mount. */
    bool learned_shape;

    /* While the type is FORM_PICTURES: the height and width that most examples have by now, or zeros. */
    int64_t usual_size[2];

    const char *decoding; /* what STAGE_DECODE does here, for stats: "JPEG" */
    bool is_picture;      /* the result's last axes are a picture's */
};

/* Appends an op whose `in` is the current type and whose `out`, now the current type, is `out`. */
struct op *program_add(struct program *program, const struct spec_step *step, op_function *run,
                       const void *args, const struct type *out, unsigned flags, enum stage stage);

/* Appends `shape` to the axes of `type`. A spec error past MAX_RANK. */
feedfs_status type_append(struct type *type, const struct spec_shape *shape, feedfs_error *err);

/* A spec error unless there is one number, or one for each place along the axis. */
feedfs_status check_last_axis(const struct spec_numbers *numbers, int64_t last_dim, feedfs_error *err);

/* OP_BY_LANE if the step has a list of such numbers, and otherwise 0. */
static inline unsigned step_lane_flag(const struct spec_step *step)
{
    bool has_list = step->numbers.count > 1 || step->std.count > 1;
    return has_list && step->kind != STEP_CLIP && step->kind != STEP_BUCKETIZE ? OP_BY_LANE : 0;
}

/* The arguments of a scale or normalize step, for a last axis of `last_dim` (1 if there is none). */
feedfs_status rescale_from_step(struct rescale *out, const struct spec_step *step, int64_t last_dim,
                                struct arena *memory, feedfs_error *err);

/* Adds the ops for one step. A spec error gives only the cause and the fix: the caller adds the place.
 * The caller has checked the form: strings for the decoders, and numbers or pictures for geometry. */
typedef feedfs_status step_compiler(struct program *program, const struct spec_step *step, feedfs_error *err);

step_compiler compile_decode_raw, compile_decode_tensor, compile_decode_wav, compile_inflate;
step_compiler compile_decode_image, compile_geometry;
step_compiler compile_rescale, compile_log1p, compile_arithmetic;
step_compiler compile_bucketize, compile_one_hot, compile_multi_hot, compile_hash, compile_lookup;

/* For one_hot and multi_hot. */
static inline feedfs_status check_class(int64_t value, int64_t classes, feedfs_error *err)
{
    if (LIKELY(value >= 0 && value < classes))
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_DATA, "class %" PRId64 " is outside 0 to %" PRId64, value, classes - 1);
}

bool step_takes_strings(enum step_kind kind);

/* Adds the op that makes a ragged level of uint8 of strings that no step decoded. */
feedfs_status compile_string_bytes(struct program *program, feedfs_error *err);

/* Adds the op to another dtype of numbers. */
void compile_cast(struct program *program, const struct spec_step *step, feedfs_dtype dtype);

/* What is done to pictures in the one pass that makes numbers of them. */
struct picture_finish {
    const struct spec_step *rescales; /* scale and normalize steps */
    size_t rescale_count;
    bool channels_first;
    feedfs_dtype dtype;
};

/* Adds the op from FORM_PICTURES to FORM_NUMBERS. Pictures that nothing has given one size must all have the
 * examples' size. Given numbers, it first takes their last axes as pictures. */
feedfs_status compile_picture_finish(struct program *program, const struct picture_finish *finish,
                                     feedfs_error *err);

/* What that op does to each value, on a flat list of them that starts at a pixel, or a row without channels.
 */
op_function finish_values;

/* Accepts NULL. */
void picture_decoder_free(struct picture_decoder *decoder);

#endif
