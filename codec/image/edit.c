/* The picture is split into planes once, edited there, and merged once. An edit that is a lookup table only
 * changes the planes' pending tables, so a run of them takes one pass. */
#include "codec/image/edit.h"

#include <assert.h>
#include <math.h>

#include "codec/image/edit_planes.h"

#define PLANE_ALIGN 64
#define SOLARIZE_ADD_BELOW 128

struct canvas {
    const struct plane_kernels *kernels;
    size_t height, width, count;
    size_t colors; /* planes that are edited: 3, or 1 while the picture is grey */
    uint8_t *planes[4], *spare;
    bool has_tables;
    uint8_t tables[3][256]; /* still to be applied to the planes */
};

static uint8_t clip_to_byte(double value)
{
    return value <= 0 ? 0 : value >= UINT8_MAX ? UINT8_MAX : (uint8_t)value;
}

static float factor_of(double amount)
{
    return (float)fmin(fmax(amount, -LARGEST_MIX_FACTOR), LARGEST_MIX_FACTOR);
}

static void fill_identity(uint8_t table[256])
{
    for (int i = 0; i < 256; i++)
        table[i] = i;
}

static void start_tables(struct canvas *canvas)
{
    for (size_t c = 0; c < canvas->colors && !canvas->has_tables; c++)
        fill_identity(canvas->tables[c]);
    canvas->has_tables = true;
}

static void add_table_to(struct canvas *canvas, size_t color, const uint8_t table[256])
{
    uint8_t joined[256 + PLANE_OVERSHOOT];
    memcpy(joined, canvas->tables[color], 256);
    canvas->kernels->look_up(joined, table, 256);
    memcpy(canvas->tables[color], joined, 256);
}

static void add_table(struct canvas *canvas, const uint8_t table[256])
{
    start_tables(canvas);
    for (size_t c = 0; c < canvas->colors; c++)
        add_table_to(canvas, c, table);
}

static void apply_tables(struct canvas *canvas)
{
    for (size_t c = 0; c < canvas->colors && canvas->has_tables; c++)
        canvas->kernels->look_up(canvas->planes[c], canvas->tables[c], canvas->count);
    canvas->has_tables = false;
}

/* Returns the spare plane, or the only one. */
static uint8_t *grey_plane(struct canvas *canvas)
{
    apply_tables(canvas);
    if (canvas->colors == 1)
        return canvas->planes[0];
    canvas->kernels->grey(canvas->spare, canvas->planes, canvas->count);
    return canvas->spare;
}

static void mix_with_level(struct canvas *canvas, int level, double amount)
{
    uint8_t table[256 + PLANE_OVERSHOOT], levels[256 + PLANE_OVERSHOOT];
    fill_identity(table);
    memset(levels, level, sizeof levels);
    canvas->kernels->mix(table, levels, factor_of(amount), 256);
    add_table(canvas, table);
}

static int mean_grey(struct canvas *canvas)
{
    uint64_t sum = canvas->kernels->sum(grey_plane(canvas), canvas->count);
    return (int)((sum + canvas->count / 2) / canvas->count);
}

static void saturate(struct canvas *canvas, double amount)
{
    const uint8_t *grey = grey_plane(canvas);
    for (size_t c = 0; c < canvas->colors; c++)
        canvas->kernels->mix(canvas->planes[c], grey, factor_of(amount), canvas->count);
}

static void make_grey(struct canvas *canvas)
{
    uint8_t *grey = grey_plane(canvas);
    canvas->spare = canvas->planes[0];
    canvas->planes[0] = grey;
    canvas->colors = 1;
}

static void turn_hue(struct canvas *canvas, double amount)
{
    apply_tables(canvas);
    canvas->kernels->turn_hue(canvas->planes, (uint8_t)(int)(amount * 255), canvas->count);
}

/* The outermost pixels stay. The inner rows are smoothed as one, and their ends are then put back. */
static void sharpen(struct canvas *canvas, double amount)
{
    size_t width = canvas->width, last_row = canvas->count - width;
    if (canvas->height < 3 || width < 3)
        return;
    apply_tables(canvas);
    for (size_t c = 0; c < canvas->colors; c++) {
        uint8_t *plane = canvas->planes[c], *smooth = canvas->spare;
        canvas->kernels->smooth(smooth + width + 1, plane + width + 1, width, last_row - width - 2);
        memcpy(smooth, plane, width);
        memcpy(smooth + last_row, plane + last_row, width);
        for (size_t at = width; at <= last_row; at += width)
            memcpy(smooth + at - 1, plane + at - 1, 2);
        canvas->kernels->mix(plane, smooth, factor_of(amount), canvas->count);
    }
}

/* For the edits whose table does not depend on the picture. */
static void add_fixed_table(struct canvas *canvas, struct edit edit)
{
    uint8_t table[256];
    fill_identity(table);
    if (edit.kind == EDIT_POSTERIZE) {
        assert(edit.amount >= 0 && edit.amount <= 8);
        for (int i = 0; i < 256; i++)
            table[i] &= 0xff00 >> (int)edit.amount;
    } else if (edit.kind == EDIT_SOLARIZE_ADD) {
        for (int i = 0; i < SOLARIZE_ADD_BELOW; i++)
            table[i] = clip_to_byte(i + edit.amount);
    } else {
        for (int i = UINT8_MAX; i >= 0 && (edit.kind == EDIT_INVERT || i >= edit.amount); i--)
            table[i] = UINT8_MAX - i;
    }
    add_table(canvas, table);
}

