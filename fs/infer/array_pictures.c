/* Tells which arrays are pictures, and so may be resized. */
#include "fs/infer/inference.h"

/* Whether it has a picture's axes, with channels that do not vary. */
static bool may_be_picture(const struct array_form *form)
{
    int channels = array_axis_of(form, AXIS_CHANNELS), height = array_axis_of(form, AXIS_HEIGHT);
    for (int axis = 0; axis < form->rank; axis++) {
        if (form->axes[axis].sizes.low == 0)
            return false;
    }
    return form->has_dtype && height >= 0 && array_axis_of(form, AXIS_THIRD) < 0 &&
           (channels < 0 || !array_axis_varies(form, channels));
}

/* A table of boxes or a spectrogram has such axes too, and resizing would ruin it. */
static bool is_picture_by_itself(const struct choice *choice)
{
    const struct array_form *form = &choice->array;
    bool is_named = form->axes[array_axis_of(form, AXIS_HEIGHT)].feature && !form->is_listed;
    bool has_levels = form->dtype == FEEDFS_UINT8 || form->dtype == FEEDFS_UINT16;
    const struct size_stats *heights = &form->axes[0].sizes, *widths = &form->axes[1].sizes;
    bool only_grows = sizes_are_equal(widths) && !sizes_are_equal(heights);
    bool is_input = is_named_as_input(choice->key.name);
    if (is_named_as_table(choice->key.name))
        return false;
    if (is_input && is_named)
        return true;
    if (form->rank == 3)
        return is_input || has_levels || is_named;
    if (widths->high <= MOST_CHANNELS && (only_grows || heights->high > 2 * widths->high))
        return false;
    if (is_named)
        return has_levels || is_named_as_picture(choice->key.name);
    if (is_input)
        return has_levels || array_varying_axes(form) != 1;
    return has_levels && array_varying_axes(form) == 2 && is_named_as_picture(choice->key.name);
}

static bool same_range(const struct size_stats *a, const struct size_stats *b)
{
    return a->count > 0 && a->low == b->low && a->high == b->high;
}

static bool has_sizes_of_a_picture(const struct schema *schema, const struct array_form *form)
{
    for (const struct choice *other = schema->choices; other < schema->choices + schema->choice_count;
         other++) {
        const struct picture_contents *files = &schema_profile(schema, other)->strings.pictures;
        const struct array_form *array = &other->array;
        const struct size_stats *heights = &files->heights, *widths = &files->widths;
        if (array->is_picture) {
            heights = &array->axes[array_axis_of(array, AXIS_HEIGHT)].sizes;
            widths = &array->axes[array_axis_of(array, AXIS_WIDTH)].sizes;
        }
        if (same_range(heights, &form->axes[array_axis_of(form, AXIS_HEIGHT)].sizes) &&
            same_range(widths, &form->axes[array_axis_of(form, AXIS_WIDTH)].sizes))
            return true;
    }
    return false;
}

void schema_find_pictures(struct schema *schema)
{
    struct choice *end = schema->choices + schema->choice_count;
    for (struct choice *choice = schema->choices; choice < end; choice++)
        choice->array.is_picture = may_be_picture(&choice->array) && is_picture_by_itself(choice);
    for (struct choice *choice = schema->choices; choice < end; choice++)
        choice->array.is_picture |=
            may_be_picture(&choice->array) && has_sizes_of_a_picture(schema, &choice->array);
}
