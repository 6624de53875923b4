/* The ways in which feedfs-gpu goes through an epoch. */
#ifndef FEEDFS_TOOLS_GPU_COMMAND_PASSES_H
#define FEEDFS_TOOLS_GPU_COMMAND_PASSES_H

#include "tools/gpu/stager.h"

/* The batches to go through. Step S is batch S * world_size + rank. */
struct workload {
    feedfs_view *view;
    uint64_t epoch, rank, world_size, steps;
    const struct driver *driver; /* entered */
};

struct timing {
    uint64_t batches, bytes;
    double seconds, wait_seconds;
};

/* Each ends when the last byte is on the GPU. */
feedfs_status time_stager(const struct workload *work, feedfs_stager *stager, struct timing *out,
                          feedfs_error *err);
feedfs_status time_pageable(const struct workload *work, struct timing *out, feedfs_error *err);

/* Copies of `size` bytes of pinned memory, back to back: all that the bus can do. */
feedfs_status time_pinned(const struct driver *driver, uint64_t size, struct timing *out, feedfs_error *err);

/* Reads each staged batch back and compares it with the one that the CPU gets. */
feedfs_status verify_stager(const struct workload *work, feedfs_stager *stager, feedfs_error *err);

#endif
