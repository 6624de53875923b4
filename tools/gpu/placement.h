/* Where a batch's tensors go in a block of device memory, and the copies and kernels that put them there.
 * What only the kernels read goes to scratch memory, which one batch after another uses. */
#ifndef FEEDFS_TOOLS_GPU_PLACEMENT_H
#define FEEDFS_TOOLS_GPU_PLACEMENT_H

#include "codec/base/string_map.h"
#include "tools/gpu/finish.h"
#include "tools/gpu/parcel_job.h"

#define DEVICE_ALIGN 256

struct device_piece {
    uint64_t from, to, size; /* from the start of the file, to the start of the block or the scratch memory */
    bool is_scratch;
};

/* Its addresses count from the start of the scratch memory, but `finish.dst` from that of the block. */
struct device_job {
    bool has_parcels;
    struct parcel_job parcels;
    struct finish_job finish;
};

struct device_placement {
    struct device_piece *pieces;
    size_t piece_count;
    struct device_job *jobs;
    size_t job_count;
    uint64_t size, scratch_size;
    uint64_t rows[PARCEL_REFUSALS]; /* of all tensors of parcels */
};

/* Starts as {0}. It remembers the last batch's traits, which seldom change. */
struct placer {
    struct arena scratch, traits_memory;
    const char *traits_text;
    struct string_map deferred; /* the traits of the tensors that the kernels finish */
    bool has_parcels;
    feedfs_error why_no_parcels; /* for the first tensor that says; otherwise its status is FEEDFS_OK */
};

/* Rewrites the header's tensors to describe the block: their offsets, and the finished pictures' dtypes and
 * shapes. `fd` holds the batch. `out` is valid until the next call. */
feedfs_status placer_place(struct placer *placer, int fd, struct batch_file *header,
                           struct device_placement *out, feedfs_error *err);

void placer_free(struct placer *placer);

#endif
