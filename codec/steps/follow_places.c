/* Boxes and points that follow a picture. They are moved in pixels, as float64. */
#include "codec/steps/arrays.h"
#include "codec/steps/follow.h"
#include "codec/steps/learn.h"

/* In pixels. Rounding a stored fraction leaves no more than this of a box that only touches a crop. */
#define MARGIN 0x1p-10

#define FARTHEST 0x1p30 /* that a point may lie from the picture, so that any fits int32 */

struct mover {
    const struct follow *follow;
    struct route route;
    struct place_xy unit_before, unit_after; /* in pixels */
};

static struct place_xy unit_of(const struct follow *follow, struct extent size)
{
    if (follow->units == UNITS_PIXELS)
        return (struct place_xy){1, 1};
    return (struct place_xy){(double)size.width, (double)size.height};
}

static bool is_y_first(const struct follow *follow)
{
    return follow->format == FORMAT_YXYX || follow->format == FORMAT_YX;
}

static struct box read_box(const struct follow *follow, const double *in, struct place_xy unit)
{
    int x = is_y_first(follow), y = !x;
    bool has_sizes = follow->format == FORMAT_XYWH;
    return (struct box){in[x] * unit.x, in[y] * unit.y, (in[2 + x] + (has_sizes ? in[x] : 0)) * unit.x,
                        (in[2 + y] + (has_sizes ? in[y] : 0)) * unit.y};
}

/* Returns whether it is visible. */
static bool move_box(const struct mover *mover, const double *in, float *out)
{
    struct box box = read_box(mover->follow, in, mover->unit_before);
    bool is_known = !isnan(box.left) && !isnan(box.top) && !isnan(box.right) && !isnan(box.bottom);
    box = is_known ? route_move_box(&mover->route, box) : (struct box){0};
    int x = is_y_first(mover->follow), y = !x;
    bool has_sizes = mover->follow->format == FORMAT_XYWH;
    out[x] = (float)(box.left / mover->unit_after.x);
    out[y] = (float)(box.top / mover->unit_after.y);
    out[2 + x] = (float)((box.right - (has_sizes ? box.left : 0)) / mover->unit_after.x);
    out[2 + y] = (float)((box.bottom - (has_sizes ? box.top : 0)) / mover->unit_after.y);
    return box.right - box.left > MARGIN && box.bottom - box.top > MARGIN &&
           (has_sizes || (out[2] > out[0] && out[3] > out[1]));
}

static float limit(double place)
{
    return (float)fmax(fmin(place, FARTHEST), -FARTHEST);
}

/* A third number, as in COCO's keypoints, is kept. Its 0 means that the point is not labelled. */
static bool move_point(const struct mover *mover, const double *in, float *out, size_t width)
{
    int x = is_y_first(mover->follow), y = !x;
    struct place_xy place = {in[x] * mover->unit_before.x, in[y] * mover->unit_before.y};
    bool is_known = isfinite(in[0]) && isfinite(in[1]),
         stays = route_move_place(&mover->route, &place, MARGIN);
    out[x] = is_known ? limit(place.x / mover->unit_after.x) : NAN;
    out[y] = is_known ? limit(place.y / mover->unit_after.y) : NAN;
    if (width > 2)
        out[2] = isnan(in[2]) ? NAN : limit(in[2]);
    return stays && (width == 2 || in[2] > 0);
}

/* Swaps within each list along the axis before the last. Lists are checked whether or not they are mirrored.
 */
static feedfs_status swap_points(const struct op *op, const struct value *value, double *points, bool mirrors,
                                 feedfs_error *err)
{
    const struct swaps *swaps = &((const struct follow *)op->args)->swaps;
    size_t width = type_last_dim(&op->in);
    int64_t length = op->in.dims[op->in.rank - 2];
    const uint32_t *lengths =
        length == DIM_RAGGED ? value->ragged[type_ragged_axes(&op->in) - 1].lengths : NULL;
    for (double *list = points; list < points + value->count; list += length * width) {
        length = lengths ? *lengths++ : length;
        for (size_t i = 0; i < swaps->count && length > 0; i += 2) {
            size_t a = swaps->places[i], b = swaps->places[i + 1];
            if ((int64_t)max_u64(a, b) >= length)
                return error_set(err, FEEDFS_ERR_DATA,
                                 "`swap` names point %" PRIu64 ", and the list has %" PRId64
                                 ", counted from 0",
                                 max_u64(a, b), length);
            for (size_t at = 0; mirrors && at < width; at++) {
                double kept = list[a * width + at];
                list[a * width + at] = list[b * width + at];
                list[b * width + at] = kept;
            }
        }
    }
    return FEEDFS_OK;
}

static feedfs_status move_all(const struct op *op, struct value *value, struct run *run)
{
    const struct follow *follow = op->args;
    struct mover mover;
    struct value before = *value;
    size_t width = type_last_dim(&op->in), count = value->count / width;
    bool marks = op->type == &follow_visibility;
    value->count = marks ? count : value->count;
    if (run->shapes_only || count == 0)
        return FEEDFS_OK;

    mover.follow = follow;
    TRY(follow_route(follow, value, &mover.route, run));
    if (follow->leader->add_padding)
        follow->leader->add_padding(follow->leader, &mover.route, run);
    mover.unit_before = unit_of(follow, mover.route.sizes[0]);
    mover.unit_after = unit_of(follow, route_end(&mover.route));
    double *in;
    uint8_t *out;
    TRY(op_allocate(run, before.count, sizeof *in, &in));
    TRY(op_output(run, value->count, dtype_size(op->out.dtype), &out));
    run->kernels->cast(in, FEEDFS_FLOAT64, before.items, op->in.dtype, before.count);
    if (follow->swaps.count) {
        struct affine map = route_map(&mover.route);
        TRY(swap_points(op, &before, in, map.xx * map.yy < map.xy * map.yx, run->err));
    }
    for (size_t i = 0; i < count; i++) {
        float moved[4];
        bool is_visible = follow->as == FOLLOW_BOXES ? move_box(&mover, in + i * width, moved)
                                                     : move_point(&mover, in + i * width, moved, width);
        if (marks)
            out[i] = is_visible;
        else
            memcpy(out + i * width * sizeof *moved, moved, width * sizeof *moved);
    }
    value->items = out;
    return FEEDFS_OK;
}

