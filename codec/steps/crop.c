/* center_crop, random_crop and random_resized_crop, which fall where torchvision's rules put them. */
#include <math.h>

#include "codec/base/portable.h"
#include "codec/steps/blocks.h"
#include "codec/steps/motions.h"
#include "codec/steps/resize.h"

#define ATTEMPTS 10

struct crop {
    struct extent size;
    struct spec_numbers fill; /* center_crop and random_crop */
    int64_t padding;          /* random_crop */
    double area[2], ratio[2]; /* random_resized_crop, as are the rest */
    struct resampling resampling;
    double log_ratio[2]; /* set by `compile` */
};

#define AT(member) FIELD_AT(struct crop, member)
#define SIZE_KEY(longest)                                                                                    \
    "size", &value_extent, AT(size), .required = true, .high = (longest), .digest_slot = SLOT_SIZE

#define FILL_KEY "fill", &value_numbers, AT(fill)

static feedfs_status compile_crop(struct program *program, struct op *op, feedfs_error *err)
{
    const struct crop *crop = op->args;
    struct extent known = op->in.picture.size;
    int64_t width = known.width ?: program->usual_size.width;
    op_give_picture_size(program, op, crop->size);
    TRY(op_take_fill(op, &crop->fill, program->memory, err));
    /* A crop that keeps the whole width suits a sound too. */
    bool keeps_width = width == crop->size.width && !crop->padding && !(op->flags & OP_RESIZES);
    if (keeps_width && !op->in.picture.channel_axis && program->warned_step == op->step)
        program->warning = NULL;
    if (!known.height)
        return FEEDFS_OK;
    return error_for_every_record(picture_draw(op, known, &(struct draw){0}, &(struct run){0}, err), err);
}

static struct motions crop_motions(const struct op *op, const struct draw *draw, struct extent size)
{
    (void)op, (void)size;
    return (struct motions){{{.kind = MOTION_CROP, .region = draw->region}}, 1};
}

int64_t centered_start(int64_t whole, int64_t part)
{
    return part > whole ? -((part - whole) / 2) : (int64_t)rint((double)(whole - part) / 2);
}

int64_t padding_to_fit(int64_t whole, int64_t part, int64_t padding)
{
    return padding + (int64_t)saturating_difference(part, whole + 2 * padding);
}

static feedfs_status draw_center(const struct op *op, const int64_t *shape, struct dice dice,
                                 struct draw *draw, feedfs_error *err)
{
    (void)dice, (void)err;
    struct extent part = op->out.picture.size;
    draw->region = (struct region){centered_start(shape[0], part.height),
                                   centered_start(shape[1], part.width), part.height, part.width};
    return FEEDFS_OK;
}

/* The least height and width that any draw gives the op. */
static struct extent least_size(const struct op *op, struct extent size)
{
    int64_t shorter = (int64_t)min_u64(size.height, size.width);
    return op->in.picture.may_be_turned ? (struct extent){shorter, shorter} : size;
}

static struct reach reach_center(const struct op *op, struct extent size)
{
    struct extent part = op->out.picture.size;
    size = least_size(op, size);
    return (struct reach){.draws = 1, .pads = size.height < part.height || size.width < part.width};
}

const struct step_type step_center_crop = {
    .name = "center_crop",
    .keys = (const struct field[]){{SIZE_KEY(MAX_PICTURE_PIXELS)}, {FILL_KEY}, {0}},
    STEP_ARGS(struct crop, .padding = 0),
    .example = "{size: [224, 224]}",
    .variant = &step_center_crop_on_axes,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_CROPS | OP_HAS_PATH,
    .compile = compile_crop,
    .draw = draw_center,
    .apply_to_picture = picture_move,
    .motions = crop_motions,
    .reach = reach_center,
};

/* How many tops and how many lefts a part can have. Either is below 1 if it does not fit. */
static struct extent count_places(struct extent part, struct extent whole, struct extent padding)
{
    return (struct extent){whole.height + 2 * padding.height - part.height + 1,
                           whole.width + 2 * padding.width - part.width + 1};
}

static struct region place(struct extent part, struct extent whole, struct extent padding, struct dice *dice)
{
    struct extent places = count_places(part, whole, padding);
    int64_t top = (int64_t)dice_below(dice, places.height) - padding.height;
    int64_t left = (int64_t)dice_below(dice, places.width) - padding.width;
    return (struct region){top, left, part.height, part.width};
}

static struct extent padding_for(const struct crop *crop, struct extent whole)
{
    if (!crop->fill.count)
        return (struct extent){crop->padding, crop->padding};
    return (struct extent){padding_to_fit(whole.height, crop->size.height, crop->padding),
                           padding_to_fit(whole.width, crop->size.width, crop->padding)};
}

static bool fits(const struct crop *crop, struct extent whole)
{
    struct extent places = count_places(crop->size, whole, padding_for(crop, whole));
    return places.height > 0 && places.width > 0;
}

static feedfs_status draw_place(const struct op *op, const int64_t *shape, struct dice dice,
                                struct draw *draw, feedfs_error *err)
{
    const struct crop *crop = op->args;
    struct extent whole = {shape[0], shape[1]};
    if (!fits(crop, least_size(op, whole)))
        return error_set(err, FEEDFS_ERR_DATA,
                         "a picture of [%" PRId64 ", %" PRId64 "] is too small for a crop of [%" PRId64
                         ", %" PRId64 "]%s; resize it first, or add padding or a `fill`",
                         shape[0], shape[1], crop->size.height, crop->size.width,
                         fits(crop, whole) ? " when it is turned" : "");
    draw->region = place(crop->size, whole, padding_for(crop, whole), &dice);
    return FEEDFS_OK;
}

