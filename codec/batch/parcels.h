/* Writes the tensors that the GPU decodes. See codec/plan/parcel_format.h. */
#ifndef FEEDFS_CODEC_BATCH_PARCELS_H
#define FEEDFS_CODEC_BATCH_PARCELS_H

#include "codec/plan/record.h"

struct parcels {
    const struct plan_tensor *tensor;
    uint8_t *start;
    uint64_t rows;  /* as stored */
    uint64_t bytes; /* for all of them */
};

/* Comes before any row. */
void parcels_begin(struct parcels parcels);

/* The record must be parsed. Threads may write different rows at once, and a row may be written again. */
feedfs_status parcels_write(struct parcels parcels, uint64_t row, const struct plan *plan,
                            struct record *record, struct run *run);

#endif
