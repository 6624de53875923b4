/* A dataset at one batch size and seed. */
#ifndef FEEDFS_FS_ENGINE_VIEW_H
#define FEEDFS_FS_ENGINE_VIEW_H

#include "codec/batch/rows.h"
#include "fs/dataset/dataset.h"
#include "fs/engine/engine.h"

#define ANNOUNCED_WINDOWS 8

struct shuffle_window {
    uint64_t epoch, number;
};

struct view {
    const struct dataset *dataset;
    const struct plan *plan;
    struct view_info info;
    uint64_t rows;          /* in an epoch, without those that are dropped */
    uint64_t typical_bytes; /* of a full batch; exact if the plan's size is fixed */
    uint64_t listing_bytes; /* about what a full batch's contents take */
    bool uses_samples;

    pthread_mutex_t lock; /* held to make an order table, and over the announced windows */
    struct shuffle_window announced[ANNOUNCED_WINDOWS];
    size_t next_announced;

    uint64_t row_ns;   /* a running estimate for one entry, under the engine's lock */
    struct view *next; /* likewise */
};

feedfs_status view_new(struct view **out, const struct dataset *dataset, const struct plan *plan,
                       uint64_t batch_size, uint64_t seed, feedfs_error *err);

/* Accepts NULL. */
void view_free(struct view *view);

/* The memory that a typical batch takes. */
static inline uint64_t view_batch_cost(const struct view *view)
{
    return view->typical_bytes + view->listing_bytes;
}

/* The records that make up some rows. */
struct record_list {
    struct kept_record *records;
    uint64_t *draw_keys;  /* for each record, the key of its random steps */
    struct piece *pieces; /* for each, its part and where that goes; NULL if record i is all of row i */
    size_t count;
};

/* What goes into one batch, and where. */
struct contents {
    struct record_list list;
    struct layout layout;
};

static inline bool batch_name_equal(struct batch_name a, struct batch_name b)
{
    return a.view == b.view && a.epoch == b.epoch && a.batch == b.batch;
}

/* FEEDFS_ERR_RANGE if there is no such batch. */
feedfs_status batch_check_name(struct batch_name name, feedfs_error *err);

feedfs_status batch_list_contents(struct batch_name name, struct arena *memory, struct contents *out,
                                  feedfs_error *err);

/* About what batch_list_contents allocated for these, and what it would for a full batch of the view. */
uint64_t contents_bytes(const struct contents *contents);
uint64_t contents_estimate(const struct view *view);

#endif
