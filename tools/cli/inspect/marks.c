#include "tools/cli/inspect/marks.h"

#include <math.h>

#include "codec/base/random.h"

#define MASK_OPACITY 0.5
#define STRIPE_WIDTH 3
#define MOST_MASK_CHANNELS 256 /* that tell two classes apart */

static const uint8_t black[3] = {0, 0, 0}, white[3] = {255, 255, 255};

/* Neighbours differ most. There are 23, a prime, so that classes with a common stride do not share one. */
static const uint8_t *color_of(uint64_t number)
{
    static const uint8_t colors[][3] = {
        {255, 32, 32},  {0, 224, 0},     {32, 96, 255},   {255, 224, 0},   {0, 224, 255},  {255, 128, 0},
        {160, 48, 255}, {255, 128, 192}, {160, 255, 64},  {0, 144, 128},   {176, 0, 80},   {144, 176, 255},
        {160, 96, 16},  {128, 255, 192}, {64, 0, 176},    {255, 192, 128}, {48, 128, 0},   {224, 0, 176},
        {0, 80, 144},   {176, 176, 0},   {208, 160, 255}, {128, 16, 0},    {255, 255, 160}};
    return colors[number % COUNT_OF(colors)];
}

static uint8_t *pixel_at(const struct pane *pane, unsigned x, unsigned y)
{
    return pane->pixels + y * pane->stride + (size_t)3 * x;
}

static void tint(const struct pane *pane, unsigned x, unsigned y, const uint8_t color[3])
{
    uint8_t *pixel = pixel_at(pane, x, y);
    double opacity = pane->is_blank ? 1 : MASK_OPACITY;
    for (unsigned i = 0; i < 3; i++)
        pixel[i] = (uint8_t)lrint(pixel[i] + opacity * (color[i] - pixel[i]));
}

struct mask_pixel {
    bool is_clear, is_fill;
    uint64_t class; /* from 0, for the value 1 */
};

static struct mask_pixel read_mask(const struct shown_picture *mask, uint64_t y, uint64_t x)
{
    struct mask_pixel pixel = {.is_clear = true, .is_fill = true};
    for (uint64_t channel = 0; channel < min_u64(mask->channels, MOST_MASK_CHANNELS); channel++) {
        double level = rint(shown_level(mask, y, x, channel));
        int64_t value = fabs(level) < 0x1p62 ? (int64_t)level : 0;
        pixel.is_clear &= value == 0;
        pixel.is_fill &= level == rint(mask->column->traits->follows.fill);
        pixel.class = (channel > 0 ? random_mix(pixel.class) : 0) + (uint64_t)value - 1;
    }
    return pixel;
}

/* `color` is NULL for a mask whose values are classes. */
static void draw_mask(const struct pane *pane, const struct shown_picture *mask, const uint8_t *color,
                      bool with_fill)
{
    for (unsigned y = 0; mask->channels > 0 && y < pane->height; y++) {
        uint64_t from_y = pane_source(pane, y, pane->picture.y, mask->y.size);
        for (unsigned x = 0; x < pane->width; x++) {
            struct mask_pixel pixel =
                read_mask(mask, from_y, pane_source(pane, x, pane->picture.x, mask->x.size));
            if (pixel.is_clear || (pixel.is_fill && !with_fill))
                continue;
            if (pixel.is_fill)
                tint(pane, x, y, (x + y) / STRIPE_WIDTH % 2 ? black : white);
            else
                tint(pane, x, y, color ?: color_of(pixel.class));
        }
    }
}

/* Each mask of a list is one object, and has the color of the box with its number. */
static void draw_masks(const struct pane *pane, const struct shown_column *column, struct shown_item item,
                       uint64_t *drawn)
{
    if (item.depth == shown_picture_depth(column)) {
        struct shown_picture mask = shown_picture_at(column, item);
        draw_mask(pane, &mask, drawn ? color_of(*drawn) : NULL, !drawn || *drawn == 0);
        if (drawn)
            ++*drawn;
        return;
    }
    uint64_t count = 0;
    struct shown_span children = column_children(column, item.depth, item.index);
    for (uint64_t child = children.begin; child < children.end; child++)
        draw_masks(pane, column, (struct shown_item){item.depth + 1, child}, drawn ?: &count);
}

/* In the pane's pixels, without `right` and `bottom`. It may pass the pane's edges. */
struct patch {
    int left, top, right, bottom;
};

static void paint(const struct pane *pane, struct patch patch, const uint8_t color[3])
{
    for (int y = patch.top < 0 ? 0 : patch.top; y < patch.bottom && y < (int)pane->height; y++)
        for (int x = patch.left < 0 ? 0 : patch.left; x < patch.right && x < (int)pane->width; x++)
            memcpy(pixel_at(pane, x, y), color, 3);
}

