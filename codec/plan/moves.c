#include "codec/plan/moves.h"

#include <math.h>

/* With a picture's own axes after those around it. 0 if there is no such axis. */
static int64_t size_of_axis(const struct type *type, int axis)
{
    if (axis < type->rank)
        return type->dims[axis];
    const int64_t own[] = {type->picture.size.height, type->picture.size.width, type->picture.channels};
    return type->form == FORM_PICTURES && axis - type->rank < 3 ? own[axis - type->rank] : 0;
}

static bool crops_or_flips(const struct op *op)
{
    return op->type->draw && (op->type->motions || op->type->reach_on_axes);
}

bool op_moves_along(const struct op *op, int axis)
{
    if (op->flags & OP_SCRAMBLES)
        return axis == op->in.rank || axis == op->in.rank + 1;
    if (!crops_or_flips(op) || op->in.form != FORM_PICTURES)
        return crops_or_flips(op) && axes_have(&op->axes, axis);
    if (op->flags & OP_CROPS)
        return size_of_axis(&op->in, axis) != size_of_axis(&op->out, axis);
    if (op->axes.count)
        return axes_have(&op->axes, axis);
    return axis == op->in.rank + 1 || (axis == op->in.rank && !(op->flags & OP_HAS_PATH));
}

int op_follow_axis(const struct op *op, int axis)
{
    int after = axis;
    if (op->type->name && op->flags & OP_SELECTS)
        return axis - (op->in.rank - op->out.rank);
    for (int i = 0; i < op->axes.count && !op->type->draw; i++)
        after = op->axes.of[i] == axis ? i : after;
    return size_of_axis(&op->out, after) == size_of_axis(&op->in, axis) ? after : -1;
}

static void place_on_picture(struct move *move, const struct picture *picture)
{
    const struct op *op = move->op;
    int height = op->in.rank;
    move->rank = height + (op->in.picture.channel_axis ? 3 : 2);
    move->shape.of[height] = picture->height;
    move->shape.of[height + 1] = picture->width;
    if (op->in.picture.channel_axis)
        move->shape.of[height + 2] = op->in.picture.channels;
    move->result = move->shape;
    move->axes = op->axes.count ? op->axes : (struct axes){1, {height + 1}};
    if (!(op->flags & OP_CROPS))
        return;
    move->axes = (struct axes){2, {height, height + 1}};
    move->result.of[height] = op->out.picture.size.height;
    move->result.of[height + 1] = op->out.picture.size.width;
}

feedfs_status moves_add(struct moves *moves, const struct op *op, const struct value *value,
                        feedfs_error *err)
{
    struct move move = {.op = op, .rank = op->in.rank, .axes = op->axes};
    if (!crops_or_flips(op) || value->count == 0 ||
        (op->in.form == FORM_PICTURES && op->in.rank + 3 > MAX_RANK))
        return FEEDFS_OK;
    TRY(array_shape(&op->in, value, &move.shape, err));
    move.result = move.shape;
    for (int i = 0; i < op->axes.count && op->flags & OP_CUTS; i++)
        move.result.of[op->axes.of[i]] = op->out.dims[op->axes.of[i]];
    if (op->in.form == FORM_PICTURES)
        place_on_picture(&move, value->items);
    moves->has_axes |= op->axes.count > 0;
    if (op->flags & OP_RANDOM || memcmp(&move.shape, &move.result, sizeof move.shape) != 0)
        moves->of[moves->count++] = move;
    return FEEDFS_OK;
}

/* Axes match if they have one place when counted from the start or from the end, past any channels. */
static bool same_axes(const struct move *a, const struct move *b)
{
    const struct move *both[] = {a, b};
    bool from_start = a->axes.count == b->axes.count, from_end = from_start;
    for (int i = 0; i < a->axes.count && i < b->axes.count; i++) {
        int starts[2], ends[2];
        for (int side = 0; side < 2; side++) {
            const struct move *move = both[side];
            bool ends_in_channels = move->rank > 1 && move->shape.of[move->rank - 1] <= MOST_CHANNELS;
            starts[side] = move->axes.of[i] - (!ends_in_channels && move->shape.of[0] <= MOST_CHANNELS);
            ends[side] = move->rank - ends_in_channels - move->axes.of[i];
        }
        from_start &= starts[0] == starts[1];
        from_end &= ends[0] == ends[1];
    }
    return from_start || from_end;
}

static bool same_parts(const struct move *a, const struct move *b)
{
    for (int i = 0; i < a->axes.count && a->op->flags & (OP_CROPS | OP_CUTS); i++) {
        int64_t whole = a->shape.of[a->axes.of[i]], other_whole = b->shape.of[b->axes.of[i]];
        int64_t part = a->result.of[a->axes.of[i]], other_part = b->result.of[b->axes.of[i]];
        /* A fixed crop may keep the same share of another resolution, to within half a place. */
        double apart = fabs((double)part * (double)other_whole - (double)other_part * (double)whole);
        bool same = a->op->flags & OP_RANDOM
                        ? whole == other_whole && (part == other_part || a->op->flags & OP_RESIZES)
                        : 2 * apart <= (double)max_u64(whole, other_whole);
        if (!same)
            return false;
    }
    return true;
}

static void describe(const struct moves *moves, size_t index, struct text *out)
{
    const struct move *move = &moves->of[index];
    int64_t axes[MAX_RANK];
    if (index == moves->count) {
        text_add(out, "nothing there");
        return;
    }
    for (int i = 0; i < move->axes.count; i++)
        axes[i] = move->axes.of[i];
    text_printf(out, "%s on axes %s of %s", move->op->type->name, dims_text(axes, move->axes.count).chars,
                dims_text(move->shape.of, move->rank).chars);
    if (move->op->flags & (OP_CROPS | OP_CUTS))
        text_printf(out, " to %s", dims_text(move->result.of, move->rank).chars);
}

void moves_compare(const struct moves *own, const struct moves *other, const char *model, struct text *fault)
{
    size_t same = 0;
    for (; same < own->count && same < other->count; same++) {
        const struct move *a = &own->of[same], *b = &other->of[same];
        if (strcmp(a->op->type->name, b->op->type->name) != 0 || !same_axes(a, b) || !same_parts(a, b))
            break;
    }
    if (same == own->count && same == other->count)
        return;
    text_add(fault, "it does ");
    describe(own, same, fault);
    text_printf(fault, ", and \"%s\" does ", model);
    describe(other, same, fault);
}
