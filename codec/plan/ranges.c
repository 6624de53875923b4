/* Ranges are followed by running the ops themselves on flat lists of values. Up to the first blend the lists
 * are the pixels, and after it the ends of the ranges. A step may treat each place on the last axis, a lane,
 * in its own way, so each lane has its own range. */
#include "codec/plan/ranges.h"

#include <math.h>

#include "codec/image/resize.h"
#include "codec/steps/arrays.h"
#include "codec/steps/finish.h"

/* A range of integers is tried value by value up to these sizes. */
#define MOST_LISTED_ROWS (1 << 16)
#define MOST_LISTED_VALUES (1 << 20)

#define NUMBERS_AT_ONCE 4096

#define BLEND_ROUNDING 0x1p-30 /* more than sums in float64 lose, and less than float32 shows */

/* The range from -inf to inf also holds NaN. A NaN widens a range to that. */
struct range {
    union wide low, high;
    bool seen;
};

struct ranges {
    feedfs_dtype dtype;
    size_t lanes; /* 1 stands for all */
    struct range *of;
};

struct walk {
    const struct op *ops;
    size_t op_count;
    const struct reach *reach;
    struct arena memory; /* for the ranges */
    struct run *run;
};

static struct reach reach_when_run(const struct op *op, const struct value *value)
{
    struct reach all = {.draws = 1, .pads = (op->flags & OP_BLANKS) != 0};
    struct dims shape;
    if (op->type->reach_on_axes) {
        bool is_known = value && array_shape(&op->in, value, &shape, NULL) == FEEDFS_OK;
        return op->type->reach_on_axes(op, is_known ? shape.of : NULL);
    }
    if (!op->type->reach)
        return all;
    if (!value)
        return op->type->reach(op, (struct extent){0});
    const struct picture *pictures = value->items;
    for (size_t i = 0; i < value->count; i++) {
        struct reach one = op->type->reach(op, picture_extent(&pictures[i]));
        all = (struct reach){max_u64(all.draws, one.draws), all.pads || one.pads, all.blends || one.blends,
                             fmax(all.overshoot, one.overshoot)};
        /* Frames of two sizes share a key, but not a list of places, so their draws cannot be numbered. */
        bool crops_at_random = op->flags & OP_CROPS && op->flags & OP_RANDOM;
        if (crops_at_random && !extent_equal(picture_extent(&pictures[i]), picture_extent(pictures)))
            all.draws = COUNTLESS_DRAWS;
    }
    return all;
}

struct reach op_reach(const struct op *op, const struct value *value)
{
    struct reach reach = reach_when_run(op, value);
    reach.draws = op->gate ? COUNTLESS_DRAWS : reach.draws;
    return reach;
}

/* The lanes that the op needs, where there are `lanes` before it. */
static size_t lanes_for(const struct walk *walk, size_t index, size_t lanes)
{
    const struct op *op = &walk->ops[index];
    /* Without channels the last axis is the width, and pixels move along that. */
    if (op->out.form == FORM_PICTURES)
        return op->out.picture.channel_axis ? lanes : 1;
    if (axes_have(&op->axes, op->in.rank - 1) ||
        (op->flags & OP_SELECTS && op->in.form == FORM_NUMBERS && op->in.rank == 1))
        return 1;
    if (!(op->flags & OP_BY_LANE))
        return lanes;
    if (op->in.form == FORM_NUMBERS)
        return type_last_dim(&op->in);
    return op->in.picture.channel_axis ? op->in.picture.channels : type_last_dim(&op->out);
}

static feedfs_status start_ranges(struct walk *walk, struct ranges *ranges, feedfs_dtype dtype, size_t lanes)
{
    *ranges = (struct ranges){dtype, lanes, arena_zeroed(&walk->memory, lanes, sizeof *ranges->of)};
    return ranges->of ? FEEDFS_OK : error_nomem(walk->run->err);
}

static inline bool is_less(union wide a, union wide b, feedfs_dtype widest)
{
    if (widest == FEEDFS_FLOAT64)
        return a.real < b.real;
    return widest == FEEDFS_UINT64 ? a.natural < b.natural : a.integer < b.integer;
}

