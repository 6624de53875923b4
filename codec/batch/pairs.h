/* Writes two rows of a batch that has `blend`, and mixes them while they are in the CPU's cache. */
#ifndef FEEDFS_CODEC_BATCH_PAIRS_H
#define FEEDFS_CODEC_BATCH_PAIRS_H

#include "codec/batch/rows.h"
#include "codec/plan/blend.h"

struct pair {
    const struct layout *layout;
    uint8_t *file;
    const struct blend_draw *draw;
    struct arena *memory;      /* holds values from the first row until the pair is mixed */
    uint64_t rows[2];          /* the same for the middle row of an odd batch, which is written once */
    struct uncast_row *uncast; /* starts as NULL */
};

/* rows_write for `rows[side]`. */
feedfs_status pair_write(struct pair *pair, int side, const struct plan *plan, struct record *record,
                         struct run *run);

/* Ends a pair whose rows are written. */
void pair_mix(const struct pair *pair, const struct kernels *kernels);

#endif
