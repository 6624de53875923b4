/* Pictures and masks that follow a picture, each at its own resolution. */
#include "codec/base/majority.h"
#include "codec/image/warp.h"
#include "codec/steps/follow.h"
#include "codec/steps/learn.h"
#include "codec/steps/motions.h"
#include "codec/steps/pictures.h"

#define LEAST_ROUNDED_SIDE 16 /* below this, a side that is off by one is another resolution */

static struct extent scaled(struct extent size, double scale)
{
    return (struct extent){(int64_t)fmax(rint((double)size.height * scale), 1),
                           (int64_t)fmax(rint((double)size.width * scale), 1)};
}

static bool fits_scale(int64_t own, int64_t side, double scale)
{
    double off = fabs((double)own - (double)side * scale);
    return off == 0 ||
           (side >= LEAST_ROUNDED_SIDE && own >= LEAST_ROUNDED_SIDE && (off < fmax(scale, 1) || off == 1));
}

/* A follower that is only flipped or turned is not resampled for the rounding of its sides. */
static struct extent size_after(const struct op *op, const struct route *route, struct extent own)
{
    const struct follow *follow = op->args;
    struct extent end = route_end(route);
    size_t in_place = route_count(route, MOTION_MIRROR) + route_count(route, MOTION_UPEND) +
                      route_count(route, MOTION_WARP);
    bool is_rounded = follow->scale != 1 && fits_scale(own.height, end.height, follow->scale) &&
                      fits_scale(own.width, end.width, follow->scale);
    return !op->out.picture.size.height && route->count == in_place && is_rounded
               ? own
               : scaled(end, follow->scale);
}

static void fill_outside(const struct op *op, const struct route *route, const struct warp_job *job)
{
    struct outline kept;
    struct affine to_end = affine_stretch(job->size, route_end(route));
    size_t pixel_size = type_pixel_size(&op->in);
    route_move_area(route, (struct box){0, 0, INFINITY, INFINITY}, &kept);
    for (int64_t y = 0; y < job->size.height; y++) {
        int64_t inside[2];
        outline_pixels(&kept, ((double)y + 0.5) * to_end.yy, to_end.xx, job->size.width, inside);
        int64_t first = inside[0], end = inside[1];
        uint8_t *row = job->pixels + y * job->size.width * pixel_size;
        fill_with_item(row, first * pixel_size, op->fill, pixel_size);
        fill_with_item(row + end * pixel_size, (job->size.width - end) * pixel_size, op->fill, pixel_size);
    }
}

/* Each pixel is picked once, through the whole route. Picking at every resize would let the errors add up. */
static feedfs_status pick_labels(const struct op *op, const struct route *route, struct extent size,
                                 struct picture *picture, struct run *run)
{
    struct affine to_start =
        affine_join(affine_stretch(size, route_end(route)), affine_invert(route_map(route)));
    struct warp_job job = {
        .source = *picture,
        .dtype = op->in.dtype,
        .channels = op->in.picture.channels,
        .method = RESIZE_NEAREST,
        .to_source = affine_join(to_start, affine_stretch(route->sizes[0], picture_extent(picture))),
        .size = size,
        .fill = op->fill,
        .kernels = run->kernels,
        .temporary = picture_temporary(run)};
    TRY(picture_allocate(picture, &job.pixels, size, type_pixel_size(&op->in), run));
    picture->flipped = false;
    TRY(warp_picture(&job, run->err));
    fill_outside(op, route, &job);
    return FEEDFS_OK;
}

static feedfs_status move_labels(const struct op *op, const struct route *route, struct extent size,
                                 struct picture *picture, struct run *run)
{
    bool is_alike =
        extent_equal(picture_extent(picture), route->sizes[0]) && extent_equal(size, route_end(route));
    if (!is_alike || route_count(route, MOTION_RESIZE) + route_count(route, MOTION_WARP) > 1)
        return pick_labels(op, route, size, picture, run);
    struct motion motions[MOST_ROUTE_MOTIONS];
    for (size_t i = 0; i < route->count; i++) {
        motions[i] = route->motions[i];
        motions[i].method = RESIZE_NEAREST;
    }
    return motions_apply(op, motions, route->count, picture, run);
}

static struct motion resize_to(struct extent size, const struct motion *like)
{
    return like ? motion_resize(size, like->method, like->antialias)
                : motion_resize(size, RESIZE_BILINEAR, true);
}

