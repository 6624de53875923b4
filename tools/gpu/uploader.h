/* Queues each batch's copy and kernels on a stream of its own, and keeps the source unchanged until they are
 * done. One thread at a time uses it, with the driver entered. */
#ifndef FEEDFS_TOOLS_GPU_UPLOADER_H
#define FEEDFS_TOOLS_GPU_UPLOADER_H

#include "tools/gpu/blocks.h"
#include "tools/gpu/launch.h"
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
    uint64_t bytes;                        /* that crossed the bus */
    uint64_t device_decoded, host_decoded; /* rows of parcels */
    enum parcel_refusal last_refusal;      /* PARCEL_SENT until there is one */
};

/* What a batch's bytes depend on. */
enum upload_way { WAY_STAGED = 1, WAY_DIRECT = 2, WAY_FINISHED = 4, WAY_DECODED = 8 };

/* Starts as {0}. */
struct uploader {
    const struct driver *driver;
    cuda_stream stream;
    struct launcher launcher;
    feedfs_error why_no_kernel;
    struct placer placer;
    struct device_buffer scratch;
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
                            struct blocks *blocks, struct block **out, unsigned *ways, feedfs_error *err);

/* Each waits for the copies, and keeps the reason. */
void uploader_give_up_kernels(struct uploader *uploader, const feedfs_error *why);
void uploader_give_up_pins(struct uploader *uploader, const feedfs_error *why);

/* Gives back the tickets of the copies that have ended. */
void uploader_poll(struct uploader *uploader);

#endif
