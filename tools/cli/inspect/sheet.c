/* Lays out a contact sheet, and draws its pictures and captions. */
#include <inttypes.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>

#include "codec/base/error.h"
#include "tools/cli/inspect/font.h"
#include "tools/cli/inspect/forms.h"
#include "tools/cli/inspect/marks.h"
#include "tools/cli/inspect/shares.h"

#define SMALLEST_SIDE 56 /* smaller pictures are enlarged by a whole factor */
#define LARGEST_SIDE 256
#define GAP 6
#define PANEL_GAP 2      /* between the pictures of one row */
#define WIDEST_LINE 1600 /* of rows with several pictures */
#define ROUNDING_SLACK 8 /* how far outside 0..255 a level may land after a trip through bfloat16 */

enum shade { SHADE_LABEL = 0, SHADE_ROW_NUMBER = 140, SHADE_PAPER = 255 };

/* How all the pictures of one subject are drawn. */
struct look {
    double black, white;    /* the levels that are drawn as such */
    uint64_t height, width; /* the largest among the rows */
    double zoom;
};

/* The place of one copy of one subject, within every cell. */
struct panel {
    size_t subject;
    uint64_t copy;
    unsigned left, top;
};

struct sheet {
    const struct scene *scene;
    struct shown_span rows;
    struct look *looks; /* one for each subject */
    struct panel *panels;
    size_t panel_count;
    unsigned letter_size, title_height, cell_width, picture_height, cell_height, cell_gap, across;
    unsigned width, height;
    uint8_t *pixels; /* RGB */
};

/* Alpha is left out. */
static unsigned colors_of(const struct shown_picture *picture)
{
    return picture->channels >= 3 ? 3 : 1;
}

struct levels {
    double least, most;
    uint64_t count, strays; /* all that are finite, and those of them that are no 8-bit level */
};

static void add_levels(struct levels *levels, const struct shown_picture *picture)
{
    uint64_t width = picture->x.size;
    uint64_t pixels = min_u64(saturating_product(picture->y.size, width), MAX_PICTURE_PIXELS);
    for (uint64_t at = 0; width > 0 && at < pixels; at++) {
        for (unsigned channel = 0; channel < colors_of(picture); channel++) {
            double level = shown_level(picture, at / width, at % width, channel);
            if (!isfinite(level))
                continue;
            levels->least = level < levels->least ? level : levels->least;
            levels->most = level > levels->most ? level : levels->most;
            levels->count++;
            levels->strays += level < -ROUNDING_SLACK || level > 255 + ROUNDING_SLACK;
        }
    }
}

/* A normalized picture that random_erase gave normal noise has a few strays, some of them negative. */
static bool are_eight_bit(const struct levels *levels, const struct trait_form *form)
{
    bool has_noise =
        form->std.count && levels->least < -ROUNDING_SLACK && levels->strays <= levels->count / 8;
    return (levels->strays == 0 || has_noise) && levels->most > ROUNDING_SLACK;
}

/* Eight-bit levels are drawn as they are. Anything else is stretched from its least to its greatest. */
static struct look survey(const struct scene_subject *subject, struct shown_span rows)
{
    const struct shown_column *column = subject->pictures;
    const struct trait_form *form = &column->traits->stored;
    bool holds_levels = column->tensor->dtype == FEEDFS_UINT8 && !form->scale.count && !form->std.count;
    struct look look = {.black = 0, .white = 255, .height = 1, .width = 1};
    struct levels levels = {.least = INFINITY, .most = -INFINITY};
    for (uint64_t row = rows.begin; row < rows.end; row++) {
        for (uint64_t copy = 0; copy < subject_copies(subject); copy++) {
            struct shown_picture picture = shown_picture_of(column, row, copy);
            look.height = max_u64(look.height, picture.y.size);
            look.width = max_u64(look.width, picture.x.size);
            if (!subject->is_blank && !(holds_levels && are_eight_bit(&levels, form)))
                add_levels(&levels, &picture);
        }
    }
    if (!are_eight_bit(&levels, form) && levels.least < levels.most) {
        look.black = levels.least;
        look.white = levels.most;
    }
    return look;
}

/* A subject's family is itself and the pictures that follow it. */
static size_t end_of_family(const struct scene *scene, size_t first)
{
    size_t end = first + 1;
    while (end < scene->subject_count && scene->subjects[end].follows_former)
        end++;
    return end;
}

static double longest_side(const struct sheet *sheet, size_t first, size_t end)
{
    uint64_t side = 1;
    for (size_t i = first; i < end; i++)
        side = max_u64(side, max_u64(sheet->looks[i].height, sheet->looks[i].width));
    return (double)side;
}