/* The leader's crop at another resolution. False if it falls between pixels there. */
static bool scale_crop(struct region *region, struct extent whole, struct extent own, double box[4])
{
    int64_t edges[4] = {region->top * own.height, region->left * own.width,
                        (region->top + region->height) * own.height,
                        (region->left + region->width) * own.width};
    bool is_whole = true;
    for (int i = 0; i < 4; i++) {
        int64_t side = i % 2 ? whole.width : whole.height;
        box[i] = (double)edges[i] / (double)side;
        is_whole &= edges[i] % side == 0;
        edges[i] /= side;
    }
    *region = (struct region){edges[0], edges[1], edges[2] - edges[0], edges[3] - edges[1]};
    return is_whole;
}

/* Motions are gathered and done together, so that a resize makes only what a crop keeps. */
static feedfs_status move_picture(const struct op *op, const struct route *route, struct extent size,
                                  struct picture *picture, struct run *run)
{
    double scale = ((const struct follow *)op->args)->scale, box[4];
    struct motion motions[MOST_ROUTE_MOTIONS + 1];
    struct extent own = picture_extent(picture);
    size_t count = 0;
    for (size_t i = 0; i < route->count; i++) {
        struct motion motion = route->motions[i];
        struct extent before = route->sizes[i];
        if (motion.kind == MOTION_RESIZE)
            motion = resize_to(scaled(route->sizes[i + 1], scale), &motion);
        if (motion.kind == MOTION_WARP && !extent_equal(own, before))
            motion.to_source = affine_join(affine_join(affine_stretch(own, before), motion.to_source),
                                           affine_stretch(before, own));
        if (motion.kind == MOTION_CROP && !scale_crop(&motion.region, before, own, box)) {
            bool resizes = i + 1 < route->count && route->motions[i + 1].kind == MOTION_RESIZE;
            i += resizes;
            own = scaled(route->sizes[i + 1], scale);
            motion = resize_to(own, resizes ? &route->motions[i] : NULL);
            TRY(motions_apply(op, motions, count, picture, run));
            TRY(picture_cut(op, box, own, motion.method, motion.antialias, picture, run));
            count = 0;
            continue;
        }
        own = motion_size_after(&motion, own);
        motions[count++] = motion;
    }
    if (!extent_equal(own, size))
        motions[count++] = resize_to(size, NULL);
    return motions_apply(op, motions, count, picture, run);
}

static feedfs_status move_all(const struct op *op, struct value *value, struct run *run)
{
    const struct follow *follow = op->args;
    struct route route;
    struct picture *pictures;
    if (value->count == 0)
        return FEEDFS_OK;
    TRY(follow_route(follow, value, &route, run));
    TRY(op_allocate(run, value->count, sizeof *pictures, &pictures));
    value->items = memcpy(pictures, value->items, value->count * sizeof *pictures);
    for (struct picture *picture = pictures; picture < pictures + value->count; picture++) {
        struct extent size = size_after(op, &route, picture_extent(picture));
        uint8_t *none;
        if (run->shapes_only)
            TRY(picture_allocate(picture, &none, size, type_pixel_size(&op->in), run));
        else
            TRY((follow->as == FOLLOW_LABELS ? move_labels : move_picture)(op, &route, size, picture, run));
    }
    return FEEDFS_OK;
}

/* The simplest fraction that takes the leader's size to `own`, but for rounding; or 0. */
static double find_scale(struct extent own, struct extent size)
{
    bool by_height = size.height > size.width;
    double ratio =
        by_height ? (double)own.height / (double)size.height : (double)own.width / (double)size.width;
    for (int64_t below = 1; below <= (int64_t)min_u64(by_height ? size.height : size.width, LONGEST_SIDE);
         below++) {
        double scale = rint(ratio * (double)below) / (double)below;
        if (scale > 0 && fits_scale(own.height, size.height, scale) &&
            fits_scale(own.width, size.width, scale))
            return scale;
    }
    return 0;
}

struct survey {
    const struct op *op;
    struct majority scales, sizes;
    struct extent odd, odd_leader; /* the first that has another aspect */
};

static void survey_scale(void *state, const struct value *value)
{
    struct survey *survey = state;
    struct route route;
    if (value->count == 0 || follow_route(survey->op->args, value, &route, &(struct run){0}) != FEEDFS_OK)
        return;
    struct extent own = picture_extent(value->items);
    double scale = find_scale(own, route.sizes[0]);
    majority_vote(&survey->scales, double_bits(scale));
    if (scale == 0 && !survey->odd.height) {
        survey->odd = own;
        survey->odd_leader = route.sizes[0];
    }
}

static void survey_size(void *state, const struct value *value)
{
    const struct picture *picture = value->items;
    if (value->count > 0)
        majority_vote(&((struct survey *)state)->sizes, (uint64_t)picture->height << 32 | picture->width);
}