/* Widens the ranges to hold the values, which have their dtype and go round their lanes. */
static feedfs_status include(struct ranges ranges, struct value values, struct run *run)
{
    feedfs_dtype widest = dtype_widest(ranges.dtype);
    union wide *items;
    TRY(cast_to_scratch(&items, widest, &values, ranges.dtype, run));
    for (size_t lane = 0; lane < ranges.lanes; lane++) {
        struct range range = ranges.of[lane];
        for (size_t i = lane; i < values.count; i += ranges.lanes) {
            if (widest == FEEDFS_FLOAT64 && isnan(items[i].real))
                range = (struct range){{.real = -INFINITY}, {.real = INFINITY}, true};
            if (!range.seen || is_less(items[i], range.low, widest))
                range.low = items[i];
            if (!range.seen || is_less(range.high, items[i], widest))
                range.high = items[i];
            range.seen = true;
        }
        ranges.of[lane] = range;
    }
    return FEEDFS_OK;
}

/* Widens one lane's range to hold values of any dtype. They must fit the range's. */
static feedfs_status widen_lane(struct ranges ranges, size_t lane, struct value values, feedfs_dtype from,
                                struct run *run)
{
    struct value fitted = {.count = values.count};
    TRY(cast_to_scratch(&fitted.items, ranges.dtype, &values, from, run));
    return include((struct ranges){ranges.dtype, 1, &ranges.of[lane]}, fitted, run);
}

/* How many rows list every value of the ranges, or 0 if they are too many. */
static size_t rows_to_list(struct ranges ranges)
{
    uint64_t span = 0;
    for (size_t lane = 0; lane < ranges.lanes; lane++)
        span = max_u64(span, ranges.of[lane].high.natural - ranges.of[lane].low.natural);
    bool few = span < MOST_LISTED_ROWS && (span + 1) * ranges.lanes <= MOST_LISTED_VALUES;
    return few && !dtype_is_float(ranges.dtype) ? span + 1 : 0;
}

/* Makes rows with a value for each lane. `listed` rows count up from the low ends. If `listed` is 0, there
 * are three: the low ends, the high ends, and NaN where a range holds it. */
static feedfs_status write_rows(struct value *out, struct ranges ranges, size_t listed, struct run *run)
{
    union wide *items;
    size_t rows = listed ? listed : 3, lanes = ranges.lanes;
    TRY(op_allocate(run, rows * lanes, sizeof *items, &items));
    for (size_t lane = 0; lane < lanes; lane++) {
        struct range range = ranges.of[lane];
        for (size_t row = 0; row < listed; row++)
            items[row * lanes + lane].natural =
                range.low.natural + min_u64(row, range.high.natural - range.low.natural);
        if (!listed) {
            items[lane] = range.low;
            items[lanes + lane] = range.high;
            bool anything =
                dtype_is_float(ranges.dtype) && range.low.real == -INFINITY && range.high.real == INFINITY;
            items[2 * lanes + lane] = anything ? (union wide){.real = NAN} : range.low;
        }
    }
    *out = (struct value){.count = rows * lanes};
    return cast_to_scratch(&out->items, ranges.dtype, &(struct value){.items = items, .count = out->count},
                           dtype_widest(ranges.dtype), run);
}

/* Gives each of `lanes` lanes the range of all the old ones. */
static feedfs_status regroup(struct walk *walk, struct ranges *ranges, size_t lanes)
{
    struct value ends;
    TRY(write_rows(&ends, *ranges, 0, walk->run));
    TRY(start_ranges(walk, ranges, ranges->dtype, lanes));
    TRY(widen_lane(*ranges, 0, ends, ranges->dtype, walk->run));
    for (size_t lane = 1; lane < lanes; lane++)
        ranges->of[lane] = ranges->of[0];
    return FEEDFS_OK;
}

/* The first op from `from` on that does not map or move each value by itself, in the same lanes. */
static size_t stretch_end(const struct walk *walk, size_t from, size_t lanes)
{
    while (from < walk->op_count && !walk->reach[from].blends && !walk->ops[from].gate &&
           walk->ops[from].type->effect != EFFECT_REPLACES && lanes_for(walk, from, lanes) == lanes)
        from++;
    return from;
}

/* Runs a stretch of ops on rows of values, and includes the results in `after`. */
static feedfs_status pass_rows(struct walk *walk, size_t from, size_t to, struct value rows,
                               struct ranges after)
{
    struct run *run = walk->run;
    for (const struct op *op = walk->ops + from; op < walk->ops + to; op++) {
        if (op->type->effect != EFFECT_MOVES)
            TRY(op_blame(op, (op->in.form == FORM_PICTURES ? finish_values : op->run)(op, &rows, run),
                         run->err));
    }
    TRY(include(after, rows, run));
    arena_reset(&run->scratch);
    return FEEDFS_OK;
}