static struct reach reach_places(const struct op *op, struct extent size)
{
    const struct crop *crop = op->args;
    struct extent places = count_places(crop->size, size, padding_for(crop, size));
    struct extent most_padding = padding_for(crop, least_size(op, size));
    struct reach reach = {.draws = fits(crop, size) ? places.height * places.width : 1,
                          .pads = most_padding.height > 0 || most_padding.width > 0};
    /* Draws cannot be numbered where a turn changes how many they are. */
    if (op->in.picture.may_be_turned && size.height != size.width && crop->size.height != crop->size.width)
        reach.draws = COUNTLESS_DRAWS;
    return reach;
}

static const struct field random_keys[] = {
    {SIZE_KEY(MAX_PICTURE_PIXELS), .shapes_draw = true},
    {"padding", &value_count, AT(padding), .high = LONGEST_SIDE, .shapes_draw = true,
     .digest_slot = SLOT_PADDING},
    {FILL_KEY},
    {0},
};

const struct step_type step_random_crop = {
    .name = "random_crop",
    .keys = random_keys,
    STEP_ARGS(struct crop, .padding = 0),
    .example = "{size: [32, 32], padding: 4}",
    .variant = &step_random_crop_on_axes,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_CROPS | OP_RANDOM | OP_HAS_PATH,
    .compile = compile_crop,
    .draw = draw_place,
    .describe = describe_region,
    .apply_to_picture = picture_move,
    .motions = crop_motions,
    .reach = reach_places,
};

static const char *check_resized(const void *args)
{
    const struct crop *crop = args;
    if (crop->area[0] < 0 || crop->area[1] <= 0 || crop->area[1] > 1)
        return "'scale' is a share of the picture's area, from 0 to 1, such as [0.08, 1.0]";
    return crop->ratio[0] <= 0 ? "'ratio' must be above 0, such as [3/4, 4/3]" : NULL;
}

static feedfs_status compile_resized(struct program *program, struct op *op, feedfs_error *err)
{
    struct crop *crop = op->args;
    TRY(resampling_check(crop->resampling, program, err));
    for (int i = 0; i < 2; i++)
        crop->log_ratio[i] = portable_log(crop->ratio[i]);
    return compile_crop(program, op, err);
}

static feedfs_status draw_by_area(const struct op *op, const int64_t *shape, struct dice dice,
                                  struct draw *draw, feedfs_error *err)
{
    (void)err;
    const struct crop *crop = op->args;
    struct extent whole = {shape[0], shape[1]}, part = whole;
    double whole_height = (double)whole.height, whole_width = (double)whole.width;
    dice.outcomes = 0; /* these draws are too many to number, so a number serves as a key */
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area = whole_height * whole_width * rng_between(&dice.rng, crop->area);
        double ratio = portable_exp(rng_between(&dice.rng, crop->log_ratio));
        double width = rint(sqrt(area * ratio)), height = rint(sqrt(area / ratio));
        if (width >= 1 && width <= whole_width && height >= 1 && height <= whole_height) {
            part = (struct extent){(int64_t)height, (int64_t)width};
            draw->region = place(part, whole, (struct extent){0}, &dice);
            return FEEDFS_OK;
        }
    }
    if (whole_width / whole_height < crop->ratio[0])
        part.height = (int64_t)fmax(rint(whole_width / crop->ratio[0]), 1);
    else if (whole_width / whole_height > crop->ratio[1])
        part.width = (int64_t)fmax(rint(whole_height * crop->ratio[1]), 1);
    draw->region = (struct region){(whole.height - part.height) / 2, (whole.width - part.width) / 2,
                                   part.height, part.width};
    return FEEDFS_OK;
}

static struct motions resized_motions(const struct op *op, const struct draw *draw, struct extent size)
{
    const struct crop *crop = op->args;
    struct motions motions = crop_motions(op, draw, size);
    motions.of[motions.count++] = resampling_motion(crop->resampling, crop->size);
    return motions;
}

/* If the smallest area fits at none of the ratios, even after rounding, every draw is the central crop. */
static struct reach reach_resized(const struct op *op, struct extent size)
{
    const struct crop *crop = op->args;
    double height = (double)size.height + 0.501, width = (double)size.width + 0.501;
    double area = (double)size.height * (double)size.width * crop->area[0];
    struct reach reach = resampling_reach(crop->resampling);
    if (op->in.picture.may_be_turned ||
        (area * crop->ratio[0] <= width * width && area / crop->ratio[1] <= height * height))
        reach.draws = COUNTLESS_DRAWS;
    return reach;
}

static const struct axes *resized_axes(const void *args)
{
    return &((const struct crop *)args)->resampling.axes;
}

/* The size does not shape the draw, since it only scales the part that was drawn. */
static const struct field resized_keys[] = {
    {SIZE_KEY(LONGEST_SIDE)},
    {"scale", &value_range, AT(area), .shapes_draw = true, .digest_slot = SLOT_AREA},
    {"ratio", &value_range, AT(ratio), .shapes_draw = true, .digest_slot = SLOT_RATIO},
    RESAMPLING_KEYS(struct crop),
    {0},
};

const struct step_type step_random_resized_crop = {
    .name = "random_resized_crop",
    .keys = resized_keys,
    STEP_ARGS(struct crop, .area = {0.08, 1}, .ratio = {3.0 / 4, 4.0 / 3}, .resampling.antialias = true),
    .example = "{size: [224, 224]}",
    .check = check_resized,
    .picture_axes = resized_axes,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_CROPS | OP_RANDOM | OP_HAS_PATH | OP_RESIZES,
    .compile = compile_resized,
    .draw = draw_by_area,
    .describe = describe_region,
    .apply_to_picture = picture_move,
    .motions = resized_motions,
    .reach = reach_resized,
};