/* Families keep their sizes relative to each other, but for the very small. Within one, all are as large. */
static void choose_zooms(struct sheet *sheet)
{
    size_t count = sheet->scene->subject_count;
    double longest = longest_side(sheet, 0, count);
    double zoom = longest > LARGEST_SIDE ? LARGEST_SIDE / longest : ceil(SMALLEST_SIDE / longest);
    for (size_t first = 0, end; first < count; first = end) {
        end = end_of_family(sheet->scene, first);
        double side = longest_side(sheet, first, end), family_zoom = fmax(zoom, SMALLEST_SIDE / 2.0 / side);
        for (size_t i = first; i < end; i++)
            sheet->looks[i].zoom = family_zoom * (side / longest_side(sheet, i, i + 1));
    }
}

static unsigned zoomed(const struct look *look, uint64_t size)
{
    return (unsigned)ceil((double)size * look->zoom - 1e-6);
}

/* Of letters, boxes and points. */
static unsigned pen_of(const struct look *look)
{
    return zoomed(look, look->width) >= 3 * SMALLEST_SIDE ? 2 : 1;
}

static unsigned line_height(const struct sheet *sheet)
{
    return (GLYPH_HEIGHT + 4) * sheet->letter_size;
}

/* To the right of the last panel, or on a new line. */
static void add_panel(struct sheet *sheet, size_t subject, uint64_t copy)
{
    const struct look *look = &sheet->looks[subject];
    struct panel panel = {subject, copy, 0, sheet->title_height};
    if (sheet->panel_count > 0) {
        const struct panel *last = &sheet->panels[sheet->panel_count - 1];
        const struct look *last_look = &sheet->looks[last->subject];
        panel.left = last->left + zoomed(last_look, last_look->width) + PANEL_GAP;
        panel.top = last->top;
    }
    if (panel.left + zoomed(look, look->width) > WIDEST_LINE) {
        panel.left = 0;
        panel.top = sheet->picture_height + PANEL_GAP + sheet->title_height;
    }
    sheet->panels[sheet->panel_count++] = panel;
    sheet->cell_width = max_u64(sheet->cell_width, panel.left + zoomed(look, look->width));
    sheet->picture_height = max_u64(sheet->picture_height, panel.top + zoomed(look, look->height));
}

static void lay_out_cell(struct sheet *sheet)
{
    const struct scene *scene = sheet->scene;
    sheet->letter_size = 1;
    for (const struct look *look = sheet->looks; look < sheet->looks + scene->subject_count; look++)
        sheet->letter_size = max_u64(sheet->letter_size, pen_of(look));
    sheet->title_height = scene->subject_count > 1 ? line_height(sheet) : 0;
    sheet->cell_width = SMALLEST_SIDE;
    for (size_t first = 0, end; first < scene->subject_count; first = end) {
        end = end_of_family(scene, first);
        for (uint64_t copy = 0; copy < subject_copies(&scene->subjects[first]); copy++)
            for (size_t subject = first; subject < end; subject++)
                add_panel(sheet, subject, copy);
    }
    sheet->cell_height = sheet->picture_height + line_height(sheet);
}

/* Cut short, "3=62% 71=28%" would name another class. */
static void make_room_for_shares(struct sheet *sheet, const struct shown_column *labels)
{
    for (uint64_t row = sheet->rows.begin; labels && row < min_u64(sheet->rows.end, labels->rows); row++) {
        struct text caption = {0};
        text_printf(&caption, "%" PRIu64 ":", row);
        if (shares_describe(labels, row, &caption))
            sheet->cell_width =
                max_u64(sheet->cell_width, caption.size * (GLYPH_WIDTH + 1) * sheet->letter_size);
        text_free(&caption);
    }
}

static void lay_out_cells(struct sheet *sheet)
{
    uint64_t count = sheet->rows.end - sheet->rows.begin;
    for (sheet->across = min_u64(count, 8); count > (uint64_t)sheet->across * sheet->across;)
        sheet->across *= 2;
    sheet->cell_gap = sheet->panel_count > 1 ? 2 * GAP : GAP;
    if (sheet->panel_count > 1)
        sheet->across = min_u64(sheet->across, WIDEST_LINE / sheet->cell_width);
    sheet->width = 2 * GAP + sheet->across * (sheet->cell_width + sheet->cell_gap) - sheet->cell_gap;
    sheet->height = GAP + divide_up(count, sheet->across) * (sheet->cell_height + GAP);
}

static uint8_t *pixel_at(const struct sheet *sheet, unsigned x, unsigned y)
{
    return sheet->pixels + 3 * ((size_t)y * sheet->width + x);
}