/* Whole rows of `lanes` values that hold all of the op's fill. */
static feedfs_status write_fill(struct value *rows, const struct op *op, size_t lanes, struct run *run)
{
    size_t size = dtype_size(op->out.dtype),
           values = op->out.form == FORM_PICTURES ? op->out.picture.channels : 1;
    uint8_t *items;
    *rows = (struct value){.count = lanes % values ? lanes * values : lanes};
    TRY(op_allocate(run, rows->count, sizeof(union wide), &items));
    rows->items = memset(items, 0, rows->count * sizeof(union wide));
    if (op->fill)
        fill_with_item(items, rows->count * size, op->fill, values * size);
    return FEEDFS_OK;
}

static feedfs_status pass_padding(struct walk *walk, size_t from, size_t to, struct ranges after)
{
    for (size_t i = from; i < to; i++) {
        struct value fill;
        if (!walk->reach[i].pads)
            continue;
        TRY(write_fill(&fill, &walk->ops[i], after.lanes, walk->run));
        TRY(pass_rows(walk, i + 1, to, fill, after));
    }
    return FEEDFS_OK;
}

static feedfs_status pass_ranges(struct walk *walk, size_t from, size_t to, size_t listed,
                                 struct ranges *ranges)
{
    struct value rows;
    TRY(write_rows(&rows, *ranges, listed, walk->run));
    TRY(start_ranges(walk, ranges, walk->ops[to - 1].out.dtype, ranges->lanes));
    TRY(pass_rows(walk, from, to, rows, *ranges));
    return pass_padding(walk, from, to, *ranges);
}

static feedfs_status blend_lane(struct reach reach, struct ranges ranges, size_t lane, struct run *run)
{
    struct range range = ranges.of[lane];
    double ends[2];
    run->kernels->cast(ends, FEEDFS_FLOAT64, (const union wide[]){range.low, range.high},
                       dtype_widest(ranges.dtype), 2);
    double overshoot = reach.overshoot > 0 ? (ends[1] - ends[0]) * reach.overshoot : 0;
    ends[0] -= overshoot + fabs(ends[0]) * BLEND_ROUNDING;
    ends[1] += overshoot + fabs(ends[1]) * BLEND_ROUNDING;
    resize_saturate(ends, 2, ranges.dtype, true);
    return widen_lane(ranges, lane, (struct value){.items = ends, .count = 2}, FEEDFS_FLOAT64, run);
}

/* Widens one lane of `after` to all that the op says it can make of values between the ends. */
static feedfs_status bound_lane(const struct op *op, struct wide_values ends, struct ranges after,
                                size_t lane, struct run *run)
{
    TRY(op->type->bound(op, lane, &ends, run));
    return widen_lane(after, lane, (struct value){.items = ends.items, .count = ends.count}, ends.dtype, run);
}

static feedfs_status bound_all_lanes(struct walk *walk, const struct op *op, struct ranges *ranges)
{
    struct value rows;
    struct wide_values ends = {.dtype = dtype_widest(ranges->dtype)};
    TRY(write_rows(&rows, *ranges, 0, walk->run));
    TRY(cast_to_scratch(&ends.items, ends.dtype, &rows, ranges->dtype, walk->run));
    ends.count = rows.count;
    TRY(start_ranges(walk, ranges, op->out.dtype, 1));
    return bound_lane(op, ends, *ranges, 0, walk->run);
}

/* Takes the ranges through the op at *at, or through several, and moves *at past them. */
static feedfs_status advance(struct walk *walk, size_t *at, struct ranges *ranges)
{
    size_t index = (*at)++, lanes = lanes_for(walk, index, ranges->lanes);
    const struct op *op = &walk->ops[index];
    struct run *run = walk->run;
    if (lanes != ranges->lanes)
        TRY(regroup(walk, ranges, lanes));
    struct ranges before = *ranges;
    if (op->type->effect == EFFECT_REPLACES) {
        TRY(op_blame(op, bound_all_lanes(walk, op, ranges), run->err));
        return pass_padding(walk, index, *at, *ranges);
    }
    if (walk->reach[index].blends) {
        TRY(pass_padding(walk, index, *at, before)); /* the fill may be blended too */
        for (size_t lane = 0; lane < lanes; lane++)
            TRY(blend_lane(walk->reach[index], before, lane, run));
        return FEEDFS_OK;
    }
    if (op->type->effect != EFFECT_SCATTERS)
        return pass_ranges(walk, index, *at, 0, ranges);
    if (rows_to_list(before)) {
        *at = max_u64(stretch_end(walk, index, lanes), *at);
        return pass_ranges(walk, index, *at, rows_to_list(before), ranges);
    }
    TRY(start_ranges(walk, ranges, op->out.dtype, lanes));
    for (size_t lane = 0; lane < lanes; lane++) {
        union wide items[] = {before.of[lane].low, before.of[lane].high, before.of[lane].high};
        struct wide_values ends = {items, COUNT_OF(items), dtype_widest(before.dtype)};
        TRY(op_blame(op, bound_lane(op, ends, *ranges, lane, run), run->err));
    }
    return FEEDFS_OK;
}

