/* Filling and transposing pixels of any size. */
#ifndef FEEDFS_CODEC_IMAGE_COPY_H
#define FEEDFS_CODEC_IMAGE_COPY_H

#include "codec/image/picture.h"
#include "codec/kernels/kernels.h"

/* Pixels that may be written. */
struct canvas {
    uint8_t *pixels;
    size_t stride, pixel_size;
    struct extent size;
};

static inline uint8_t *canvas_at(const struct canvas *canvas, int64_t y, int64_t x)
{
    return canvas->pixels + y * canvas->stride + x * canvas->pixel_size;
}

/* The region lies inside the canvas, and may be empty. A `fill` is one pixel, or NULL for zeros. */
void canvas_fill(const struct canvas *canvas, struct region region, const uint8_t *fill);
void canvas_fill_around(const struct canvas *canvas, struct region region, const uint8_t *fill);

/* Makes the canvas's rows of the source's columns, as those are read. The source is followed by READ_SLACK
 * readable bytes. */
void canvas_transpose(const struct canvas *canvas, const struct picture *source, enum simd_level level);

#endif
