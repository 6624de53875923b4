/* What feedfs-gpu and the Python package need of a stager, beyond feedfs.h. */
#ifndef FEEDFS_TOOLS_GPU_STAGER_H
#define FEEDFS_TOOLS_GPU_STAGER_H

#include "tools/client/feedfs.h"
#include "tools/gpu/uploader.h"

/* Counts include batches sent ahead. The strings are valid until the stager is next used. */
struct stager_report {
    struct upload_counts sent;
    uint64_t batches, registrations;
    double wait_seconds;
    const char *route;            /* "direct", "staged" or "mixed"; NULL before the first batch */
    const char *why_staged;       /* NULL if no batch was */
    const char *why_no_kernel;    /* NULL if it is loaded */
    const char *why_host_decodes; /* NULL if the GPU has decoded every JPEG */
};

struct stager_report stager_report(const feedfs_stager *stager);

/* From now on, a batch fails if it has a 64-bit integer that does not fit 32 bits. JAX would cut it silently,
 * and a check on the GPU would make the host wait for the step before. */
void stager_need_32_bits(feedfs_stager *stager);

/* These take a batch from feedfs_stager_take, and work on any thread. */

/* Makes one more stream wait for the batch. Releasing it does not wait for that stream. */
feedfs_status staged_share(const feedfs_batch *batch, cuda_stream stream, feedfs_error *err);

/* Queues a copy of one of its tensors, on the stream that it was taken for. */
feedfs_status staged_copy(const feedfs_batch *batch, const feedfs_tensor *tensor, cuda_address dst,
                          feedfs_error *err);

#endif
