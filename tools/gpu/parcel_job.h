/* What the kernels that turn a tensor of parcels into uint8 pictures have in common. */
#ifndef FEEDFS_TOOLS_GPU_PARCEL_JOB_H
#define FEEDFS_TOOLS_GPU_PARCEL_JOB_H

#include "codec/plan/parcel_format.h"
#include "tools/gpu/share.h"

struct parcel_job {
    uint64_t tensor, scratch,
        pictures;  /* addresses; the last is the result, [rows, height, width, channels] */
    uint32_t rows; /* that hold records */
    uint32_t height, width, channels;
    uint32_t most_segments;
};

struct parcel_at_hand {
    const struct parcel *parcel; /* NULL if the host has made the row's pixels */
    uint8_t *scratch;
};

ELEMENT_FUNCTION const struct parcel_row *parcel_row_at(const struct parcel_job *job, uint32_t number)
{
    return (const struct parcel_row *)(job->tensor + sizeof(struct parcel_tally)) + number;
}

ELEMENT_FUNCTION struct parcel_at_hand parcel_of_row(const struct parcel_job *job, uint32_t number)
{
    const struct parcel_row *row = parcel_row_at(job, number);
    struct parcel_at_hand found = {row->is_parcel ? (const struct parcel *)(job->tensor + row->offset) : NULL,
                                   (uint8_t *)(job->scratch + row->scratch)};
    return found;
}

#endif
