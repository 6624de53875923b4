#include "codec/plan/leader.h"

#include "codec/plan/compile.h"
#include "codec/plan/moves.h"
#include "codec/plan/record.h"
#include "codec/steps/pictures.h"

feedfs_status leader_take_pictures(struct program *program, feedfs_error *err)
{
    for (size_t i = 0; i < program->op_count; i++) {
        if (program->ops[i].out.form == FORM_PICTURES)
            return FEEDFS_OK;
    }
    const char *warning = program->warning;
    struct type type = *program_type(program);
    program->warning = NULL;
    feedfs_status status = program_take_pictures(program, NULL, &(struct axes){0}, err);
    if (status == FEEDFS_ERR_SPEC || (status == FEEDFS_OK && program->warning))
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "another tensor follows it, but its shape %s is not a picture's [height, width] or [height, "
            "width, channels]; decode_image gives one, and `layout: chw` puts the channels first",
            dims_text(type.dims, type.rank).chars);
    program->warning = warning;
    return status;
}

static feedfs_status refuse(const struct plan_tensor *tensor, const struct op *op, feedfs_error *err)
{
    const char *advice = op->flags & OP_SCRAMBLES ? "it shears and shifts; random_rotate can be followed"
                         : op->type->draw         ? "write it without `axes`, or repeat it with `draws_like`"
                                                  : "it rearranges the picture's rows or columns";
    return error_set(err, FEEDFS_ERR_SPEC, "follows: the %s of \"%s\" cannot be followed: %s",
                     op->step ? op->step->type->name : "layout", tensor->name, advice);
}

/* Numbers may be cropped or flipped before they are taken as pictures, but only along other axes. */
static feedfs_status check_start(const struct plan_tensor *tensor, const struct op *first, feedfs_error *err)
{
    const struct op *taking = first - 1;
    for (const struct op *op = tensor->ops; op < taking && taking->in.form == FORM_NUMBERS; op++) {
        int height = taking->out.rank + op->in.rank - taking->in.rank;
        bool is_reshaped = false;
        for (const struct op *later = op + 1; later < taking; later++)
            is_reshaped |= later->axes.count && !later->type->draw;
        bool moves = op->type->reach_on_axes &&
                     (is_reshaped || op_moves_along(op, height) || op_moves_along(op, height + 1));
        bool cuts_rows = op->flags & OP_SELECTS && op->in.form == FORM_NUMBERS && height == 0 &&
                         !is_reshaped && op->out.rank == taking->in.rank;
        bool is_shuffled = op->gate && op->axes.count && !op->type->draw; /* a transposition by chance */
        if (moves || cuts_rows || is_shuffled)
            return refuse(tensor, op, err);
    }
    return FEEDFS_OK;
}

/* Moves *height past the op. False if the op does more to the picture than its `motions` say. */
static bool keeps_picture(const struct op *op, int *height)
{
    if (op->in.form == FORM_PICTURES) {
        *height = op->out.rank;
        if (op->out.form == FORM_NUMBERS)
            *height = op->in.rank + finish_puts_channels_first(op);
        return !(op->flags & OP_SCRAMBLES);
    }
    if (op->out.form == FORM_PICTURES)
        return *height == op->out.rank;
    if (!op->type->name) /* it casts, or holds axes to their sizes */
        return true;
    if (op_moves_along(op, *height) || op_moves_along(op, *height + 1) ||
        (op->flags & OP_SELECTS && *height == 0))
        return false;
    int width = op_follow_axis(op, *height + 1);
    *height = op_follow_axis(op, *height);
    return *height >= 0 && width == *height + 1;
}

static int level_of(const struct type *type, int axis)
{
    int level = 0;
    for (int earlier = 0; earlier < axis; earlier++)
        level += type->dims[earlier] == DIM_RAGGED;
    return level;
}

