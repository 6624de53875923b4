/* The draws of timm's Mixup in batch mode. */
#include <inttypes.h>
#include <math.h>

#include "codec/base/portable.h"
#include "codec/plan/blend.h"

static double log_of_uniform(struct rng *rng)
{
    return portable_log(1 - rng_unit(rng));
}

/* A Gamma variate, by Marsaglia and Tsang's method, which needs a shape of at least 1. */
static double draw_gamma(struct rng *rng, double shape)
{
    double base = shape - 1.0 / 3, spread = 1 / sqrt(9 * base);
    for (;;) {
        double x = rng_normal(rng), root = 1 + spread * x, cube = root * root * root;
        if (root > 0 && log_of_uniform(rng) < x * x / 2 + base * (1 - cube + portable_log(cube)))
            return base * cube;
    }
}

/* Beta(alpha, alpha) is G / (G + H) for two Gamma variates of that shape. Each is one of shape alpha + 1
 * times U^(1 / alpha), which underflows for a small alpha, so their quotient is taken as a logarithm. */
static double draw_beta(struct rng *rng, double alpha)
{
    double gammas[2], logs[2];
    for (int i = 0; i < 2; i++) {
        gammas[i] = draw_gamma(rng, alpha + 1);
        logs[i] = log_of_uniform(rng);
    }
    return 1 / (1 + portable_exp(portable_log(gammas[1] / gammas[0]) + (logs[1] - logs[0]) / alpha));
}

/* That share of a side, around a random centre, less what sticks out. */
static void draw_span(struct rng *rng, int64_t side, double share, int64_t *start, int64_t *length)
{
    int64_t cut = (int64_t)((double)side * share), centre = (int64_t)rng_below(rng, side);
    *start = (int64_t)saturating_difference(centre, cut / 2);
    *length = (int64_t)min_u64(centre + (cut + 1) / 2, side) - *start;
}

struct blend_draw blend_draw(const struct plan_blend *blend, uint64_t batch_key)
{
    const struct spec_blend *spec = blend->spec;
    struct rng rng = {batch_key};
    struct blend_draw draw = {.kind = BLEND_NONE, .weight = 1};
    if (rng_unit(&rng) >= spec->chance)
        return draw;
    bool switches = rng_unit(&rng) < spec->cutmix_share;
    bool cuts = spec->mixup == 0 || (spec->cutmix > 0 && switches);
    draw.weight = draw_beta(&rng, cuts ? spec->cutmix : spec->mixup);
    if (draw.weight == 1)
        return draw;
    draw.kind = cuts ? BLEND_CUTMIX : BLEND_MIXUP;
    if (!cuts)
        return draw;
    struct extent size = blend->planes.size;
    double share = sqrt(1 - draw.weight);
    draw_span(&rng, size.height, share, &draw.box.top, &draw.box.height);
    draw_span(&rng, size.width, share, &draw.box.left, &draw.box.width);
    draw.weight = 1 - (double)(draw.box.height * draw.box.width) / (double)(size.height * size.width);
    return draw;
}

void blend_describe(const struct blend_draw *draw, uint64_t other_row, struct text *json)
{
    static const char *const kinds[] = {
        [BLEND_NONE] = "none", [BLEND_MIXUP] = "mixup", [BLEND_CUTMIX] = "cutmix"};
    text_printf(json, ", \"blend\": {\"row\": %" PRIu64 ", \"kind\": \"%s\"", other_row, kinds[draw->kind]);
    describe_real(json, "weight", draw->weight);
    if (draw->kind == BLEND_CUTMIX)
        describe_region(NULL, &(struct draw){.region = draw->box}, json);
    text_add(json, "}");
}
