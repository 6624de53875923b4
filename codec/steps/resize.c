#include "codec/steps/resize.h"

#include "codec/steps/motions.h"

/* Bicubic's negative weights add up to at most 0.135 along an axis, and so to 0.31 over both. */
#define BICUBIC_OVERSHOOT (1.0 / 3)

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
    struct extent size; /* zeros if `shorter` is given */
    int64_t shorter;
    struct resampling resampling;
};

static const struct field keys[] = {
    {"size", &value_extent, FIELD_AT(struct resize, size), .high = LONGEST_SIDE, .digest_slot = SLOT_SIZE},
    {"shorter", &value_count, FIELD_AT(struct resize, shorter), .omit_zero = true, .low = 1,
     .high = LONGEST_SIDE, .digest_slot = SLOT_SHORTER},
    RESAMPLING_KEYS(struct resize),
    {0},
};

static const char *check(const void *args)
{
    const struct resize *resize = args;
    bool gives_one = !resize->size.height != !resize->shorter;
    return gives_one ? NULL : "give either 'size: [HEIGHT, WIDTH]' or 'shorter: LENGTH'";
}

/* One number is refused, since it means the shorter side to torchvision and a square to others. */
static feedfs_status read_arguments(struct parser *parser, const struct node *node, void *args)
{
    if (node->kind == NODE_SCALAR)
        return parser_fail(parser, node->line, "%s", check(args));
    return fields_read_short(parser, keys, "this step", node, args);
}

/* A size of zeros means that it is not known. Under `shorter`, the result is then not known either. */
static struct extent size_after(const struct resize *resize, struct extent size)
{
    if (!resize->shorter || !size.height)
        return resize->size;
    if (size.height < size.width)
        return (struct extent){resize->shorter, resize->shorter * size.width / size.height};
    return (struct extent){resize->shorter * size.height / size.width, resize->shorter};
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
    return FEEDFS_OK;
}

static struct motions motions(const struct op *op, const struct draw *draw, struct extent size)
{
    (void)draw;
    const struct resize *resize = op->args;
    return (struct motions){{resampling_motion(resize->resampling, size_after(resize, size))}, 1};
}

static struct reach reach(const struct op *op, struct extent size)
{
    const struct resize *resize = op->args;
    bool stays = size.height && extent_equal(size_after(resize, size), size);
    return stays ? (struct reach){.draws = 1} : resampling_reach(resize->resampling);
}

static const struct axes *picture_axes(const void *args)
{
    return &((const struct resize *)args)->resampling.axes;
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
    .reach = reach,
};