static void add_padding(const struct leader *leader, struct route *route, const struct run *run)
{
    const struct plan_leader *whole = (const struct plan_leader *)leader;
    const struct plan_tensor *tensor = whole->tensor;
    const struct spec_pad *pad = &tensor->spec->pad;
    int64_t size[2] = {route_end(route).height, route_end(route).width}, kept[2], room[2], cut[2], gap[2];
    for (int side = 0; side < 2; side++) {
        int axis = whole->height_axis + side, level = level_of(&tensor->type, axis);
        kept[side] = room[side] = size[side];
        if (tensor->type.dims[axis] == DIM_RAGGED) {
            kept[side] = (int64_t)tensor_stored_length(tensor, level, size[side]);
            room[side] =
                run->placements
                    ? (int64_t)run->placements[tensor->output].leading[1 + axis]
                    : (int64_t)tensor_padded_width(tensor, level, pad_size(&pad->to, level) ?: size[side]);
        }
        cut[side] = pad->truncate == TRUNCATE_LEFT ? size[side] - kept[side] : 0;
        gap[side] = pad->on_left ? room[side] - kept[side] : 0;
    }
    route_add(route, &(struct motion){MOTION_CROP, .region = {cut[0], cut[1], kept[0], kept[1]}});
    route_add(route, &(struct motion){MOTION_CROP, .region = {-gap[0], -gap[1], room[0], room[1]}});
}

static void take_padding(struct plan_leader *whole, const struct follow *follow)
{
    const struct plan_tensor *tensor = whole->tensor;
    for (int axis = whole->height_axis; tensor->storage == STORAGE_PADDED && axis < whole->height_axis + 2;
         axis++) {
        if (tensor->type.dims[axis] != DIM_RAGGED)
            continue;
        whole->leader.add_padding = add_padding;
        whole->leader.pads_by_batch |= !pad_size(&tensor->spec->pad.to, level_of(&tensor->type, axis)) &&
                                       (follow->units == UNITS_FRACTION || tensor->spec->pad.on_left);
    }
}

static feedfs_status trace_ops(struct plan_leader *whole, const struct follow *follow, feedfs_error *err)
{
    const struct plan_tensor *tensor = whole->tensor;
    struct leader *leader = &whole->leader;
    const struct op *op = tensor->ops;
    origin_add_digest(&whole->digest, &tensor->origin);
    for (; op->in.form != FORM_PICTURES; op++) { /* a tensor that is followed has pictures */
        if (op->step)
            step_add_digest(&whole->digest, op->step);
        type_add_digest(&whole->digest, &op->out);
    }
    TRY(check_start(tensor, op, err));
    *leader =
        (struct leader){tensor->name, op, tensor->ops + tensor->op_count - tensor->has_copies, .own = op};
    for (; op < leader->end; op++) {
        bool is_shared = false;
        for (size_t i = 0; i < follow->shared_steps; i++)
            is_shared |= op->step == &tensor->spec->steps[i];
        if (!keeps_picture(op, &whole->height_axis) && !(is_shared && op->flags & OP_SCRAMBLES))
            return refuse(tensor, op, err);
        leader->own = is_shared ? op + 1 : leader->own;
        leader->size = op->in.form == FORM_PICTURES ? op->in.picture.size : leader->size;
    }
    whole->height_axis += tensor->has_copies;
    take_padding(whole, follow);
    return FEEDFS_OK;
}

feedfs_status leader_compile(struct origin *origin, const struct follow *follow,
                             const struct plan_tensor *tensor, struct arena *memory, feedfs_error *err)
{
    struct plan_leader *leader = arena_zeroed(memory, 1, sizeof *leader);
    struct slice *names = arena_zeroed(memory, origin->sizes.count + 1, sizeof *names);
    if (!leader || !names)
        return error_nomem(err);
    for (size_t i = 0; i < origin->sizes.count; i++)
        names[i] = origin->sizes.names[i];
    names[origin->sizes.count] = slice_of(""); /* which no shape can name */
    origin->sizes = (struct size_features){names, origin->sizes.count + 1};
    origin->leader = leader;
    leader->tensor = tensor;
    return trace_ops(leader, follow, err);
}