static bool tables_keep_order(const struct canvas *canvas)
{
    bool falls = false;
    for (size_t c = 0; c < canvas->colors; c++) {
        for (int i = 0; i < UINT8_MAX; i++)
            falls |= canvas->tables[c][i] > canvas->tables[c][i + 1];
    }
    return !falls;
}

static void autocontrast(struct canvas *canvas)
{
    if (canvas->has_tables && !tables_keep_order(canvas))
        apply_tables(canvas);
    start_tables(canvas);
    for (size_t c = 0; c < canvas->colors; c++) {
        struct byte_range range = canvas->kernels->range(canvas->planes[c], canvas->count);
        uint8_t *table = canvas->tables[c];
        int low = table[range.low], high = table[range.high];
        if (low == high)
            continue;
        double scale = 255.0 / (high - low), offset = -low * scale;
        for (int i = 0; i < 256; i++)
            table[i] = clip_to_byte(table[i] * scale + offset);
    }
}

/* Counts what the table would make of the plane. Neighbours are often equal, and counting them apart keeps
 * one from waiting for the other. */
static void count_values(uint32_t counts[256], const uint8_t *plane, const uint8_t table[256], size_t count)
{
    uint32_t apart[4][256] = {0};
    size_t at = 0;
    for (; at + 8 <= count; at += 8) {
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++)
            apart[i % 4][plane[at + i]]++;
    }
    for (; at < count; at++)
        apart[0][plane[at]]++;
    memset(counts, 0, 256 * sizeof *counts);
    for (int i = 0; i < 256; i++)
        counts[table[i]] += apart[0][i] + apart[1][i] + apart[2][i] + apart[3][i];
}

static void equalize(struct canvas *canvas)
{
    start_tables(canvas);
    for (size_t c = 0; c < canvas->colors; c++) {
        uint32_t counts[256];
        count_values(counts, canvas->planes[c], canvas->tables[c], canvas->count);
        int highest = UINT8_MAX;
        while (counts[highest] == 0)
            highest--;
        uint32_t step = (canvas->count - counts[highest]) / UINT8_MAX, below = step / 2;
        if (step == 0)
            continue;
        uint8_t table[256];
        for (int i = 0; i < 256; below += counts[i++])
            table[i] = min_u64(below / step, UINT8_MAX);
        add_table_to(canvas, c, table);
    }
}

static void make_edit(struct canvas *canvas, struct edit edit)
{
    bool has_color = canvas->colors == 3;
    switch (edit.kind) {
    case EDIT_BRIGHTNESS:
        mix_with_level(canvas, 0, edit.amount);
        break;
    case EDIT_CONTRAST:
        mix_with_level(canvas, mean_grey(canvas), edit.amount);
        break;
    case EDIT_SATURATION:
        if (has_color)
            saturate(canvas, edit.amount);
        break;
    case EDIT_SHARPNESS:
        sharpen(canvas, edit.amount);
        break;
    case EDIT_HUE:
        if (has_color)
            turn_hue(canvas, edit.amount);
        break;
    case EDIT_GREY:
        if (has_color)
            make_grey(canvas);
        break;
    case EDIT_SOLARIZE:
    case EDIT_SOLARIZE_ADD:
    case EDIT_POSTERIZE:
    case EDIT_INVERT:
        add_fixed_table(canvas, edit);
        break;
    case EDIT_AUTOCONTRAST:
        autocontrast(canvas);
        break;
    case EDIT_EQUALIZE:
        equalize(canvas);
        break;
    }
}

/* False when out of memory. */
static bool allocate_planes(struct canvas *canvas, size_t channels, struct arena *memory)
{
    size_t size = round_up(canvas->count + PLANE_OVERSHOOT, PLANE_ALIGN);
    uint8_t *next = arena_alloc(memory, (channels + 1) * size + PLANE_ALIGN);
    if (!next)
        return false;
    next += -(uintptr_t)next % PLANE_ALIGN;
    for (size_t c = 0; c < channels; c++, next += size)
        canvas->planes[c] = next;
    canvas->spare = next;
    return true;
}

static void split_source(const struct canvas *canvas, const struct picture *source, size_t channels)
{
    bool has_gaps = source->stride != canvas->width * channels;
    size_t rows = has_gaps ? canvas->height : 1, length = canvas->count / rows;
    for (size_t y = 0; y < rows; y++) {
        uint8_t *starts[4];
        for (size_t c = 0; c < channels; c++)
            starts[c] = canvas->planes[c] + y * length;
        canvas->kernels->split(starts, source->pixels + y * source->stride, channels, length);
    }
}

feedfs_status edit_picture(const struct edit_job *job, feedfs_error *err)
{
    struct canvas canvas = {.kernels = plane_kernels_at(job->kernels->level),
                            .height = job->source.height,
                            .width = job->source.width,
                            .count = (size_t)job->source.height * job->source.width,
                            .colors = job->channels < 3 ? 1 : 3};
    assert(canvas.count > 0 && canvas.count <= UINT32_MAX && job->channels >= 1 && job->channels <= 4);
    if (!allocate_planes(&canvas, job->channels, job->temporary))
        return error_nomem(err);
    split_source(&canvas, &job->source, job->channels);
    for (size_t i = 0; i < job->count; i++)
        make_edit(&canvas, job->edits[i]);
    apply_tables(&canvas);
    if (job->channels >= 3 && canvas.colors == 1)
        canvas.planes[1] = canvas.planes[2] = canvas.planes[0];
    canvas.kernels->merge(job->pixels, canvas.planes, job->channels, canvas.count);
    return FEEDFS_OK;
}
