#include "codec/image/crop.h"

#include <inttypes.h>
#include <math.h>

#define ATTEMPTS 10

/* libm's log and exp differ between releases in their last bit, which could move a crop. */
static double portable_log(double x)
{
    int exponent;
    double fraction = frexp(x, &exponent), t = (fraction - 1) / (fraction + 1), sum = 0;
    for (int n = 39; n >= 1; n -= 2)
        sum = sum * t * t + 1.0 / n;
    return exponent * M_LN2 + 2 * t * sum;
}

static double portable_exp(double x)
{
    double exponent = rint(x / M_LN2), rest = x - exponent * M_LN2, sum = 1;
    for (int n = 14; n >= 1; n--)
        sum = 1 + sum * rest / n;
    return ldexp(sum, (int)exponent);
}

struct crop crop_from_step(const struct spec_step *step)
{
    struct crop crop = {.step = step};
    if (step->kind == STEP_RANDOM_RESIZED_CROP)
        for (int i = 0; i < 2; i++)
            crop.log_ratio[i] = portable_log(step->ratio[i]);
    return crop;
}

/* Of padding, the odd pixel goes to the end. */
static int64_t centered_start(int64_t whole, int64_t part)
{
    return part > whole ? -((part - whole) / 2) : (int64_t)rint((double)(whole - part) / 2);
}

static struct region place(struct extent part, struct extent whole, int64_t padding, struct rng *rng)
{
    int64_t top = (int64_t)rng_below(rng, whole.height + 2 * padding - part.height + 1) - padding;
    int64_t left = (int64_t)rng_below(rng, whole.width + 2 * padding - part.width + 1) - padding;
    return (struct region){top, left, part.height, part.width};
}

static double draw_between(const double bounds[2], struct rng *rng)
{
    return bounds[0] + (bounds[1] - bounds[0]) * rng_unit(rng);
}

static struct region choose_by_area(const struct crop *crop, struct extent size, struct rng *rng)
{
    double whole_height = (double)size.height, whole_width = (double)size.width;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        double area = whole_height * whole_width * draw_between(crop->step->area, rng);
        double ratio = portable_exp(draw_between(crop->log_ratio, rng));
        double width = rint(sqrt(area * ratio)), height = rint(sqrt(area / ratio));
        if (width >= 1 && width <= whole_width && height >= 1 && height <= whole_height)
            return place((struct extent){(int64_t)height, (int64_t)width}, size, 0, rng);
    }
    struct extent part = size;
    const double *ratio = crop->step->ratio;
    if (whole_width / whole_height < ratio[0])
        part.height = (int64_t)fmax(rint(whole_width / ratio[0]), 1);
    else if (whole_width / whole_height > ratio[1])
        part.width = (int64_t)fmax(rint(whole_height * ratio[1]), 1);
    return (struct region){(size.height - part.height) / 2, (size.width - part.width) / 2, part.height,
                           part.width};
}

/* Whether the smallest area fits at any of the ratios, with room to spare for rounding. */
static bool some_attempt_may_fit(const struct spec_step *step, struct extent size)
{
    double height = (double)size.height + 0.501, width = (double)size.width + 0.501;
    double area = (double)size.height * (double)size.width * step->area[0];
    return area * step->ratio[0] <= width * width && area / step->ratio[1] <= height * height;
}

uint64_t crop_count_draws(const struct crop *crop, struct extent size)
{
    const struct spec_step *step = crop->step;
    if (step->kind == STEP_RANDOM_RESIZED_CROP)
        return some_attempt_may_fit(step, size) ? COUNTLESS_DRAWS : 1;
    int64_t tops = size.height + 2 * step->padding - step->size[0] + 1;
    int64_t lefts = size.width + 2 * step->padding - step->size[1] + 1;
    return step->kind == STEP_RANDOM_CROP && tops > 0 && lefts > 0 ? tops * lefts : 1;
}

feedfs_status crop_choose(struct region *region, const struct crop *crop, struct extent size, struct rng rng,
                          feedfs_error *err)
{
    const struct spec_step *step = crop->step;
    struct extent part = {step->size[0], step->size[1]};
    if (step->kind == STEP_RANDOM_RESIZED_CROP) {
        *region = choose_by_area(crop, size, crop->is_told ? &(struct rng){crop->draw} : &rng);
    } else if (step->kind == STEP_CENTER_CROP) {
        *region = (struct region){centered_start(size.height, part.height),
                                  centered_start(size.width, part.width), part.height, part.width};
    } else if (part.height > size.height + 2 * step->padding || part.width > size.width + 2 * step->padding) {
        return error_set(err, FEEDFS_ERR_DATA,
                         "a picture of [%" PRId64 ", %" PRId64 "] is too small for a crop of [%" PRId64
                         ", %" PRId64 "]; resize it first, or add padding",
                         size.height, size.width, part.height, part.width);
    } else if (crop->is_told) {
        int64_t lefts = size.width + 2 * step->padding - part.width + 1, draw = (int64_t)crop->draw;
        *region = (struct region){draw / lefts - step->padding, draw % lefts - step->padding, part.height,
                                  part.width};
    } else {
        *region = place(part, size, step->padding, &rng);
    }
    return FEEDFS_OK;
}
