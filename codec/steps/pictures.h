/* What the steps on pictures share. */
#ifndef FEEDFS_CODEC_STEPS_PICTURES_H
#define FEEDFS_CODEC_STEPS_PICTURES_H

#include "codec/steps/program.h"

#define LONGEST_SIDE (UINT64_C(1) << 16)

/* struct extent, written as [HEIGHT, WIDTH] or as one number for both. A side is at most the field's `high`.
 */
extern const struct field_type value_extent;

/* If the program's type is numbers, adds the op that takes them as pictures: those two axes, or with none
 * given the last ones. */
feedfs_status program_take_pictures(struct program *program, const struct step *step, const struct axes *axes,
                                    feedfs_error *err);

/* Which axis of a row is the height, if the program's type is taken as pictures; or -1 if it cannot be. */
int program_height_axis(const struct program *program);

/* For an op whose result always has that size. */
static inline void op_give_picture_size(struct program *program, struct op *op, struct extent size)
{
    op->out.picture.size = program->usual_size = size;
    op->out.picture.may_be_turned = false;
}

/* If the size of the program's pictures is not known, adds the op that holds them to their usual size.
 * Another size then fails the mount. Call it before the step's own op is added. */
feedfs_status program_hold_picture_size(struct program *program, const struct step *step, feedfs_error *err);
bool op_holds_picture_size(const struct op *op);

/* The two halves of that, for ops that check sizes themselves. The first is a spec error unless the program
 * has a `usual_size`. `advice` ends the messages. */
feedfs_status program_learn_picture_size(struct program *program, const char *advice, feedfs_error *err);
feedfs_status pictures_check_size(const struct value *value, struct extent size, const char *advice,
                                  feedfs_error *err);

/* Sets the op's `fill`, from a key with `value_numbers`: none, one for all channels, or one for each. A spec
 * error if they do not fit its pictures. */
feedfs_status op_take_fill(struct op *op, const struct spec_numbers *fill, struct arena *memory,
                           feedfs_error *err);

/* The same for a pixel that is not one of the op's input. */
feedfs_status op_take_fill_as(struct op *op, const struct spec_numbers *fill, feedfs_dtype dtype,
                              size_t channels, struct arena *memory, feedfs_error *err);

/* Where a crop pads, the odd place goes to the end. */
int64_t centered_start(int64_t whole, int64_t part);

/* torchvision's `pad_if_needed`: what the padded whole lacks for the part is added to each side. */
int64_t padding_to_fit(int64_t whole, int64_t part, int64_t padding);

static inline feedfs_status picture_draw(const struct op *op, struct extent size, struct draw *draw,
                                         const struct run *run, feedfs_error *err)
{
    return op_draw(op, (const int64_t[]){size.height, size.width}, draw, run, err);
}

/* The pixels that an op with OP_CROPS will read, as the picture is read. All of them if `crop` is NULL or
 * passes this row by, or if it cannot draw, which it reports itself when it runs. Never empty. */
struct region picture_needed_by(const struct op *crop, struct extent size, const struct run *run);

/* Gives `picture` that size and uninitialized pixels without gaps, or NULL under `shapes_only`. It keeps its
 * `flipped`, so write the new pixels in the order in which the old ones are stored. */
feedfs_status picture_allocate(struct picture *picture, uint8_t **pixels, struct extent size,
                               size_t pixel_size, struct run *run);

/* The worker's memory for the work on one picture, emptied of the last one's. */
struct arena *picture_temporary(struct run *run);

/* Runs the table's `apply_to_picture` on each picture, with its draw. */
op_function pictures_apply;

#endif
