#include "tools/cli/inspect/picture.h"

#include <math.h>

static bool is_channel_count(uint64_t size)
{
    return size >= 1 && size <= 4;
}

static unsigned axes_of(enum trait_layout layout)
{
    return layout == TRAIT_HW ? 2 : 3;
}

static enum trait_layout guess_layout(const struct shown_column *column, unsigned own_axes)
{
    const struct file_tensor *tensor = column->tensor;
    if (own_axes <= 2)
        return TRAIT_HW;
    if (tensor->rank >= 2 && is_channel_count(tensor->shape[tensor->rank - 1]))
        return TRAIT_HWC;
    bool may_be_planes = tensor->rank >= 4 && is_channel_count(tensor->shape[tensor->rank - 3]);
    return may_be_planes && column->traits->follows.role != TRAIT_AS_LABELS ? TRAIT_CHW : TRAIT_HW;
}

enum trait_layout shown_layout(const struct shown_column *column)
{
    const struct tensor_traits *traits = column->traits;
    if (traits->kind == TRAIT_STRING || traits->follows.format != TRAIT_NO_FORMAT || column->depth == 0)
        return TRAIT_NO_LAYOUT;
    unsigned own_axes = traits->copies ? column->depth - 1 : column->depth;
    enum trait_layout layout = traits->stored.layout ?: guess_layout(column, own_axes);
    return own_axes >= axes_of(layout) ? layout : TRAIT_NO_LAYOUT;
}

unsigned shown_picture_depth(const struct shown_column *column)
{
    return column->depth - axes_of(shown_layout(column));
}

static struct shown_side measure(const struct shown_column *column, struct shown_item item)
{
    struct shown_span children = column_children(column, item.depth, item.index);
    uint64_t size = children.end - children.begin;
    uint64_t padded = item.depth < column->padded_axes ? column->tensor->shape[item.depth + 1] : size;
    return (struct shown_side){size, padded, column->pads_left ? padded - size : 0};
}

struct shown_picture shown_picture_at(const struct shown_column *column, struct shown_item item)
{
    struct shown_picture picture = {.column = column, .layout = shown_layout(column)};
    struct shown_side sides[3] = {[2] = {.size = 1}};
    for (unsigned top = shown_picture_depth(column); item.depth < column->depth;) {
        if (item.depth == top)
            picture.item = item;
        if (item.depth >= top)
            sides[item.depth - top] = measure(column, item);
        if (!column_descend(column, &item, 0))
            return picture;
    }
    bool is_planar = picture.layout == TRAIT_CHW;
    picture.y = sides[is_planar ? 1 : 0];
    picture.x = sides[is_planar ? 2 : 1];
    picture.channels = sides[is_planar ? 0 : 2].size;
    return picture;
}

struct shown_picture shown_picture_of(const struct shown_column *column, uint64_t row, uint64_t copy)
{
    struct shown_item item;
    return column_find_copy(column, row, copy, &item) ? shown_picture_at(column, item)
                                                      : (struct shown_picture){.column = column};
}

static double trait_at(struct trait_list list, uint64_t channel, double otherwise)
{
    return list.count == 0 ? otherwise : list.values[channel < list.count ? channel : 0];
}

double shown_level(const struct shown_picture *picture, uint64_t y, uint64_t x, uint64_t channel)
{
    const struct shown_column *column = picture->column;
    const uint64_t interleaved[] = {y, x, channel}, planar[] = {channel, y, x};
    const uint64_t *path = picture->layout == TRAIT_CHW ? planar : interleaved;
    struct shown_item item = picture->item;
    for (unsigned axis = 0; axis < axes_of(picture->layout); axis++) {
        if (!column_descend(column, &item, path[axis]))
            return NAN;
    }
    const struct trait_form *form = &column->traits->stored;
    double stored = (double)value_at(column->values, column->tensor->dtype, item.index);
    return (stored * trait_at(form->std, channel, 1) + trait_at(form->mean, channel, 0)) /
           trait_at(form->scale, channel, 1);
}
