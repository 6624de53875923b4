/* random_scale_crop, or large-scale jitter: torchvision's ScaleJitter, and then a crop that pads below and
 * right. */
#include <math.h>

#include "codec/steps/motions.h"
#include "codec/steps/resize.h"

struct scale_crop {
    struct extent size;
    double scale[2];
    struct spec_numbers fill;
    struct resampling resampling;
};

/* A draw's numbers. Its `region`, which comes before them, is what it reads of the picture. */
enum { RESIZED_HEIGHT = 4, RESIZED_WIDTH, TOP, LEFT };

static const char *check(const void *args)
{
    const struct scale_crop *crop = args;
    double largest = crop->scale[1], area = (double)(crop->size.height * crop->size.width);
    if (crop->scale[0] <= 0)
        return "'scale' must be above 0, such as [0.1, 2]";
    if (area * largest * largest > MAX_PICTURE_PIXELS)
        return "'size' times 'scale' is past the limit of 268435456 pixels";
    return NULL;
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    const struct scale_crop *crop = op->args;
    TRY(resampling_check(crop->resampling, program, err));
    op_give_picture_size(program, op, crop->size);
    return op_take_fill(op, &crop->fill, program->memory, err);
}

/* Dividing last makes the side that limits the picture exactly `size` times the factor. */
static struct extent fit(struct extent picture, struct extent size, double factor)
{
    bool height_limits = size.height * picture.width <= size.width * picture.height;
    int64_t room = height_limits ? size.height : size.width;
    double side = (double)(height_limits ? picture.height : picture.width);
    return (struct extent){(int64_t)fmax((double)(room * picture.height) / side * factor, 1),
                           (int64_t)fmax((double)(room * picture.width) / side * factor, 1)};
}

static struct motions motions(const struct op *op, const struct draw *draw, struct extent size)
{
    (void)size;
    const struct scale_crop *crop = op->args;
    const int64_t *drawn = draw->numbers;
    struct extent resized = {drawn[RESIZED_HEIGHT], drawn[RESIZED_WIDTH]};
    struct region kept = {drawn[TOP], drawn[LEFT], crop->size.height, crop->size.width};
    return (struct motions){
        {resampling_motion(crop->resampling, resized), {.kind = MOTION_CROP, .region = kept}}, 2};
}

static feedfs_status draw_scale_and_place(const struct op *op, const int64_t *shape, struct dice dice,
                                          struct draw *draw, feedfs_error *err)
{
    (void)err;
    const struct scale_crop *crop = op->args;
    draw->reals[0] = rng_between(&dice.rng, crop->scale);
    struct extent resized = fit((struct extent){shape[0], shape[1]}, crop->size, draw->reals[0]);
    struct region kept = {.height = crop->size.height, .width = crop->size.width};
    kept.top = (int64_t)rng_below(&dice.rng, saturating_difference(resized.height, kept.height) + 1);
    kept.left = (int64_t)rng_below(&dice.rng, saturating_difference(resized.width, kept.width) + 1);
    draw->region = resize_needs(&(struct resize_job){.source = {.height = shape[0], .width = shape[1]},
                                                     .method = crop->resampling.method,
                                                     .antialias = crop->resampling.antialias,
                                                     .size = resized,
                                                     .part = region_inside(kept, resized)});
    draw->numbers[RESIZED_HEIGHT] = resized.height;
    draw->numbers[RESIZED_WIDTH] = resized.width;
    draw->numbers[TOP] = kept.top;
    draw->numbers[LEFT] = kept.left;
    return FEEDFS_OK;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    const int64_t *drawn = draw->numbers;
    struct extent size = op->out.picture.size;
    describe_real(json, "scale", draw->reals[0]);
    text_printf(json, ", \"resized_height\": %" PRId64 ", \"resized_width\": %" PRId64, drawn[RESIZED_HEIGHT],
                drawn[RESIZED_WIDTH]);
    describe_region(op, &(struct draw){.region = {drawn[TOP], drawn[LEFT], size.height, size.width}}, json);
}

static bool may_pad(const struct scale_crop *crop, struct extent size)
{
    struct extent smallest = fit(size, crop->size, crop->scale[0]);
    return smallest.height < crop->size.height || smallest.width < crop->size.width;
}

static struct reach reach(const struct op *op, struct extent size)
{
    const struct scale_crop *crop = op->args;
    struct reach reach = resampling_reach(crop->resampling);
    reach.draws = COUNTLESS_DRAWS;
    reach.pads = !size.height || may_pad(crop, size) ||
                 (op->in.picture.may_be_turned && may_pad(crop, (struct extent){size.width, size.height}));
    return reach;
}

static const struct axes *picture_axes(const void *args)
{
    return &((const struct scale_crop *)args)->resampling.axes;
}

#define AT(member) FIELD_AT(struct scale_crop, member)

static const struct field keys[] = {
    {"size", &value_extent, AT(size), .required = true, .high = LONGEST_SIDE, .shapes_draw = true},
    {"scale", &value_range, AT(scale), .shapes_draw = true},
    {"fill", &value_numbers, AT(fill)},
    RESAMPLING_KEYS(struct scale_crop),
    {0},
};

const struct step_type step_random_scale_crop = {
    .name = "random_scale_crop",
    .keys = keys,
    STEP_ARGS(struct scale_crop, .scale = {0.1, 2}, .resampling.antialias = true),
    .example = "{size: [1024, 1024]}",
    .check = check,
    .picture_axes = picture_axes,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_CROPS | OP_RANDOM | OP_HAS_PATH | OP_RESIZES,
    .compile = compile,
    .draw = draw_scale_and_place,
    .describe = describe,
    .apply_to_picture = picture_move,
    .motions = motions,
    .reach = reach,
};
