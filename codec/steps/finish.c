/* A picture is converted a strip of rows at a time. */
#include "codec/steps/finish.h"

#include "codec/image/rows.h"
#include "codec/steps/arrays.h"
#include "codec/steps/erase.h"
#include "codec/steps/learn.h"
#include "codec/steps/pictures.h"
#include "codec/steps/rescale.h"

#define STRIP_VALUES 3072 /* so that a strip stays in the first-level cache, also as float32 */

#define OR_PAD ", or add `pad`"

struct finish_args {
    struct extent size; /* its height is 0 if each picture keeps its own */
    bool channels_first;
    size_t planes; /* the channels if they go first, otherwise 1 */
    size_t rescale_count, erasures;
    const struct rescale *rescales;       /* for interleaved channels */
    const struct rescale *plane_rescales; /* [planes][rescale_count] */
};

struct finisher {
    const struct op *op;
    const struct finish_args *args;
    struct run *run;
    const struct row_kernels *kernels;
    size_t strip_rows;
    uint8_t *strip; /* pixels in the result's order */
    float *floats;
};

static feedfs_status convert(const struct finisher *finisher, void *dst, const void *src, size_t count,
                             const struct rescale *rescales)
{
    feedfs_dtype from = finisher->op->in.dtype, to = finisher->op->out.dtype;
    size_t steps = finisher->args->rescale_count;
    for (size_t i = 0; i < steps; i++) {
        void *result = i + 1 == steps && to == FEEDFS_FLOAT32 ? dst : finisher->floats;
        finisher->run->kernels->rescale(result, src, from, count, &rescales[i]);
        src = result;
        from = FEEDFS_FLOAT32;
    }
    return src == dst ? FEEDFS_OK : cast_checked(dst, to, src, from, count, finisher->run);
}

static bool only_moves(const struct finisher *finisher)
{
    return !finisher->args->rescale_count && finisher->op->in.dtype == finisher->op->out.dtype;
}

static feedfs_status write_interleaved(const struct finisher *finisher, uint8_t *dst,
                                       const struct picture *picture)
{
    size_t pixel_size = type_pixel_size(&finisher->op->in), row_size = picture->width * pixel_size;
    size_t row_values = picture->width * finisher->op->in.picture.channels;
    bool in_order = !picture->flipped && picture->stride == row_size, moves = only_moves(finisher);
    if (in_order && moves) {
        memcpy(dst, picture->pixels, picture->height * row_size);
        return FEEDFS_OK;
    }
    for (size_t top = 0; top < picture->height; top += finisher->strip_rows) {
        size_t rows = min_u64(finisher->strip_rows, picture->height - top);
        const uint8_t *src = picture->pixels + top * picture->stride;
        uint8_t *strip = moves ? dst : finisher->strip;
        for (size_t y = 0; y < rows && !in_order; y++) {
            if (picture->flipped)
                finisher->kernels->mirror(strip + y * row_size, src + y * picture->stride, picture->width,
                                          pixel_size);
            else
                memcpy(strip + y * row_size, src + y * picture->stride, row_size);
        }
        TRY(convert(finisher, dst, in_order ? src : strip, rows * row_values, finisher->args->rescales));
        dst += rows * row_values * dtype_size(finisher->op->out.dtype);
    }
    return FEEDFS_OK;
}

static feedfs_status write_planes(const struct finisher *finisher, uint8_t *dst,
                                  const struct picture *picture)
{
    const struct finish_args *args = finisher->args;
    size_t in_size = dtype_size(finisher->op->in.dtype), out_size = dtype_size(finisher->op->out.dtype);
    size_t width = picture->width, plane_size = picture->height * width * out_size;
    bool moves = only_moves(finisher);
    for (size_t top = 0; top < picture->height; top += finisher->strip_rows) {
        size_t rows = min_u64(finisher->strip_rows, picture->height - top);
        uint8_t *first_plane = dst + top * width * out_size, *strip = moves ? first_plane : finisher->strip;
        size_t plane_stride = moves ? plane_size : rows * width * in_size;
        for (size_t y = 0; y < rows; y++)
            finisher->kernels->split(strip + y * width * in_size, plane_stride,
                                     picture->pixels + (top + y) * picture->stride, width, args->planes,
                                     in_size, picture->flipped);
        for (size_t c = 0; c < args->planes && !moves; c++) {
            /* An error must name the first bad value in interleaved order, so that pass runs to find it. */
            if (convert(finisher, first_plane + c * plane_size, strip + c * plane_stride, rows * width,
                        args->plane_rescales + c * args->rescale_count) != FEEDFS_OK)
                return write_interleaved(finisher, dst, picture);
        }
    }
    return FEEDFS_OK;
}