struct survey {
    const struct op *op;
    size_t count, past_two, inside_out; /* of the places that are not all zeros */
};

static void survey_places(void *state, const struct value *value)
{
    struct survey *survey = state;
    const struct follow *follow = survey->op->args;
    size_t width = type_last_dim(&survey->op->in), size = dtype_size(survey->op->in.dtype);
    for (size_t at = 0; at < value->count; at += width) {
        double in[4] = {0};
        kernels_best()->cast(in, FEEDFS_FLOAT64, (const uint8_t *)value->items + at * size,
                             survey->op->in.dtype, follow->as == FOLLOW_BOXES ? 4 : 2);
        double most = fmax(fmax(in[0], in[1]), fmax(in[2], in[3]));
        struct box box = read_box(follow, in, (struct place_xy){1, 1});
        survey->count += most > 0;
        survey->past_two += most > 2;
        survey->inside_out +=
            most > 0 && follow->as == FOLLOW_BOXES && (box.right < box.left || box.bottom < box.top);
    }
}

/* Wrong units or a wrong format would give batches that look sound. */
static feedfs_status judge_first_records(struct program *program, const struct op *op, feedfs_error *err)
{
    const struct follow *follow = op->args;
    struct survey survey = {.op = op};
    const char *doubt = NULL;
    TRY(program_visit_values(program, op - program->ops, survey_places, &survey, err));
    if (follow->units == UNITS_FRACTION && 2 * survey.past_two > survey.count)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "most places in the first records are past 2, so they are no fractions of the "
                         "picture; add `units: pixels`");
    if (follow->units == UNITS_PIXELS && survey.count > 0 && survey.past_two == 0)
        doubt = "no place in the first records is past 2; if they are fractions of the picture, remove "
                "`units: pixels`";
    if (10 * survey.inside_out > survey.count)
        doubt =
            "many boxes in the first records end before they start; check `format`, and the order in `from`";
    if (doubt && !program->warning) {
        program->warning = doubt;
        program->warned_step = op->step;
    }
    return FEEDFS_OK;
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    const struct follow *follow = op->args;
    int64_t width = type_last_dim(&op->in);
    bool is_box = follow->as == FOLLOW_BOXES;
    if (is_box ? width != 4 : width != 2 && width != 3)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "%s need a last axis of %s, and the shape is %s; write `shape: [-1, %d]`, or list a "
                         "feature for each number in `from` with `shape: [-1]`",
                         is_box ? "boxes" : "points", is_box ? "4" : "2 or 3",
                         dims_text(op->in.dims, op->in.rank).chars, is_box ? 4 : 2);
    if (follow->swaps.count && op->in.rank < 2)
        return error_set(err, FEEDFS_ERR_SPEC, "`swap` needs a list of points, and this is one");
    if (follow->swaps.count && op->in.dims[op->in.rank - 2] != DIM_RAGGED) {
        for (size_t i = 0; i < follow->swaps.count; i++) {
            if (follow->swaps.places[i] >= op->in.dims[op->in.rank - 2])
                return error_set(err, FEEDFS_ERR_SPEC,
                                 "`swap` names point %" PRIu32 ", and the shape is %s, counted from 0",
                                 follow->swaps.places[i], dims_text(op->in.dims, op->in.rank).chars);
        }
    }
    follow_compile(program, op);
    if (follow->leader->pads_by_batch)
        op->flags |= OP_BY_BATCH;
    program->is_picture = false;
    op->out.item_rank = -1;
    if (op->type != &follow_visibility)
        return judge_first_records(program, op, err);
    op->out.rank--;
    return FEEDFS_OK;
}

static feedfs_status bound(const struct op *op, size_t lane, struct wide_values *ends, struct run *run)
{
    (void)lane, (void)run;
    const struct follow *follow = op->args;
    if (op->type == &follow_visibility)
        return bound_by_count(ends, 2);
    bool is_finite = true;
    for (size_t i = 0; i < ends->count && ends->dtype == FEEDFS_FLOAT64; i++)
        is_finite &= isfinite(ends->items[i].real);
    double side =
        (double)(max_u64(follow->leader->size.height, follow->leader->size.width) ?: MAX_PICTURE_PIXELS);
    *ends = (struct wide_values){ends->items, 2, FEEDFS_FLOAT64};
    ends->items[0].real = follow->as == FOLLOW_BOXES ? 0 : is_finite ? -FARTHEST : NAN;
    ends->items[1].real = follow->as == FOLLOW_POINTS ? FARTHEST : follow->units == UNITS_PIXELS ? side : 1;
    return FEEDFS_OK;
}

const struct step_type follow_places = {FOLLOW_TABLE,       GIVES(FEEDFS_FLOAT32), .effect = EFFECT_REPLACES,
                                        .compile = compile, .apply = move_all,     .bound = bound};

const struct step_type follow_visibility = {FOLLOW_TABLE,       GIVES(FEEDFS_BOOL), .effect = EFFECT_REPLACES,
                                            .compile = compile, .apply = move_all,  .bound = bound};