/* A row may also pass the op by, with the values that it had. */
static feedfs_status advance_or_pass(struct walk *walk, size_t *at, struct ranges *ranges)
{
    struct ranges before = *ranges;
    struct value ends;
    bool is_gated = walk->ops[*at].gate;
    TRY(advance(walk, at, ranges));
    if (!is_gated)
        return FEEDFS_OK;
    if (before.lanes != ranges->lanes)
        TRY(regroup(walk, &before, ranges->lanes));
    TRY(write_rows(&ends, before, 0, walk->run));
    return include(*ranges, ends, walk->run);
}

/* Runs the pixels, a row at a time, through the first ops that treat each value by itself. Sets *at to the
 * op after those. */
static feedfs_status start_from_pixels(struct walk *walk, const struct value *value, size_t *at,
                                       struct ranges *ranges)
{
    const struct type *type = &walk->ops[0].in;
    size_t channels = type->picture.channels;
    *at = stretch_end(walk, 0, channels);
    TRY(start_ranges(walk, ranges, *at ? walk->ops[*at - 1].out.dtype : type->dtype, channels));
    const struct picture *pictures = value->items;
    for (const struct picture *picture = pictures; picture < pictures + value->count; picture++) {
        for (size_t y = 0; y < picture->height; y++) {
            struct value row = {.items = picture->pixels + y * picture->stride,
                                .count = picture->width * channels};
            TRY(pass_rows(walk, 0, *at, row, *ranges));
        }
    }
    return pass_padding(walk, 0, *at, *ranges);
}

/* The same for numbers, some whole lists of the last axis at a time. */
static feedfs_status start_from_numbers(struct walk *walk, const struct value *value, size_t *at,
                                        struct ranges *ranges)
{
    const struct type *type = &walk->ops[0].in;
    size_t lanes = lanes_for(walk, 0, type_last_dim(type) == DIM_RAGGED ? 1 : type_last_dim(type));
    *at = stretch_end(walk, 0, lanes);
    TRY(start_ranges(walk, ranges, *at ? walk->ops[*at - 1].out.dtype : type->dtype, lanes));
    for (size_t done = 0, most = round_up(NUMBERS_AT_ONCE, lanes); done < value->count; done += most) {
        struct value rows = {.items = (const uint8_t *)value->items + done * dtype_size(type->dtype),
                             .count = min_u64(most, value->count - done)};
        TRY(pass_rows(walk, 0, *at, rows, *ranges));
    }
    return pass_padding(walk, 0, *at, *ranges);
}

/* In every dtype, these four bit patterns include its least and greatest value, or else a NaN. */
static feedfs_status start_from_anything(struct walk *walk, struct ranges *ranges)
{
    feedfs_dtype dtype = walk->ops[0].in.dtype;
    uint64_t top = UINT64_C(1) << (8 * dtype_size(dtype) - 1), patterns[] = {0, top - 1, top, UINT64_MAX};
    TRY(start_ranges(walk, ranges, dtype, 1));
    for (size_t i = 0; i < COUNT_OF(patterns); i++)
        TRY(include(*ranges, (struct value){.items = &patterns[i], .count = 1}, walk->run));
    return FEEDFS_OK;
}

feedfs_status ranges_check(const struct op *ops, size_t op_count, const struct reach *reach,
                           const struct value *value, struct run *run)
{
    if (value && value->count == 0)
        return FEEDFS_OK;
    struct walk walk = {.ops = ops, .op_count = op_count, .reach = reach, .run = run};
    struct ranges ranges;
    size_t at = 0;
    feedfs_status status = value ? (ops->in.form == FORM_PICTURES ? start_from_pixels : start_from_numbers)(
                                       &walk, value, &at, &ranges)
                                 : start_from_anything(&walk, &ranges);
    while (status == FEEDFS_OK && at < op_count)
        status = advance_or_pass(&walk, &at, &ranges);
    arena_free(&walk.memory);
    return status;
}