/* The axes that a picture of that size becomes. */
static struct spec_shape shape_of(const struct type *pictures, struct extent size, bool channels_first)
{
    int64_t channels = pictures->picture.channels;
    if (channels_first)
        return (struct spec_shape){3, {channels, size.height, size.width}};
    return (struct spec_shape){pictures->picture.channel_axis ? 3 : 2, {size.height, size.width, channels}};
}

static feedfs_status keep_sizes(const struct op *op, struct value *value, struct run *run)
{
    const struct finish_args *args = op->args;
    const struct picture *pictures = value->items;
    struct dims *shapes;
    TRY(op_allocate(run, value->count, sizeof *shapes, &shapes));
    for (size_t i = 0; i < value->count; i++) {
        struct spec_shape shape = shape_of(&op->in, picture_extent(&pictures[i]), args->channels_first);
        memcpy(shapes[i].of, shape.dims, sizeof shape.dims);
    }
    return array_set_shapes(&op->out, op->in.rank, shapes, value->count, value, run);
}

static feedfs_status check_sizes(const struct op *op, struct value *value, feedfs_error *err)
{
    struct extent size = ((const struct finish_args *)op->args)->size;
    TRY(pictures_check_size(
        value, size,
        type_ragged_axes(&op->in) ? OR_PAD " with a list, such as [longest, longest, longest]" : OR_PAD,
        err));
    value->count = saturating_product(value->count, size.height * size.width * op->in.picture.channels);
    return FEEDFS_OK;
}

static feedfs_status finish_pictures(const struct op *op, struct value *value, struct run *run)
{
    const struct finish_args *args = op->args;
    const struct picture *pictures = value->items, *end = pictures + value->count;
    size_t channels = op->in.picture.channels, out_size = dtype_size(op->out.dtype), widest = 0;
    uint8_t *dst;
    TRY(args->size.height ? check_sizes(op, value, run->err) : keep_sizes(op, value, run));
    TRY(op_output(run, value->count, out_size, &dst));
    value->items = dst;
    if (run->shapes_only)
        return FEEDFS_OK;

    struct finisher finisher = {op, args, run, .kernels = row_kernels_at(run->kernels->level)};
    for (const struct picture *picture = pictures; picture < end; picture++)
        widest = max_u64(widest, picture->width * channels);
    finisher.strip_rows = max_u64(STRIP_VALUES / max_u64(widest, 1), 1);
    TRY(op_allocate(run, finisher.strip_rows * widest, dtype_size(op->in.dtype), &finisher.strip));
    if (args->rescale_count)
        TRY(op_allocate(run, finisher.strip_rows * widest, sizeof *finisher.floats, &finisher.floats));
    for (const struct picture *picture = pictures; picture < end; picture++) {
        TRY(args->planes > 1 ? write_planes(&finisher, dst, picture)
                             : write_interleaved(&finisher, dst, picture));
        struct erasable written = {dst, picture_extent(picture), op->out.dtype,
                                   .channels_first = args->channels_first};
        TRY(erasures_finish(op, args->erasures, &written, run));
        dst += (size_t)picture->height * picture->width * channels * out_size;
    }
    return FEEDFS_OK;
}

bool finish_puts_channels_first(const struct op *op)
{
    return ((const struct finish_args *)op->args)->channels_first;
}

feedfs_status finish_values(const struct op *op, struct value *value, struct run *run)
{
    struct finisher finisher = {.op = op, .args = op->args, .run = run};
    const void *items = value->items;
    void *out;
    TRY(op_allocate(run, value->count, dtype_size(op->out.dtype), &out));
    TRY(op_allocate(run, value->count, sizeof *finisher.floats, &finisher.floats));
    value->items = out;
    return convert(&finisher, out, items, value->count, finisher.args->rescales);
}

