#include "codec/steps/resize.h"

#include "codec/steps/motions.h"

/* Bicubic's negative weights add up to at most 0.135 along an axis, and so to 0.31 over both. */
#define BICUBIC_OVERSHOOT (1.0 / 3)

#define ORDINARY_SIDE 8192

feedfs_status resampling_check(struct resampling how, const struct program *program, feedfs_error *err)
{
    if (how.method != RESIZE_NEAREST && program->holds_indices)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "blending palette indices would make up classes; add method: nearest");
    return FEEDFS_OK;
}

struct reach resampling_reach(struct resampling how)
{
    return (struct reach){.draws = 1,
                          .blends = how.method != RESIZE_NEAREST,
                          .overshoot = how.method == RESIZE_BICUBIC ? BICUBIC_OVERSHOOT : 0};
}

struct resize {
    struct extent size; /* zeros if one of the sides is given */
    int64_t shorter, longer;
    struct resampling resampling;
};

static const struct field keys[] = {
    {"size", &value_extent, FIELD_AT(struct resize, size), .high = LONGEST_SIDE, .digest_slot = SLOT_SIZE},
    {"shorter", &value_count, FIELD_AT(struct resize, shorter), .omit_zero = true, .low = 1,
     .high = LONGEST_SIDE, .digest_slot = SLOT_SHORTER},
    {"longer", &value_count, FIELD_AT(struct resize, longer), .omit_zero = true, .low = 1,
     .high = LONGEST_SIDE},
    RESAMPLING_KEYS(struct resize),
    {0},
};

static const char *check(const void *args)
{
    const struct resize *resize = args;
    int given = (resize->size.height > 0) + (resize->shorter > 0) + (resize->longer > 0);
    return given == 1 ? NULL : "give either 'size: [HEIGHT, WIDTH]' or 'shorter: LENGTH' or 'longer: LENGTH'";
}

/* One number is refused, since it means the shorter side to torchvision and a square to others. */
static feedfs_status read_arguments(struct parser *parser, const struct node *node, void *args)
{
    if (node->kind == NODE_SCALAR)
        return parser_fail(parser, node->line, "%s", check(args));
    return fields_read_short(parser, keys, "this step", node, args);
}

/* A size of zeros means that it is not known. Without `size`, the result is then not known either. */
static struct extent size_after(const struct resize *resize, struct extent size)
{
    if (resize->size.height || !size.height)
        return resize->size;
    int64_t length = resize->shorter ?: resize->longer;
    int64_t side = (int64_t)(resize->shorter ? min_u64 : max_u64)(size.height, size.width);
    return (struct extent){length * size.height / side ?: 1, length * size.width / side ?: 1};
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    const struct resize *resize = op->args;
    TRY(resampling_check(resize->resampling, program, err));
    if (saturating_product(resize->shorter, resize->shorter) > MAX_PICTURE_PIXELS)
        return error_set(err, FEEDFS_ERR_SPEC, "the size is past the limit of %" PRIu64 " pixels",
                         MAX_PICTURE_PIXELS);
    struct extent before = program->usual_size, after = size_after(resize, before);
    if (before.height && after.height * after.width > 2 * before.height * before.width)
        op->flags |= OP_EXPANDS;
    op->out.picture.size = size_after(resize, op->in.picture.size);
    program->usual_size = after;
    if (resize->size.height)
        op_give_picture_size(program, op, resize->size);
    return FEEDFS_OK;
}

static struct motions motions(const struct op *op, const struct draw *draw, struct extent size)
{
    (void)draw;
    const struct resize *resize = op->args;
    return (struct motions){{resampling_motion(resize->resampling, size_after(resize, size))}, 1};
}

/* Only for pictures far from any limit, since how much is made must not decide whether a record is bad. */
static feedfs_status resize_for_crop(const struct op *op, struct value *value, struct run *run)
{
    const struct resize *resize = op->args;
    const struct picture *before = value->items;
    struct picture *after;
    TRY(op_allocate(run, value->count, sizeof *after, &after));
    for (size_t i = 0; i < value->count; i++) {
        struct extent size = size_after(resize, picture_extent(&before[i]));
        uint64_t longest =
            max_u64(max_u64(before[i].height, before[i].width), max_u64(size.height, size.width));
        bool is_ordinary = longest <= ORDINARY_SIDE && op->in.picture.channels <= MOST_CHANNELS;
        struct motion motion = resampling_motion(resize->resampling, size);
        after[i] = before[i];
        TRY(picture_resize_partly(op, &motion, picture_needed_by(is_ordinary ? op + 1 : NULL, size, run),
                                  &after[i], run));
    }
    value->items = after;
    return FEEDFS_OK;
}

static struct reach reach(const struct op *op, struct extent size)
{
    const struct resize *resize = op->args;
    bool stays = size.height && extent_equal(size_after(resize, size), size);
    stays &= !op->in.picture.may_be_turned || !resize->size.height || size.height == size.width;
    return stays ? (struct reach){.draws = 1} : resampling_reach(resize->resampling);
}

static const struct axes *picture_axes(const void *args)
{
    return &((const struct resize *)args)->resampling.axes;
}

bool step_resizes_to_size(const struct step *step)
{
    return step->type->compile == compile && ((const struct resize *)step->args)->size.height > 0;
}

const struct step_type step_resize = {
    .name = "resize",
    .keys = keys,
    STEP_ARGS(struct resize, .resampling.antialias = true),
    .example = "{size: [224, 224]}",
    .read = read_arguments,
    .check = check,
    .picture_axes = picture_axes,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_HAS_PATH | OP_RESIZES,
    .compile = compile,
    .apply_to_picture = picture_move,
    .motions = motions,
    .apply_before_crop = resize_for_crop,
    .reach = reach,
};