/* That of over half of the first records, or else the leader's resolution. */
static double usual_scale(const struct majority *scales)
{
    uint64_t winner = majority_winner(scales, 0);
    size_t votes = 0;
    for (size_t i = 0; i < scales->count; i++)
        votes += scales->votes[i] == winner;
    double scale;
    memcpy(&scale, &winner, sizeof scale);
    return scale > 0 && 2 * votes > scales->count ? scale : 1;
}

static feedfs_status warn_of_aspect(struct program *program, const struct survey *survey, feedfs_error *err)
{
    feedfs_error doubt;
    error_format(&doubt, FEEDFS_ERR_SPEC, 0,
                 "one of the first records has [%" PRId64 ", %" PRId64 "] here and [%" PRId64 ", %" PRId64
                 "] in \"%s\", so it is stretched to fit; if that is meant, give `follows` a `scale`",
                 survey->odd.height, survey->odd.width, survey->odd_leader.height, survey->odd_leader.width,
                 program->leader->name);
    program->warned_step = survey->op->step;
    program->warning = arena_copy(program->memory, doubt.message, strlen(doubt.message));
    return program->warning ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status refuse_axes(const struct program *program, const struct survey *survey,
                                 feedfs_error *err)
{
    return error_set(
        err, FEEDFS_ERR_SPEC,
        "its last three axes count as [height, width, channels], so one of the first records has [%" PRId64
        ", %" PRId64 "] here and [%" PRId64 ", %" PRId64
        "] in \"%s\"; end a list of masks in an axis of 1, put channels last with transpose, "
        "or do steps such as one_hot afterwards, with `from_tensor`",
        survey->odd.height, survey->odd.width, survey->odd_leader.height, survey->odd_leader.width,
        program->leader->name);
}

static feedfs_status learn_scale(struct program *program, struct op *op, struct survey *survey,
                                 feedfs_error *err)
{
    struct follow *follow = op->args;
    struct type *learned = arena_zeroed(program->memory, 1, sizeof *learned);
    if (!learned)
        return error_nomem(err);
    TRY(program_visit_examples(program, op - program->ops, survey_scale, survey, err));
    follow->scale = usual_scale(&survey->scales);
    *learned = (struct type){.rank = 1, .dims = {(int64_t)double_bits(follow->scale)}};
    op->learned_as = learned;
    /* Where the shape is unlikely to be a picture's, the leader's size settles the doubt. */
    if (program->warning && program->warned_step == op->step) {
        if (survey->odd.height)
            return refuse_axes(program, survey, err);
        program->warning = NULL;
    }
    return survey->odd.height && !program->warning ? warn_of_aspect(program, survey, err) : FEEDFS_OK;
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    const struct follow *follow = op->args;
    struct survey survey = {.op = op};
    if (follow->as == FOLLOW_PICTURE && program->holds_indices)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "blending palette indices would make up classes; write `as: labels`");
    program->holds_indices |= follow->as == FOLLOW_LABELS;
    follow_compile(program, op);
    TRY(op_take_fill(op, &follow->fill, program->memory, err));
    if (!op->fill && !(op->fill = arena_zeroed(program->memory, 1, type_pixel_size(&op->in))))
        return error_nomem(err);
    if (!follow->scale)
        TRY(learn_scale(program, op, &survey, err));
    struct extent size = follow->leader->size;
    op->out.picture.size = program->usual_size = size.height ? scaled(size, follow->scale) : size;
    if (size.height)
        return FEEDFS_OK;
    TRY(program_visit_examples(program, program->op_count, survey_size, &survey, err));
    uint64_t usual = majority_winner(&survey.sizes, 0);
    program->usual_size = (struct extent){(int64_t)(usual >> 32), (uint32_t)usual};
    return FEEDFS_OK;
}

static struct reach reach(const struct op *op, struct extent size)
{
    (void)size;
    const struct follow *follow = op->args;
    struct reach all = {.draws = follow->is_random ? COUNTLESS_DRAWS : 1,
                        .blends = follow->as == FOLLOW_PICTURE};
    for (const struct op *other = follow->leader->own; other < follow->leader->end; other++) {
        if (!other->type->motions)
            continue;
        struct reach one = other->type->reach(other, other->in.picture.size);
        all.pads |= one.pads;
        all.overshoot += one.overshoot * (1 + 2 * all.overshoot);
    }
    return all;
}

const struct step_type follow_pictures = {
    FOLLOW_TABLE,       .takes = TAKES_PICTURES, .effect = EFFECT_MOVES, .flags = OP_RESIZES,
    .compile = compile, .apply = move_all,       .reach = reach};
