/* JPEGs in every style, made by libjpeg from seeded dice. */
#ifndef FEEDFS_TESTS_SUPPORT_JPEG_MAKER_H
#define FEEDFS_TESTS_SUPPORT_JPEG_MAKER_H

#include <stdio.h>
#include <stdlib.h>

#include <jpeglib.h>

#include "codec/base/random.h"
#include "codec/kernels/element.h"

enum jpeg_content {
    CONTENT_NOISE,
    CONTENT_GRAIN, /* slopes under a little noise, as in a photograph */
    CONTENT_EDGES, /* only 0 and 255, which brings a transform closest to overflow */
};

struct jpeg_style {
    J_COLOR_SPACE space;
    int across, down; /* the first component's sampling factors */
    bool progressive, arithmetic;
    unsigned restart_interval;
    int quality;
    bool optimized;
    enum jpeg_content content;
};

/* One that our own decoder takes. */
static inline struct jpeg_style jpeg_style_baseline(struct rng *dice)
{
    uint64_t kind = rng_below(dice, 4);
    struct jpeg_style style = {
        .space = kind ? JCS_YCbCr : JCS_GRAYSCALE, .across = 1 + (kind > 1), .down = 1 + (kind > 2)};
    style.restart_interval = rng_below(dice, 3) ? 0 : 1 + rng_below(dice, 20);
    style.quality = 30 + (int)rng_below(dice, 71);
    style.optimized = rng_below(dice, 2);
    style.content = rng_below(dice, 3);
    return style;
}

static inline struct jpeg_style jpeg_style_any(struct rng *dice)
{
    static const J_COLOR_SPACE spaces[] = {JCS_YCbCr, JCS_YCbCr, JCS_YCbCr, JCS_GRAYSCALE,
                                           JCS_RGB,   JCS_CMYK,  JCS_YCCK};
    static const int samplings[][2] = {{1, 1}, {2, 2}, {2, 2}, {2, 1}, {1, 2},
                                       {4, 1}, {1, 4}, {3, 1}, {3, 2}};
    struct jpeg_style style = jpeg_style_baseline(dice);
    const int *sampling = samplings[rng_below(dice, COUNT_OF(samplings))];
    style.space = spaces[rng_below(dice, COUNT_OF(spaces))];
    style.across = sampling[0];
    style.down = sampling[1];
    style.progressive = !rng_below(dice, 8);
    style.arithmetic = !rng_below(dice, 16);
    return style;
}

/* Up to the start of compression. The caller frees *bytes. */
static inline void jpeg_maker_begin(struct jpeg_compress_struct *jpeg, int height, int width,
                                    struct jpeg_style style, unsigned char **bytes, unsigned long *size)
{
    jpeg_create_compress(jpeg);
    *bytes = NULL;
    *size = 0;
    jpeg_mem_dest(jpeg, bytes, size);
    bool inks = style.space == JCS_CMYK || style.space == JCS_YCCK;
    jpeg->image_height = height;
    jpeg->image_width = width;
    jpeg->input_components = inks ? 4 : style.space == JCS_GRAYSCALE ? 1 : 3;
    jpeg->in_color_space = inks ? JCS_CMYK : style.space == JCS_GRAYSCALE ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg_set_colorspace(jpeg, style.space);
    jpeg->comp_info[0].h_samp_factor = style.across;
    jpeg->comp_info[0].v_samp_factor = style.down;
    if (inks)
        jpeg->comp_info[3].h_samp_factor = jpeg->comp_info[3].v_samp_factor = 1;
    jpeg_set_quality(jpeg, style.quality, TRUE);
    jpeg->restart_interval = style.restart_interval;
    jpeg->arith_code = style.arithmetic;
    jpeg->optimize_coding = style.optimized && !style.arithmetic;
    if (style.progressive)
        jpeg_simple_progression(jpeg);
}

/* The caller frees the data. */
static inline struct slice jpeg_make(struct rng *dice, int height, int width, struct jpeg_style style)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    unsigned char *bytes;
    unsigned long size;
    jpeg_maker_begin(&jpeg, height, width, style, &bytes, &size);
    jpeg_start_compress(&jpeg, TRUE);
    int channels = jpeg.input_components, slope = 1 + (int)rng_below(dice, 5),
        grain = 1 + (int)rng_below(dice, 40);
    JSAMPARRAY row = jpeg.mem->alloc_sarray((j_common_ptr)&jpeg, JPOOL_IMAGE, width * channels, 1);
    for (int y = 0; y < height; y++) {
        for (int i = 0; i < width * channels; i++) {
            int noise = (int)(rng_next(dice) & 0xff),
                wave = abs((i / channels * slope + y * (2 + i % channels)) % 512 - 256);
            row[0][i] = style.content == CONTENT_NOISE ? noise
                        : style.content == CONTENT_GRAIN
                            ? clip_to(wave + (noise - 128) * grain / 256, UINT8_MAX)
                            : wave / grain % 2 * UINT8_MAX;
        }
        jpeg_write_scanlines(&jpeg, row, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return (struct slice){bytes, size};
}

/* Made of coefficients, which need not be those of any pixels: each is up to `reach` either way, or else 0
 * with a chance of `sparseness` to one. */
static inline struct slice jpeg_make_coefficients(struct rng *dice, int height, int width,
                                                  struct jpeg_style style, int reach, int sparseness)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    j_common_ptr common = (j_common_ptr)&jpeg;
    unsigned char *bytes;
    unsigned long size;
    jpeg_maker_begin(&jpeg, height, width, style, &bytes, &size);
#if JPEG_LIB_VERSION >= 70
    jpeg_calc_jpeg_dimensions(&jpeg);
#endif
    JDIMENSION rows = round_up(divide_up(height, 8), 2), columns = round_up(divide_up(width, 8), 2);
    jvirt_barray_ptr planes[3];
    for (int c = 0; c < jpeg.num_components; c++)
        planes[c] = jpeg.mem->request_virt_barray(common, JPOOL_IMAGE, TRUE, columns, rows, 2);
    jpeg_write_coefficients(&jpeg, planes);
    for (int c = 0; c < jpeg.num_components; c++) {
        for (JDIMENSION y = 0; y < rows; y++) {
            JBLOCKROW blocks = *jpeg.mem->access_virt_barray(common, planes[c], y, 1, TRUE);
            for (size_t i = 0; i < columns * DCTSIZE2; i++)
                if (!rng_below(dice, sparseness + 1))
                    blocks[i / DCTSIZE2][i % DCTSIZE2] = (JCOEF)((int)rng_below(dice, 2 * reach + 1) - reach);
        }
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    return (struct slice){bytes, size};
}

#endif
