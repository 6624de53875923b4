#include "codec/jpeg/planes.h"

#define MARGIN 32 /* before and after a row, for its repeated edges and the kernels' overshoot */

struct jpeg_window jpeg_window_for(const struct jpeg_frame *frame, struct region region)
{
    if (!region.height)
        return (struct jpeg_window){0};
    /* Upsampling looks one pixel further. */
    int64_t dy = frame->down - 1, dx = frame->across - 1;
    region =
        (struct region){region.top - dy, region.left - dx, region.height + 2 * dy, region.width + 2 * dx};
    region = region_inside(region, (struct extent){frame->height, frame->width});
    uint32_t height = 8 * frame->down, width = 8 * frame->across;
    return (struct jpeg_window){region.top / height, region.left / width,
                                divide_up(region.top + region.height, height),
                                divide_up(region.left + region.width, width)};
}

static inline uint32_t mcu_height(const struct jpeg_frame *frame, uint32_t component)
{
    return component ? 8 : 8 * frame->down;
}

bool planes_open(struct planes *planes, const struct jpeg_frame *frame, const struct decode_job *job,
                 enum simd_level level, uint32_t band_blocks)
{
    struct jpeg_window window = jpeg_window_for(frame, job->needed);
    size_t columns = max_u64(window.right - window.left, 1), width = columns * 8 * frame->across;
    uint32_t band = min_u64(band_blocks / (columns * frame->blocks), window.bottom - window.top);
    *planes =
        (struct planes){.frame = frame,
                        .job = job,
                        .kernels = jpeg_kernels_at(level),
                        .window = window,
                        .band = max_u64(band, 1),
                        .stride = round_up(width + 2 * MARGIN, 64) | 64, /* spreads rows over the cache */
                        .spare_row = arena_alloc(job->temporary, 3 * (width + JPEG_PIXEL_GROUP)),
                        .next_row = job->needed.top};
    for (uint32_t c = 0; c < frame->components; c++) {
        uint8_t *ring =
            arena_alloc(job->temporary, (planes->band + 1) * mcu_height(frame, c) * planes->stride);
        if (!ring)
            return false;
        planes->samples[c] = ring + MARGIN;
    }
    return planes->spare_row;
}

static inline uint8_t *row_of(const struct planes *planes, uint32_t component, uint32_t y)
{
    uint32_t ring_height = (planes->band + 1) * mcu_height(planes->frame, component);
    return planes->samples[component] + y % ring_height * planes->stride;
}

static void transform_mcus(const struct planes *planes, struct mcu_run run, const int16_t *coefficients)
{
    const struct jpeg_frame *frame = planes->frame;
    struct jpeg_block blocks[JPEG_MOST_SEGMENT_BLOCKS], *next = blocks;
    bool fast = planes->job->fast_dct;
    for (uint32_t b = 0; b < frame->blocks; b++) {
        uint32_t c = jpeg_component_of(frame, b), width = c ? 8 : 8 * frame->across;
        uint32_t y = run.row * mcu_height(frame, c) + (c ? 0 : b / 2 * 8);
        uint8_t *to = row_of(planes, c, y) + (run.column - planes->window.left) * width + (c ? 0 : b % 2 * 8);
        for (uint32_t i = 0; i < run.count; i++)
            *next++ = (struct jpeg_block){coefficients + (i * frame->blocks + b) * JPEG_BLOCK,
                                          frame->multipliers[fast][c], to + i * width};
    }
    planes->kernels->transform(blocks, next - blocks, planes->stride, fast);
}

/* Halved chroma repeats its first and last samples past the picture's sides. */
static void repeat_edges(const struct planes *planes, struct mcu_run run)
{
    const struct jpeg_frame *frame = planes->frame;
    bool at_left = run.column == 0, at_right = run.column + run.count == frame->columns;
    size_t last = (frame->width - 1) / 2 - 8 * planes->window.left;
    for (uint32_t c = 1; c < 3 && (at_left || at_right); c++) {
        uint8_t *row = row_of(planes, c, 8 * run.row);
        for (int y = 0; y < 8; y++, row += planes->stride) {
            if (at_left)
                row[-1] = row[0];
            if (at_right)
                row[last + 1] = row[last];
        }
    }
}

void planes_add(struct planes *planes, struct mcu_run run, int16_t *coefficients)
{
    struct jpeg_window window = planes->window;
    size_t mcu_size = planes->frame->blocks * JPEG_BLOCK;
    uint32_t left = max_u64(run.column, window.left), right = min_u64(run.column + run.count, window.right);
    if (run.row >= window.top && run.row < window.bottom && left < right) {
        struct mcu_run inside = {run.row, left, right - left};
        transform_mcus(planes, inside, coefficients + (left - run.column) * mcu_size);
        if (planes->frame->across == 2)
            repeat_edges(planes, inside);
    }
    memset(coefficients, 0, run.count * mcu_size * sizeof *coefficients);
}

/* Rows are written from the top down, so what a kernel writes past one is either not needed or mended. */
static void write_row(const struct planes *planes, uint32_t y)
{
    const struct jpeg_frame *frame = planes->frame;
    const struct decode_job *job = planes->job;
    size_t left = job->needed.left & ~1, count = job->needed.left + job->needed.width - left;
    size_t x = left - planes->window.left * 8 * frame->across, first = (size_t)y * frame->width + left;
    uint8_t *dst = job->pixels + first * job->channels;
    struct jpeg_row row = {.luma = row_of(planes, 0, y) + x, .across = frame->across, .down = frame->down};
    if (frame->components == 1 || jpeg_gives_luma(job)) {
        channels_convert(dst, job->channels, row.luma, 1, count, 8);
        return;
    }
    uint32_t near = frame->down == 2 ? y / 2 : y,
             far = frame->down == 2 ? jpeg_far_sample(y, frame->height) : y;
    for (uint32_t c = 0; c < 2; c++) {
        row.near[c] = row_of(planes, 1 + c, near) + (x >> (frame->across - 1));
        row.far[c] = row_of(planes, 1 + c, far) + (x >> (frame->across - 1));
    }
    bool has_room = first + round_up(count, JPEG_PIXEL_GROUP) <= (size_t)frame->height * frame->width;
    bool is_direct = job->channels == 3 && has_room;
    planes->kernels->to_rgb(is_direct ? dst : planes->spare_row, &row, count);
    if (!is_direct)
        channels_convert(dst, job->channels, planes->spare_row, 3, count, 8);
}

void planes_write(struct planes *planes, uint32_t row)
{
    const struct jpeg_frame *frame = planes->frame;
    uint64_t end = planes->job->needed.top + planes->job->needed.height;
    if (row < planes->window.bottom) /* under 4:2:0, an MCU's last pixels need the chroma below it */
        end = min_u64(end, saturating_difference(row * 8 * frame->down, frame->down - 1));
    for (; planes->next_row < end; planes->next_row++)
        write_row(planes, planes->next_row);
}