static feedfs_status compile_rescales(struct finish_args *args, const struct picture_finish *finish,
                                      struct op *op, int64_t last_dim, struct arena *memory,
                                      feedfs_error *err)
{
    size_t count = args->rescale_count = finish->rescale_count;
    struct rescale *all = arena_zeroed(memory, (1 + args->planes) * count, sizeof *all);
    if (!all)
        return error_nomem(err);
    args->rescales = all;
    args->plane_rescales = all + count;
    for (size_t i = 0; i < count; i++) {
        const struct rescale_terms *terms = step_rescale_terms(&finish->rescales[i]);
        TRY(rescale_prepare(&all[i], terms, op, last_dim, memory, err));
        for (size_t plane = 0; plane < args->planes && args->planes > 1; plane++) {
            struct rescale_terms own = rescale_terms_at(terms, plane);
            TRY(rescale_prepare(&all[(1 + plane) * count + i], &own, op, 1, memory, err));
        }
    }
    return FEEDFS_OK;
}

struct size_tally {
    struct extent first;
    bool differ;
};

static void compare_sizes(void *state, const struct value *value)
{
    struct size_tally *tally = state;
    const struct picture *pictures = value->items;
    for (size_t i = 0; i < value->count; i++) {
        tally->first = tally->first.height ? tally->first : picture_extent(&pictures[i]);
        tally->differ |= !extent_equal(picture_extent(&pictures[i]), tally->first);
    }
}

/* A list of pictures may be padded for its length alone, so there the examples decide. */
feedfs_status program_pads_pictures(struct program *program, bool *pads, feedfs_error *err)
{
    const struct type *type = program_type(program);
    struct size_tally tally = {.differ = program->pads_by_axis || type_ragged_axes(type) == 0};
    bool may_vary = program->pads && type->form == FORM_PICTURES && !type->picture.size.height;
    if (may_vary && !tally.differ)
        TRY(program_visit_examples(program, program->op_count, compare_sizes, &tally, err));
    *pads = may_vary && tally.differ;
    return FEEDFS_OK;
}

/* Leaves a height of 0 if each picture keeps its own size. */
static feedfs_status settle_size(struct extent *size, struct program *program, bool any_size,
                                 feedfs_error *err)
{
    bool pads;
    *size = program_type(program)->picture.size;
    if (size->height)
        return FEEDFS_OK;
    program->frees_sizes |= any_size;
    if (any_size && !program->learns_sizes_early)
        return FEEDFS_OK;
    TRY(program_pads_pictures(program, &pads, err));
    if (pads)
        return FEEDFS_OK;
    *size = program->usual_size;
    return program_learn_picture_size(program, OR_PAD, err);
}

feedfs_status program_add_finish(struct program *program, const struct picture_finish *finish,
                                 feedfs_error *err)
{
    static const struct step_type finishing = {.effect = EFFECT_ORDERED, .apply = finish_pictures};
    TRY(program_take_pictures(program, NULL, &(struct axes){0}, err));
    struct finish_args *args = arena_zeroed(program->memory, 1, sizeof *args);
    if (!args)
        return error_nomem(err);
    TRY(settle_size(&args->size, program, finish->any_size, err));
    struct op *op = program_add_op(program, &finishing, NULL);
    op->args = args;
    bool channel_axis = op->in.picture.channel_axis;
    struct extent size = {args->size.height ?: DIM_RAGGED, args->size.width ?: DIM_RAGGED};
    int64_t channels = op->in.picture.channels;
    if (saturating_product(saturating_product(args->size.height, args->size.width),
                           saturating_product(channels, dtype_size(finish->dtype))) >= MAX_VALUE_BYTES)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "a picture is past the limit of %" PRIu64 " GiB for one record",
                         MAX_VALUE_BYTES >> 30);
    if (finish->channels_first && !channel_axis)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "layout: chw needs an axis of channels; give the shape [%" PRId64 ", %" PRId64
                         ", 1]",
                         size.height, size.width);
    args->channels_first = finish->channels_first;
    args->erasures = finish->erasures;
    args->planes = finish->channels_first ? channels : 1;
    TRY(compile_rescales(args, finish, op, channel_axis ? channels : size.width, program->memory, err));

    struct spec_shape shape = shape_of(&op->in, size, finish->channels_first);
    program->is_picture = true;
    TRY(type_make_numbers(&op->out, finish->dtype, &shape, err));
    for (int axis = op->in.rank; axis < op->out.rank; axis++)
        op->out.is_open[axis] = true;
    return FEEDFS_OK;
}
