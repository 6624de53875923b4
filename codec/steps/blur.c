/* blur: torchvision's GaussianBlur. */
#include "codec/image/blur.h"

#include <math.h>

#include "codec/steps/pictures.h"

#define LARGEST_SIGMA 100
#define USUAL_REACH 3 /* in sigmas, on each side */

_Static_assert(2 * USUAL_REACH * LARGEST_SIGMA + 1 <= LONGEST_BLUR, "every sigma has a default size");

struct blur {
    double sigma[2];
    struct extent size; /* zeros if it is not given */
};

static feedfs_status read_sigma(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    double *sigma = field_place(field, owner);
    bool is_one = node->kind == NODE_SCALAR;
    TRY((is_one ? value_real : value_range).read(parser, field, node, owner));
    sigma[1] = sigma[!is_one];
    if (sigma[0] > 0 && sigma[1] <= LARGEST_SIGMA)
        return FEEDFS_OK;
    return parser_fail(parser, node->line, "'sigma' must be above 0 and at most %d pixels", LARGEST_SIGMA);
}

static void print_sigma(const struct field *field, const void *owner, struct text *out)
{
    const double *sigma = field_place(field, owner);
    (sigma[0] == sigma[1] ? value_real : value_range).print(field, owner, out);
}

static const struct field keys[] = {
    {"sigma", &(const struct field_type){read_sigma, print_sigma}, FIELD_AT(struct blur, sigma)},
    {"size", &value_extent, FIELD_AT(struct blur, size), .high = LONGEST_BLUR},
    {0},
};

static const char *check(const void *args)
{
    struct extent size = ((const struct blur *)args)->size;
    bool is_odd = size.height % 2 == 1 && size.width % 2 == 1;
    return is_odd || !size.height ? NULL : "'size' must be odd, so that the kernel has a middle";
}

static struct extent kernel_size(const struct blur *blur)
{
    int64_t side = 2 * (int64_t)ceil(USUAL_REACH * blur->sigma[1]) + 1;
    return blur->size.height ? blur->size : (struct extent){side, side};
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    (void)op;
    if (program->holds_indices)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "blending palette indices would make up classes; leave the step out for a mask");
    return FEEDFS_OK;
}

static feedfs_status draw_sigma(const struct op *op, const int64_t *shape, struct dice dice,
                                struct draw *draw, feedfs_error *err)
{
    (void)shape, (void)err;
    draw->reals[0] = rng_between(&dice.rng, ((const struct blur *)op->args)->sigma);
    return FEEDFS_OK;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    struct extent size = kernel_size(op->args);
    describe_real(json, "sigma", draw->reals[0]);
    text_printf(json, ", \"size\": [%" PRId64 ", %" PRId64 "]", size.height, size.width);
}

static feedfs_status blur_one(const struct op *op, const struct draw *draw, struct picture *picture,
                              struct run *run)
{
    if (run->shapes_only)
        return FEEDFS_OK;
    struct blur_job job = {.source = *picture,
                           .dtype = op->in.dtype,
                           .channels = op->in.picture.channels,
                           .sigma = draw->reals[0],
                           .size = kernel_size(op->args),
                           .kernels = run->kernels};
    TRY(picture_allocate(picture, &job.pixels, picture_extent(picture), type_pixel_size(&op->in), run));
    job.temporary = picture_temporary(run);
    return blur_picture(&job, run->err);
}

static struct reach reach(const struct op *op, struct extent size)
{
    (void)size;
    const struct blur *blur = op->args;
    return (struct reach){.draws = blur->sigma[0] < blur->sigma[1] ? COUNTLESS_DRAWS : 1, .blends = true};
}

const struct step_type step_blur = {
    .name = "blur",
    .keys = keys,
    STEP_ARGS(struct blur, .sigma = {0.1, 2}),
    /* A bare number means the size to torchvision, and sigma to Pillow. */
    .keys_example = "{sigma: [0.1, 2], size: 23}",
    .check = check,
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .flags = OP_RANDOM | OP_SAME_SHAPE,
    .compile = compile,
    .draw = draw_sigma,
    .describe = describe,
    .apply_to_picture = blur_one,
    .reach = reach,
};
