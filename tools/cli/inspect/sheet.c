#include <inttypes.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>

#include "codec/base/error.h"
#include "tools/cli/inspect/font.h"
#include "tools/cli/inspect/forms.h"

#define SMALLEST_SIDE 56 /* smaller pictures are enlarged by a whole factor */
#define LARGEST_SIDE 256
#define GAP 6
#define ROUNDING_SLACK 8 /* how far outside 0..255 a level may land after a trip through bfloat16 */

enum shade { SHADE_LABEL = 0, SHADE_ROW_NUMBER = 140, SHADE_PAPER = 255 };

/* One row's picture: an item of the column, with its three (or two) axes below it. */
struct picture {
    unsigned depth;
    uint64_t index;
    uint64_t height, width, channels;
};

struct sheet {
    const struct shown_column *column;
    enum trait_layout layout;
    double black, white; /* the levels that are drawn as such */
    double zoom;
    unsigned letter_size, cell_width, picture_height, cell_height, across;
    unsigned width, height;
    uint8_t *pixels; /* RGB */
};

static bool is_channel_count(uint64_t size)
{
    return size >= 1 && size <= 4;
}

static enum trait_layout layout_of(const struct shown_column *column)
{
    const struct file_tensor *tensor = column->tensor;
    if (column->traits->stored.layout != TRAIT_NO_LAYOUT)
        return column->traits->stored.layout;
    if (column->traits->kind == TRAIT_STRING || column->depth < 2)
        return TRAIT_NO_LAYOUT;
    if (column->depth == 2)
        return TRAIT_HW;
    if (tensor->rank >= 2 && is_channel_count(tensor->shape[tensor->rank - 1]))
        return TRAIT_HWC;
    return tensor->rank >= 4 && is_channel_count(tensor->shape[tensor->rank - 3]) ? TRAIT_CHW : TRAIT_HW;
}

static unsigned axes_of(enum trait_layout layout)
{
    return layout == TRAIT_HW ? 2 : 3;
}

bool sheet_can_draw(const struct shown_column *column)
{
    enum trait_layout layout = layout_of(column);
    return layout != TRAIT_NO_LAYOUT && column->depth >= axes_of(layout);
}

/* The row's picture, or the first if it has a list of them. An empty list gives one without pixels. */
static struct picture find_picture(const struct sheet *sheet, uint64_t row)
{
    const struct shown_column *column = sheet->column;
    struct picture picture = {.depth = column->depth - axes_of(sheet->layout)};
    uint64_t sizes[3] = {1, 1, 1}, index = row;
    for (unsigned depth = 0; depth < column->depth; depth++) {
        struct shown_span children = column_children(column, depth, index);
        if (children.begin == children.end)
            return (struct picture){0};
        if (depth == picture.depth)
            picture.index = index;
        if (depth >= picture.depth)
            sizes[depth - picture.depth] = children.end - children.begin;
        index = children.begin;
    }
    if (sheet->layout == TRAIT_CHW)
        return (struct picture){picture.depth, picture.index, sizes[1], sizes[2], sizes[0]};
    return (struct picture){picture.depth, picture.index, sizes[0], sizes[1], sizes[2]};
}

static double trait_at(struct trait_list list, uint64_t channel, double otherwise)
{
    return list.count == 0 ? otherwise : list.values[channel < list.count ? channel : 0];
}

/* A pixel's value before `scale` and `normalize`. NaN where a ragged row is too short. */
static double level_at(const struct sheet *sheet, const struct picture *picture, uint64_t y, uint64_t x,
                       uint64_t channel)
{
    const struct shown_column *column = sheet->column;
    const uint64_t interleaved[] = {y, x, channel}, planar[] = {channel, y, x};
    const uint64_t *path = sheet->layout == TRAIT_CHW ? planar : interleaved;
    uint64_t index = picture->index;
    for (unsigned axis = 0; axis < axes_of(sheet->layout); axis++) {
        struct shown_span children = column_children(column, picture->depth + axis, index);
        index = children.begin + path[axis];
        if (index >= children.end)
            return NAN;
    }
    const struct trait_form *form = &column->traits->stored;
    double stored = (double)value_at(column->values, column->tensor->dtype, index);
    return (stored * trait_at(form->std, channel, 1) + trait_at(form->mean, channel, 0)) /
           trait_at(form->scale, channel, 1);
}

/* Alpha is left out. */
static unsigned colors_of(const struct picture *picture)
{
    return picture->channels >= 3 ? 3 : 1;
}

/* Eight-bit levels are drawn as they are. Anything else is stretched from its least to its greatest. */
static void choose_levels(struct sheet *sheet, struct shown_span rows)
{
    double least = INFINITY, most = -INFINITY;
    for (uint64_t row = rows.begin; row < rows.end; row++) {
        struct picture picture = find_picture(sheet, row);
        uint64_t pixels = min_u64(saturating_product(picture.height, picture.width), MAX_PICTURE_PIXELS);
        for (uint64_t at = 0; picture.width > 0 && at < pixels; at++) {
            for (unsigned channel = 0; channel < colors_of(&picture); channel++) {
                double level = level_at(sheet, &picture, at / picture.width, at % picture.width, channel);
                least = isfinite(level) && level < least ? level : least;
                most = isfinite(level) && level > most ? level : most;
            }
        }
    }
    bool is_eight_bit = least >= -ROUNDING_SLACK && most <= 255 + ROUNDING_SLACK && most > ROUNDING_SLACK;
    sheet->black = is_eight_bit || least >= most ? 0 : least;
    sheet->white = is_eight_bit || least >= most ? 255 : most;
}

static unsigned zoomed(const struct sheet *sheet, uint64_t size)
{
    return (unsigned)ceil((double)size * sheet->zoom - 1e-6);
}