/* A coordinate in the pane's pixels. One that is far outside is brought near enough to fit an int. */
static double place(const struct pane *pane, double value, struct shown_side side, bool in_pixels)
{
    double pixels = (in_pixels ? value : value * (double)side.padded) - (double)side.start;
    return fmin(fmax(pixels * pane->zoom, INT16_MIN), INT16_MAX);
}

static void widen_to_a_pixel(int *begin, int *end, unsigned size)
{
    if (*begin == *end && *begin == (int)size)
        --*begin;
    else if (*begin == *end)
        ++*end;
}

/* The lines lie inside the box, so that one which was clipped to the picture keeps all four. */
static void draw_box(const struct pane *pane, const double xs[2], const double ys[2], const uint8_t color[3])
{
    struct patch box = {(int)lrint(fmin(xs[0], xs[1])), (int)lrint(fmin(ys[0], ys[1])),
                        (int)lrint(fmax(xs[0], xs[1])), (int)lrint(fmax(ys[0], ys[1]))};
    widen_to_a_pixel(&box.left, &box.right, pane->width);
    widen_to_a_pixel(&box.top, &box.bottom, pane->height);
    int across = (int)min_u64(pane->pen, box.right - box.left),
        down = (int)min_u64(pane->pen, box.bottom - box.top);
    paint(pane, (struct patch){box.left, box.top, box.right, box.top + down}, color);
    paint(pane, (struct patch){box.left, box.bottom - down, box.right, box.bottom}, color);
    paint(pane, (struct patch){box.left, box.top, box.left + across, box.bottom}, color);
    paint(pane, (struct patch){box.right - across, box.top, box.right, box.bottom}, color);
}

static void draw_point(const struct pane *pane, double x, double y, const uint8_t color[3])
{
    int left = (int)floor(x), top = (int)floor(y), reach = (int)pane->pen;
    paint(pane, (struct patch){left - reach - 1, top - reach, left + reach + 2, top + reach + 1}, black);
    paint(pane, (struct patch){left - reach, top - reach - 1, left + reach + 1, top + reach + 2}, black);
    paint(pane, (struct patch){left - reach, top - reach, left + reach + 1, top + reach + 1}, color);
}

static void draw_shape(const struct pane *pane, const struct shown_column *column, struct shown_item item,
                       const uint8_t color[3])
{
    const struct trait_follows *follows = &column->traits->follows;
    struct shown_span numbers = column_children(column, item.depth, item.index);
    unsigned corners = follows->role == TRAIT_AS_BOXES ? 2 : 1;
    if (numbers.end - numbers.begin < 2 * corners || (column->visible && !column->visible[item.index]))
        return;
    unsigned x_at = follows->format == TRAIT_YXYX || follows->format == TRAIT_YX ? 1 : 0;
    double xs[2], ys[2], x = 0, y = 0;
    for (unsigned corner = 0; corner < corners; corner++) {
        uint64_t at = numbers.begin + (uint64_t)2 * corner;
        bool is_relative = follows->format == TRAIT_XYWH;
        x = (is_relative ? x : 0) + (double)value_at(column->values, column->tensor->dtype, at + x_at);
        y = (is_relative ? y : 0) + (double)value_at(column->values, column->tensor->dtype, at + 1 - x_at);
        if (isnan(x) || isnan(y))
            return;
        xs[corner] = place(pane, x, pane->picture.x, follows->in_pixels);
        ys[corner] = place(pane, y, pane->picture.y, follows->in_pixels);
    }
    if (corners == 2)
        draw_box(pane, xs, ys, color);
    else
        draw_point(pane, xs[0], ys[0], color);
}

/* A box or a point has the color of its `number` in the innermost list, so that a left eye keeps its own. */
static void draw_shapes(const struct pane *pane, const struct shown_column *column, struct shown_item item,
                        uint64_t number)
{
    if (item.depth + 1 == column->depth) {
        draw_shape(pane, column, item, color_of(number));
    } else if (item.depth < column->depth) {
        struct shown_span children = column_children(column, item.depth, item.index);
        for (uint64_t child = children.begin; child < children.end; child++)
            draw_shapes(pane, column, (struct shown_item){item.depth + 1, child}, child - children.begin);
    }
}

void marks_draw(const struct pane *pane, const struct scene_marks *marks, uint64_t row, uint64_t copy)
{
    const struct shown_column *column = marks->column;
    struct shown_item item;
    bool found = pane->width > 0 && column_find_copy(column, row, copy, &item);
    for (unsigned axis = 0; found && axis < marks->frame_axes; axis++)
        found = column_descend(column, &item, 0);
    if (found && column->traits->follows.role == TRAIT_AS_LABELS)
        draw_masks(pane, column, item, NULL);
    else if (found)
        draw_shapes(pane, column, item, 0);
}