const struct follow *tensor_follow(const struct plan_tensor *tensor)
{
    const struct spec_tensor *spec = tensor->spec;
    const struct step *step = steps_find_follow(spec->steps, spec->step_count);
    for (const struct step *later = step; step && ++later < spec->steps + spec->step_count;) {
        bool keeps_places = later->type->takes == TAKES_PICTURES
                                ? !later->type->motions && step_draw_kind(later) != DRAW_MOVES
                                : step_flags(later) & OP_SAME_SHAPE;
        if (!keeps_places)
            return NULL;
    }
    return step_follow(step);
}

void follower_judge_pad(struct plan_tensor *tensor)
{
    const struct follow *follow = tensor_follow(tensor);
    if (!follow || follow->as > FOLLOW_LABELS || tensor->storage != STORAGE_PADDED ||
        !tensor->origin.leader->leader.add_padding || tensor->warning)
        return;
    const struct spec_pad *own = &tensor->spec->pad, *other = &tensor->origin.leader->tensor->spec->pad;
    if (own->on_left != other->on_left ||
        (own->truncate == TRUNCATE_LEFT) != (other->truncate == TRUNCATE_LEFT))
        tensor->warning =
            "its `pad` has another `side` or `truncate` than its leader's, which takes the two out of line";
    else if (follow->fill.count == 1 && follow->fill.items->real != 0 && own->value.real == 0)
        tensor->warning = "`pad` adds zeros, and not the `fill` of `follows`; give it that `value` too";
    tensor->warning_line = own->line;
}

static feedfs_status measure_turn(const struct plan_leader *leader, struct value value, struct extent *size,
                                  struct run *run)
{
    const struct plan_tensor *tensor = leader->tensor;
    size_t count = leader->leader.ops - tensor->ops;
    TRY(tensor_run_ops(tensor, min_u64(tensor->fixed_ops, count), count, NULL, &value, run));
    for (size_t i = 0; i < value.count; i++) {
        struct extent own = picture_extent((const struct picture *)value.items + i);
        if (size->height && !extent_equal(own, *size)) {
            error_format(run->err, FEEDFS_ERR_DATA, 0,
                         "its pictures are [%" PRId64 ", %" PRId64 "] and [%" PRId64 ", %" PRId64
                         "], and `follows` needs one size in a record",
                         size->height, size->width, own.height, own.width);
            return tensor_blame(tensor, FEEDFS_ERR_DATA, run->err);
        }
        *size = own;
    }
    return FEEDFS_OK;
}

/* The size is cached with the follower, so it must hold for whichever frames a row takes. */
static feedfs_status measure_all(const struct plan_leader *leader, const struct feature *found,
                                 struct extent *size, struct run *run)
{
    const struct plan_tensor *tensor = leader->tensor;
    struct value value;
    TRY(origin_read(&tensor->origin, found, 0, &value, run));
    TRY(tensor_run_ops(tensor, 0, min_u64(tensor->fixed_ops, leader->leader.ops - tensor->ops), NULL, &value,
                       run));
    for (; run->sweep->has_more; run->sweep->turn++) {
        run->sweep->has_more = false;
        TRY(measure_turn(leader, value, size, run));
    }
    return FEEDFS_OK;
}

feedfs_status leader_measure(const struct plan_leader *leader, const struct feature *found,
                             struct ragged *size, struct run *run)
{
    struct extent known = leader->leader.ops->in.picture.size;
    uint32_t *sides;
    if (!known.height) {
        struct run sizing = {.kernels = run->kernels,
                             .scratch = run->scratch,
                             .sweep = &(struct sweep){.has_more = true},
                             .shapes_only = true,
                             .err = run->err};
        feedfs_status status = measure_all(leader, found, &known, &sizing);
        run->scratch = sizing.scratch;
        arena_free(&sizing.temporary);
        TRY(status);
    }
    TRY(op_allocate(run, 2, sizeof *sides, &sides));
    sides[0] = known.height;
    sides[1] = known.width;
    *size = (struct ragged){sides, known.height ? 2 : 0};
    return FEEDFS_OK;
}