static void choose_sizes(struct sheet *sheet, struct shown_span rows)
{
    uint64_t height = 1, width = 1, count = rows.end - rows.begin;
    for (uint64_t row = rows.begin; row < rows.end; row++) {
        struct picture picture = find_picture(sheet, row);
        height = max_u64(height, picture.height);
        width = max_u64(width, picture.width);
    }
    uint64_t side = max_u64(height, width);
    sheet->zoom = side > LARGEST_SIDE ? LARGEST_SIDE / (double)side : (double)divide_up(SMALLEST_SIDE, side);
    sheet->cell_width = max_u64(zoomed(sheet, width), SMALLEST_SIDE);
    sheet->letter_size = sheet->cell_width >= 3 * SMALLEST_SIDE ? 2 : 1;
    sheet->picture_height = zoomed(sheet, height);
    sheet->cell_height = sheet->picture_height + (GLYPH_HEIGHT + 4) * sheet->letter_size;
    for (sheet->across = min_u64(count, 8); count > (uint64_t)sheet->across * sheet->across;)
        sheet->across *= 2;
    sheet->width = GAP + sheet->across * (sheet->cell_width + GAP);
    sheet->height = GAP + divide_up(count, sheet->across) * (sheet->cell_height + GAP);
}

static uint8_t *pixel_at(const struct sheet *sheet, unsigned x, unsigned y)
{
    return sheet->pixels + 3 * ((size_t)y * sheet->width + x);
}

static void draw_picture(const struct sheet *sheet, uint64_t row, unsigned left, unsigned top)
{
    static const uint8_t magenta[] = {255, 0, 255}; /* for NaN, which should catch the eye */
    struct picture picture = find_picture(sheet, row);
    unsigned height = zoomed(sheet, picture.height), width = zoomed(sheet, picture.width);
    for (unsigned y = 0; y < height; y++) {
        uint64_t from_y = min_u64((uint64_t)((y + 0.5) / sheet->zoom), picture.height - 1);
        for (unsigned x = 0; x < width; x++) {
            uint64_t from_x = min_u64((uint64_t)((x + 0.5) / sheet->zoom), picture.width - 1);
            for (unsigned color = 0; color < 3; color++) {
                double level = level_at(sheet, &picture, from_y, from_x, color % colors_of(&picture));
                double shade = 255 * (level - sheet->black) / (sheet->white - sheet->black);
                pixel_at(sheet, left + x, top + y)[color] =
                    isnan(shade) ? magenta[color] : (uint8_t)lrint(fmin(fmax(shade, 0), 255));
            }
        }
    }
}

/* Draws what fits before `right`, and returns where the next letter would start. */
static unsigned draw_words(const struct sheet *sheet, const char *words, enum shade shade, unsigned left,
                           unsigned right, unsigned top)
{
    unsigned size = sheet->letter_size;
    for (; *words && left + GLYPH_WIDTH * size <= right; words++) {
        if ((*words & 0xc0) == 0x80 || *words == '"')
            continue;
        for (unsigned y = 0; y < GLYPH_HEIGHT * size; y++)
            for (unsigned x = 0; x < GLYPH_WIDTH * size; x++)
                if (font_has_ink(*words, x / size, y / size))
                    memset(pixel_at(sheet, left + x, top + y), shade, 3);
        left += (GLYPH_WIDTH + 1) * size;
    }
    return left;
}

static void draw_caption(const struct sheet *sheet, const struct shown_column *labels, uint64_t row,
                         unsigned left, unsigned top)
{
    unsigned right = left + sheet->cell_width;
    char number[24];
    snprintf(number, sizeof number, "%" PRIu64 ":", row);
    left = draw_words(sheet, number, SHADE_ROW_NUMBER, left, right, top);
    if (!labels || row >= labels->rows)
        return;
    struct text label = {0};
    column_describe_row(labels, row, LARGEST_SIDE / GLYPH_WIDTH, false, &label);
    draw_words(sheet, text_string(&label), SHADE_LABEL, left, right, top);
    text_free(&label);
}

static feedfs_status encode(const struct sheet *sheet, struct text *png, feedfs_error *err)
{
    png_image image = {.version = PNG_IMAGE_VERSION,
                       .width = sheet->width,
                       .height = sheet->height,
                       .format = PNG_FORMAT_RGB};
    png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
    void *bytes = malloc(size);
    bool written = bytes && png_image_write_to_memory(&image, bytes, &size, 0, sheet->pixels, 0, NULL);
    if (written)
        text_append(png, bytes, size);
    free(bytes);
    return written && !png->failed ? FEEDFS_OK : error_nomem(err);
}

feedfs_status sheet_draw(const struct shown_column *pictures, const struct shown_column *labels,
                         struct shown_span rows, struct text *png, feedfs_error *err)
{
    struct sheet sheet = {.column = pictures, .layout = layout_of(pictures)};
    choose_levels(&sheet, rows);
    choose_sizes(&sheet, rows);
    size_t bytes = (size_t)3 * sheet.width * sheet.height;
    sheet.pixels = malloc(bytes);
    if (!sheet.pixels)
        return error_nomem(err);
    memset(sheet.pixels, SHADE_PAPER, bytes);
    for (unsigned cell = 0; cell < rows.end - rows.begin; cell++) {
        unsigned left = GAP + cell % sheet.across * (sheet.cell_width + GAP);
        unsigned top = GAP + cell / sheet.across * (sheet.cell_height + GAP);
        draw_picture(&sheet, rows.begin + cell, left, top);
        draw_caption(&sheet, labels, rows.begin + cell, left,
                     top + sheet.picture_height + 3 * sheet.letter_size);
    }
    feedfs_status status = encode(&sheet, png, err);
    free(sheet.pixels);
    return status;
}
