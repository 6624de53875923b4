/* The inside of a stager. */
#ifndef FEEDFS_TOOLS_GPU_STAGER_STATE_H
#define FEEDFS_TOOLS_GPU_STAGER_STATE_H

#include <stdatomic.h>

#include "codec/base/text.h"
#include "tools/gpu/stager.h"

#define BATCHES_AHEAD 2

/* A batch that is on the GPU or on its way, or else the reason why it is not. */
struct sent_ahead {
    uint64_t epoch, number;
    feedfs_status status;
    feedfs_batch *batch;
    feedfs_error error;
};

struct feedfs_stager {
    /* These last until the stager is closed and its last batch is released. */
    atomic_size_t references;
    pid_t process;
    struct driver driver;
    struct blocks blocks;

    feedfs_view *view;
    enum deferral deferral; /* that it asks for */
    struct uploader uploader;
    uint64_t stride;
    unsigned timeout_ms;
    bool needs_32_bits, wants_decoding;
    struct sent_ahead ahead[BATCHES_AHEAD];
    size_t ahead_count;
    uint64_t batches, wait_ns;

    unsigned proven;        /* the upload ways that have given the CPU's bytes */
    feedfs_batch *on_trial; /* sent, and kept over a timeout until it is proven */
    unsigned trial_ways;
    feedfs_view *plain_view;      /* while one is being tried */
    feedfs_error why_no_decoding; /* if that was given up; otherwise its status is FEEDFS_OK */
    struct text warning;
};

/* Makes `view` the same view as `like`, leaving to the GPU all that is wanted and has not been given up. */
feedfs_status stager_connect(feedfs_stager *stager, const feedfs_view *like, feedfs_error *err);

/* Compares a batch with the CPU's if it came by `ways` that are not yet proven. After a difference the
 * likeliest of them is given up, so that the batch can be sent again after stager_connect. With none left
 * that is a failure. */
feedfs_status stager_prove(feedfs_stager *stager, const feedfs_batch *batch, unsigned ways, bool *is_right,
                           feedfs_error *err);

#endif
