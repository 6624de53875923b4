/* Queues each batch's copy and kernel on a stream of its own, and keeps the source unchanged until they are
 * done. One thread at a time uses it, with the driver entered. */
#ifndef FEEDFS_TOOLS_GPU_UPLOADER_H
#define FEEDFS_TOOLS_GPU_UPLOADER_H

#include "tools/gpu/blocks.h"
#include "tools/gpu/pins.h"
#include "tools/gpu/placement.h"

#define UPLOAD_LANES 3

/* The source of one copy: a pinned slot, held by its ticket, or else the lane's own pinned staging buffer. */
struct upload_lane {
    bool busy;
    cuda_event copied;
    struct pin *pin;
    int ticket;
    void *staging;
    uint64_t staging_capacity;
};

struct upload_counts {
    uint64_t direct_batches, staged_batches, finished_batches;
    uint64_t bytes; /* that crossed the bus */
};

/* Starts as {0}. */
struct uploader {
    const struct driver *driver;
    cuda_stream stream;
    struct finisher finisher;
    feedfs_error why_no_kernel;
    struct placer placer;
    struct pins pins;
    struct upload_lane lanes[UPLOAD_LANES];
    unsigned next_lane;
    struct upload_counts counts;
};

/* Close it after a failure too. */
feedfs_status uploader_open(struct uploader *uploader, const struct driver *driver, feedfs_error *err);

/* Waits for the copies. Blocks outlive it. */
void uploader_close(struct uploader *uploader);

/* Starts the batch on its way into a block, whose `idle` event says when it is there. The header is rewritten
 * as by placer_place. If the ticket is kept, the delivery's becomes -1. Waits only when every lane is busy.
 */
feedfs_status uploader_send(struct uploader *uploader, struct delivery *delivery, struct batch_file *header,
                            struct blocks *blocks, struct block **out, feedfs_error *err);

/* Gives back the tickets of the copies that have ended. */
void uploader_poll(struct uploader *uploader);

#endif
