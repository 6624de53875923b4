/* A dataset at one batch size and seed. */
#ifndef FEEDFS_FS_ENGINE_VIEW_H
#define FEEDFS_FS_ENGINE_VIEW_H

#include "codec/plan/blend.h"
#include "fs/engine/engine.h"
#include "fs/order/order.h"

#define ANNOUNCED_WINDOWS 8

struct view {
    const struct dataset *dataset;
    const struct plan *plan;
    struct view_info info;
    struct order order;
    uint64_t typical_bytes;       /* of a full batch; exact if the plan's size is fixed */
    uint64_t listed_record_bytes; /* what one record takes in a batch's contents */
    uint64_t listing_bytes;       /* about what a full batch's contents take */
    uint64_t batches_ahead;       /* see order_batches_ahead */
    bool uses_samples; /* its plan caches the same samples as the dataset's, and its JPEGs are decoded here */

    /* For each lane of an order with windows, those that were last read ahead, in a ring. */
    pthread_mutex_t announcing;
    struct announced {
        struct {
            uint64_t epoch, window;
        } ring[ANNOUNCED_WINDOWS];
        size_t count;
    } * announced;

    uint64_t row_ns;   /* a running estimate for one record, under the engine's lock */
    struct view *next; /* likewise */
};

feedfs_status view_new(struct view **out, const struct dataset *dataset, const struct plan *plan,
                       uint64_t batch_size, uint64_t seed, struct order_tables *tables, feedfs_error *err);

/* Accepts NULL. */
void view_free(struct view *view);

/* The memory that it takes beside its struct. */
static inline uint64_t view_footprint(const struct view *view)
{
    return order_footprint(&view->order) + view->order.windowed_count * sizeof *view->announced;
}

/* The plan that writes the record's rows. */
static inline const struct plan *view_plan_for(const struct view *view, struct kept_record record)
{
    return view->order.sources ? record.part->dataset->device_plans[view->plan->deferral] : view->plan;
}

/* The memory that a typical batch takes. */
static inline uint64_t view_batch_cost(const struct view *view)
{
    return view->typical_bytes + view->listing_bytes;
}

/* What goes into one batch, and where. */
struct contents {
    struct record_list list;
    struct layout layout;
    struct blend_draw blend; /* if the plan has one */
};

static inline bool batch_name_equal(struct batch_name a, struct batch_name b)
{
    return a.view == b.view && a.epoch == b.epoch && a.batch == b.batch;
}

/* FEEDFS_ERR_RANGE if there is no such batch. */
feedfs_status batch_check_name(struct batch_name name, feedfs_error *err);

feedfs_status batch_list_contents(struct batch_name name, struct arena *memory, struct contents *out,
                                  feedfs_error *err);

/* Memory for contents that are listed outside a worker, for a size or for origins. */
struct listing_memory {
    struct arena arena;
    struct meter meter;
    struct loan loan;
};

/* A large listing waits for its turn, since many readers may ask at once. End it even if this fails. */
feedfs_status listing_begin(struct listing_memory *memory, const struct view *view, uint64_t bytes,
                            feedfs_error *err);
void listing_end(struct listing_memory *memory);

/* Tells the source which records this batch, and those after it, will read. */
void read_ahead_for_batch(struct source *source, struct batch_name name, const struct contents *contents);

#endif
