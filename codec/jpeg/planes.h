/* From decoded MCUs to a job's pixels, through a ring of rows that stays in the CPU's cache. */
#ifndef FEEDFS_CODEC_JPEG_PLANES_H
#define FEEDFS_CODEC_JPEG_PLANES_H

#include "codec/image/formats.h"
#include "codec/jpeg/kernels.h"

#define JPEG_MOST_SEGMENT_BLOCKS 192

/* Neighbouring MCUs of one segment. */
struct mcu_run {
    uint32_t row, column, count;
};

struct planes {
    const struct jpeg_frame *frame;
    const struct decode_job *job;
    const struct jpeg_kernels *kernels;
    struct jpeg_window window;
    uint32_t band;       /* how many rows of MCUs may be added before the next planes_write */
    uint8_t *samples[3]; /* each a ring of band + 1 rows of MCUs, from the window's left on */
    size_t stride;
    uint8_t *spare_row; /* RGB that cannot go straight to the job's pixels */
    uint32_t next_row;  /* of pixels, to be written */
};

/* The MCUs that a region of the picture needs, which is none if it is empty. */
struct jpeg_window jpeg_window_for(const struct jpeg_frame *frame, struct region region);

/* A band has about that many blocks, and at least one row. False when out of memory. */
bool planes_open(struct planes *planes, const struct jpeg_frame *frame, const struct decode_job *job,
                 enum simd_level level, uint32_t band_blocks);

/* Takes those of the MCUs that lie in the window, and zeroes the coefficients of all. */
void planes_add(struct planes *planes, struct mcu_run run, int16_t *coefficients);

/* Writes the pixels that need no row of MCUs from `row` on. All earlier rows must have been added. */
void planes_write(struct planes *planes, uint32_t row);

#endif
