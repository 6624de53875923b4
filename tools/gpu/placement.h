/* Where a batch's tensors go in a block of device memory, and the copies and kernels that put them there. */
#ifndef FEEDFS_TOOLS_GPU_PLACEMENT_H
#define FEEDFS_TOOLS_GPU_PLACEMENT_H

#include "codec/base/string_map.h"
#include "tools/gpu/finish.h"

#define DEVICE_ALIGN 256

struct device_piece {
    uint64_t from, to, size; /* from the start of the file, to the start of the block */
};

struct device_placement {
    struct device_piece *pieces;
    size_t piece_count;
    struct finish_job *jobs; /* their addresses count from the start of the block */
    size_t job_count;
    uint64_t size; /* of the block */
};

/* Starts as {0}. It remembers the last batch's traits, which seldom change. */
struct placer {
    struct arena scratch, traits_memory;
    const char *traits_text;
    struct string_map deferred; /* the traits of the tensors that the kernel finishes */
};

/* Rewrites the header's tensors to describe the block: their offsets, and the finished pictures' dtypes and
 * shapes. `out` is valid until the next call. */
feedfs_status placer_place(struct placer *placer, struct batch_file *header, struct device_placement *out,
                           feedfs_error *err);

void placer_free(struct placer *placer);

#endif
