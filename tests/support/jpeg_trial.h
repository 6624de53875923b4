/* Our JPEG decoder against libjpeg, with one file's entry points kept in memory. */
#ifndef FEEDFS_TESTS_SUPPORT_JPEG_TRIAL_H
#define FEEDFS_TESTS_SUPPORT_JPEG_TRIAL_H

#include <stdlib.h>

#include "codec/base/random.h"
#include "codec/jpeg/decode.h"

struct jpeg_trial {
    struct jpeg_keeper keeper;
    struct jpeg_counts counts;
    struct slice file;
    struct picture_info info;
    struct jpeg_table *table; /* NULL until it is learned */
    size_t table_size;
};

static inline bool jpeg_trial_load(struct jpeg_keeper *keeper, struct slice file, struct jpeg_table *table,
                                   size_t size)
{
    (void)file;
    const struct jpeg_trial *trial = (struct jpeg_trial *)keeper;
    return trial->table && memcpy(table, trial->table, size);
}

static inline void jpeg_trial_save(struct jpeg_keeper *keeper, struct slice file, struct jpeg_table *table,
                                   size_t size)
{
    (void)file;
    struct jpeg_trial *trial = (struct jpeg_trial *)keeper;
    trial->table = memcpy(malloc(size), table, size);
    trial->table_size = size;
}

/* Copies the file, with `padding` bytes after its end, which give room for more entry points. False if it is
 * no JPEG. End the trial in any case. */
static inline bool jpeg_trial_begin(struct jpeg_trial *trial, struct slice file, size_t padding)
{
    uint8_t *copy = calloc(file.size + padding, 1);
    *trial = (struct jpeg_trial){.keeper = {jpeg_trial_load, jpeg_trial_save, &trial->counts},
                                 .file = {memcpy(copy, file.data, file.size), file.size + padding}};
    return picture_probe(&trial->info, trial->file, NULL) == FEEDFS_OK && trial->info.format == PICTURE_JPEG;
}

static inline void jpeg_trial_end(struct jpeg_trial *trial)
{
    free((void *)trial->file.data);
    free(trial->table);
}

static inline struct region jpeg_trial_any_region(const struct jpeg_trial *trial, struct rng *dice)
{
    int64_t top = (int64_t)rng_below(dice, trial->info.height),
            left = (int64_t)rng_below(dice, trial->info.width);
    if (!rng_below(dice, 4))
        return (struct region){0, 0, trial->info.height, trial->info.width};
    int64_t height = 1 + (int64_t)rng_below(dice, trial->info.height - top);
    return (struct region){top, left, height, 1 + (int64_t)rng_below(dice, trial->info.width - left)};
}

/* `job` has the channels, the transform and the region. Whether the two give the same pixels or error. */
static inline bool jpeg_trial_agrees(struct jpeg_trial *trial, struct decode_job job, enum simd_level level)
{
    size_t stride = (size_t)trial->info.width * job.channels, size = trial->info.height * stride;
    struct arena temporary = {0};
    feedfs_error errors[2] = {0};
    uint8_t *pixels[2];
    job.file = trial->file;
    job.info = trial->info;
    job.temporary = &temporary;
    for (int ours = 0; ours < 2; ours++) {
        job.pixels = pixels[ours] = memset(malloc(size), 0x55 << ours, size);
        jpeg_decode(&job, ours ? &trial->keeper : NULL, level, &errors[ours]);
    }
    bool agrees = strcmp(errors[0].message, errors[1].message) == 0;
    for (int64_t y = 0; y < job.needed.height && errors[0].status == FEEDFS_OK; y++) {
        size_t at = (job.needed.top + y) * stride + job.needed.left * job.channels;
        agrees &= memcmp(pixels[0] + at, pixels[1] + at, job.needed.width * job.channels) == 0;
    }
    free(pixels[0]);
    free(pixels[1]);
    arena_free(&temporary);
    return agrees;
}

/* With anything that the dice choose. */
static inline bool jpeg_trial_agrees_anyhow(struct jpeg_trial *trial, struct rng *dice)
{
    struct decode_job job = {.needed = jpeg_trial_any_region(trial, dice)};
    job.channels = rng_below(dice, 2) ? 3 : 1 + (int)rng_below(dice, 4);
    job.fast_dct = rng_below(dice, 2);
    return jpeg_trial_agrees(trial, job, rng_below(dice, 3) ? kernels_best()->level : SIMD_NONE);
}

/* Makes some of a learned table's entry points wrong, a little or wholly, and calls the picture sound. */
static inline void jpeg_trial_spoil(struct jpeg_trial *trial, struct rng *dice)
{
    uint64_t *entries = trial->table->entries;
    size_t count = (trial->table_size - sizeof *trial->table) / sizeof *entries;
    trial->table->verdict = UINT64_MAX;
    for (uint64_t changes = 1 + rng_below(dice, 2 * count); changes > 0; changes--) {
        uint64_t *entry = &entries[rng_below(dice, count)], kind = rng_below(dice, 4), any = rng_next(dice);
        *entry = kind == 0   ? any
                 : kind == 1 ? *entry ^ UINT64_C(1) << any % 64
                 : kind == 2 ? entries[any % count]
                             : any % (8 * trial->file.size + 64);
    }
}

#endif