static void draw_picture(const struct pane *pane, const struct look *look)
{
    static const uint8_t magenta[] = {255, 0, 255}; /* for NaN, which should catch the eye */
    const struct shown_picture *picture = &pane->picture;
    for (unsigned y = 0; y < pane->height; y++) {
        uint64_t from_y = pane_source(pane, y, picture->y, picture->y.size);
        uint8_t *to = pane->pixels + y * pane->stride;
        for (unsigned x = 0; x < pane->width; x++) {
            uint64_t from_x = pane_source(pane, x, picture->x, picture->x.size);
            for (unsigned color = 0; color < 3; color++) {
                double level =
                    pane->is_blank ? 0 : shown_level(picture, from_y, from_x, color % colors_of(picture));
                double shade = 255 * (level - look->black) / (look->white - look->black);
                *to++ = isnan(shade) ? magenta[color] : (uint8_t)lrint(fmin(fmax(shade, 0), 255));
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
    if (!shares_describe(labels, row, &label))
        column_describe_row(labels, row, LARGEST_SIDE / GLYPH_WIDTH, false, &label);
    draw_words(sheet, text_string(&label), SHADE_LABEL, left, right, top);
    text_free(&label);
}

static void draw_title(const struct sheet *sheet, const struct panel *panel, unsigned left, unsigned top)
{
    const struct shown_column *pictures = sheet->scene->subjects[panel->subject].pictures;
    const struct look *look = &sheet->looks[panel->subject];
    char title[LARGEST_SIDE / GLYPH_WIDTH];
    snprintf(title, sizeof title, pictures->traits->copies ? "%s[%" PRIu64 "]" : "%s", pictures->tensor->name,
             panel->copy);
    draw_words(sheet, title, SHADE_ROW_NUMBER, left, left + zoomed(look, look->width), top);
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

static void draw_panel(const struct sheet *sheet, const struct panel *panel, uint64_t row, unsigned left,
                       unsigned top)
{
    const struct scene_subject *subject = &sheet->scene->subjects[panel->subject];
    const struct look *look = &sheet->looks[panel->subject];
    struct shown_picture picture = shown_picture_of(subject->pictures, row, panel->copy);
    struct pane pane = {.picture = picture,
                        .zoom = look->zoom,
                        .pixels = pixel_at(sheet, left, top),
                        .stride = (size_t)3 * sheet->width,
                        .width = zoomed(look, picture.x.size),
                        .height = zoomed(look, picture.y.size),
                        .pen = pen_of(look),
                        .is_blank = subject->is_blank};
    draw_picture(&pane, look);
    for (size_t i = 0; i < subject->mark_count; i++)
        marks_draw(&pane, &subject->marks[i], row, panel->copy);
    if (sheet->title_height)
        draw_title(sheet, panel, left, top - sheet->title_height + 2 * sheet->letter_size);
}

static feedfs_status draw(struct sheet *sheet, const struct shown_column *labels, struct text *png,
                          feedfs_error *err)
{
    for (size_t i = 0; i < sheet->scene->subject_count; i++)
        sheet->looks[i] = survey(&sheet->scene->subjects[i], sheet->rows);
    choose_zooms(sheet);
    lay_out_cell(sheet);
    make_room_for_shares(sheet, labels);
    lay_out_cells(sheet);
    size_t bytes = (size_t)3 * sheet->width * sheet->height;
    sheet->pixels = malloc(bytes);
    if (!sheet->pixels)
        return error_nomem(err);
    memset(sheet->pixels, SHADE_PAPER, bytes);
    for (unsigned cell = 0; cell < sheet->rows.end - sheet->rows.begin; cell++) {
        uint64_t row = sheet->rows.begin + cell;
        unsigned left = GAP + cell % sheet->across * (sheet->cell_width + sheet->cell_gap);
        unsigned top = GAP + cell / sheet->across * (sheet->cell_height + GAP);
        for (const struct panel *panel = sheet->panels; panel < sheet->panels + sheet->panel_count; panel++)
            draw_panel(sheet, panel, row, left + panel->left, top + panel->top);
        draw_caption(sheet, labels, row, left, top + sheet->picture_height + 3 * sheet->letter_size);
    }
    return encode(sheet, png, err);
}

feedfs_status sheet_draw(const struct scene *scene, const struct shown_column *labels, struct shown_span rows,
                         struct text *png, feedfs_error *err)
{
    struct sheet sheet = {.scene = scene,
                          .rows = rows,
                          .looks = calloc(scene->subject_count, sizeof *sheet.looks),
                          .panels = calloc(scene->pictures_in_a_row, sizeof *sheet.panels)};
    feedfs_status status = sheet.looks && sheet.panels ? draw(&sheet, labels, png, err) : error_nomem(err);
    free(sheet.pixels);
    free(sheet.panels);
    free(sheet.looks);
    return status;
}
