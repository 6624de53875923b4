/* Reads a batch back from the GPU and compares it with the CPU's. */
#ifndef FEEDFS_TOOLS_GPU_COMPARE_H
#define FEEDFS_TOOLS_GPU_COMPARE_H

#include "tools/client/feedfs.h"
#include "tools/gpu/driver.h"

/* `stream` must wait for `staged`. The status of `difference` is FEEDFS_OK if there is none. */
feedfs_status compare_batches(const struct driver *driver, cuda_stream stream, const feedfs_batch *staged,
                              const feedfs_batch *wanted, feedfs_error *difference, feedfs_error *err);

#endif
