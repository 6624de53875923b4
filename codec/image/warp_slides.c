/* Shears and shifts along one axis, which blend along that axis alone. */
#include "codec/image/warp_rows.h"
#include "codec/image/warp_ways.h"

#define MARGIN ((size_t)2) /* pixels that a cubic reads past a side */
#define SHORT_COPY 16

/* How far a row or a column reads ahead. */
struct shift {
    int64_t pixels;
    int16_t share;
};

/* Past `side` either way nothing is inside the source, so the distance may stop there. */
static struct shift shift_by(double distance, double side)
{
    distance = distance < -side ? -side : distance > side ? side : distance;
    int64_t shares = (int64_t)((distance + side) * (1 << SHARE_BITS) + 0.5);
    return (struct shift){(shares >> SHARE_BITS) - (int64_t)side, (int16_t)(shares & SHARE_MASK)};
}

feedfs_status warp_slide_rows(const struct warp_job *job, const struct warp_span *spans, feedfs_error *err)
{
    const struct warp_kernels *kernels = warp_kernels_at(job->kernels->level);
    size_t size = job->channels, width = job->source.width;
    uint8_t *padded = warp_allocate(job, width + 2 * MARGIN, size);
    if (!padded)
        return error_nomem(err);
    uint8_t *copy = padded + MARGIN * size;
    for (int64_t row = 0; row < job->size.height; row++) {
        struct warp_span span = spans[row];
        if (span.end == 0)
            continue;
        const uint8_t *source = warp_source_row(job, row), *last = source + (width - 1) * size;
        for (size_t c = 0; c < size; c++) {
            padded[c] = padded[size + c] = source[c];
            copy[width * size + c] = copy[(width + 1) * size + c] = last[c];
        }
        memcpy(copy, source, width * size);
        struct shift shift = shift_by(warp_source_x(&job->to_source, row, 0) - 0.5, (double)width);
        const uint8_t *at = copy + (span.begin + shift.pixels) * (int64_t)size;
        struct warp_slide slide = {{at - size, at, at + size, at + 2 * size},
                                   .share = shift.share,
                                   .cubic = job->method == RESIZE_BICUBIC};
        kernels->slide(warp_result_at(job, row, span.begin), &slide, (span.end - span.begin) * size);
    }
    return FEEDFS_OK;
}

/* Neighbouring columns that shift by as many whole pixels. */
struct strip {
    size_t start, size; /* in bytes */
    int64_t pixels;
};

struct strips {
    struct strip *of;
    size_t count;
    int16_t *shares; /* for each value of a row */
};

static void find_strips(const struct warp_job *job, struct strips *strips)
{
    size_t size = job->channels;
    for (int64_t column = 0; column < job->size.width; column++) {
        struct shift shift = shift_by(warp_source_y(&job->to_source, 0, column) - 0.5, job->source.height);
        if (strips->count == 0 || strips->of[strips->count - 1].pixels != shift.pixels)
            strips->of[strips->count++] = (struct strip){column * size, 0, shift.pixels};
        strips->of[strips->count - 1].size += size;
        for (size_t c = 0; c < size; c++)
            strips->shares[column * size + c] = shift.share;
    }
}

/* Returns a row of the source with its strips shifted. `room` has SHORT_COPY bytes to spare. */
static const uint8_t *shifted_row(const struct warp_job *job, struct strips strips, int64_t row,
                                  uint8_t *room)
{
    if (strips.count == 1)
        return warp_source_row(job, row + strips.of->pixels);
    const struct warp_job own = *job; /* which the stores cannot change */
    for (const struct strip *strip = strips.of; strip < strips.of + strips.count; strip++) {
        const uint8_t *source = warp_source_row(&own, row + strip->pixels) + strip->start;
        if (strip->size <= SHORT_COPY)
            memcpy(room + strip->start, source, SHORT_COPY);
        else
            memcpy(room + strip->start, source, strip->size);
    }
    return room;
}

feedfs_status warp_slide_columns(const struct warp_job *job, const struct warp_span *spans, feedfs_error *err)
{
    const struct warp_kernels *kernels = warp_kernels_at(job->kernels->level);
    size_t size = job->channels, values = job->size.width * size, room_size = values + SHORT_COPY;
    struct strips strips = {warp_allocate(job, job->size.width, sizeof *strips.of), 0,
                            warp_allocate(job, values, sizeof *strips.shares)};
    uint8_t *rooms = warp_allocate(job, 4, room_size);
    if (!strips.of || !strips.shares || !rooms)
        return error_nomem(err);
    find_strips(job, &strips);
    const uint8_t *ring[4] = {0}; /* shifted row N is at (N + 1) % 4 */
    for (int64_t row = -3; row < job->size.height; row++) {
        size_t newest = (size_t)(row + 3) % 4;
        ring[newest] = shifted_row(job, strips, row + 2, rooms + newest * room_size);
        if (row < 0 || spans[row].end == 0)
            continue;
        size_t start = spans[row].begin * size;
        struct warp_slide slide = {.shares = job->to_source.yx != 0 ? strips.shares + start : NULL,
                                   .share = strips.shares[0],
                                   .cubic = job->method == RESIZE_BICUBIC};
        for (size_t tap = 0; tap < 4; tap++)
            slide.rows[tap] = ring[(row + tap) % 4] + start;
        kernels->slide(warp_result_at(job, row, spans[row].begin), &slide, spans[row].end * size - start);
    }
    return FEEDFS_OK;
}
