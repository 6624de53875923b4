/* Which records make up the rows of an epoch. Every order is part of the batch format: a change to one
 * changes what a seed gives. */
#ifndef FEEDFS_FS_ORDER_ORDER_H
#define FEEDFS_FS_ORDER_ORDER_H

#include "codec/batch/rows.h"
#include "fs/dataset/dataset.h"

/* A dataset's rows at one batch size and seed. Once open, it is immutable and thread-safe. Each of its types
 * builds on the one before, or is that one. */
struct order {
    const struct order_type *shuffle;  /* orders the items */
    const struct order_type *maker;    /* makes rows: `pack`, `balance` or `mix` */
    const struct order_type *row_type; /* `echo`, and the dealing of `lanes` */
    const struct order_type *type;     /* `bucket` */
    const struct dataset *dataset;
    struct order_tables *tables;
    uint64_t batch_size, seed;
    uint64_t rows, batches; /* of each epoch */
    bool is_source;         /* of a mixture, so it has no batches */

    /* The types' `init` may change these. */
    uint64_t items;        /* how many things `shuffle` orders; at first the kept records, or their steps */
    uint64_t all_rows;     /* with those that `last_batch: drop` leaves out; at first likewise */
    uint64_t window_items; /* how many are read ahead together, or 0 */

    /* Set by opening. */
    struct order *sources; /* of a mixture */
    void *own;             /* a type's, freed with the order */
    size_t own_bytes;
    bool has_tables;           /* so listing a batch may take long */
    bool is_shuffled, unrolls; /* it or some source */
    size_t windowed_place;     /* of its first lane, among those of one view's orders that have windows */
    size_t windowed_count;     /* those, in the view's own */
};

/* Neighbouring places of an epoch: of its rows, or for `permute` of its items. */
struct places {
    uint64_t epoch, first, count;
};

/* The places of one lane of `shuffle`; see lanes.h. */
struct lane {
    uint64_t number, first, end;
};

/* The records that make up some rows. Record I is all of row I, unless there are pieces. */
struct record_list {
    struct kept_record *records;
    uint64_t *draw_keys;  /* for each record, the key of its random steps */
    uint32_t *steps;      /* for each, its step under `unroll`; NULL if nothing is unrolled */
    struct piece *pieces; /* for each, a piece in every lane of the plan; NULL without `pack` */
    size_t count;
    uint32_t *row_of, *sources; /* as in a layout */

    /* The shuffled items that it draws on, in the orders that have windows. */
    struct listed_span {
        const struct order *order;
        struct places items;
        struct lane lane; /* of those */
        struct listed_span *next;
    } * spans;
};

/* Is shown windows of an epoch, each as runs of neighbouring kept records. */
struct window_visitor {
    bool (*enter)(void *state, uint64_t epoch, uint64_t window); /* false passes over the window */
    void (*visit_run)(void *state, uint64_t first, uint64_t count);
    void *state;
    bool wants_bundles; /* under `lanes`, each run with all its neighbours in the lane; these may repeat */
};

/* Whether the view's orders need order_prepare. */
bool order_needs_groundwork(const struct spec_view *spec);

/* Works out the dataset's `groundwork`: what its orders share at every seed and batch size. It has been
 * selected, and a mixture's sources have been prepared. */
feedfs_status order_prepare(struct dataset *dataset, const struct reporter *reporter, feedfs_error *err);

/* Chooses the types, and counts rows and batches. It reads no record, and leaves nothing to close. */
void order_init(struct order *order, const struct dataset *dataset, uint64_t batch_size, uint64_t seed);

/* Lets the order be listed. It must stay in place until it is closed, which it must be even if this fails. */
feedfs_status order_open(struct order *order, struct order_tables *tables, feedfs_error *err);
void order_close(struct order *order);

/* The memory that an open order takes beside its struct and its tables. */
uint64_t order_footprint(const struct order *order);

/* A batch past the last has no row. */
struct places order_batch_rows(const struct order *order, uint64_t epoch, uint64_t batch);

/* The key of the draws that belong to a whole batch. */
uint64_t order_batch_key(const struct order *order, uint64_t epoch, uint64_t batch);

/* `rows` are a batch's, and not none. The list lives in `memory`. */
feedfs_status order_list(const struct order *order, struct places rows, struct arena *memory,
                         struct record_list *out, feedfs_error *err);

/* Shows the windows that a span lies in, and the next. */
void order_visit_windows(const struct listed_span *span, const struct window_visitor *visitor);

/* About how many of a prepared dataset's records a window in each lane of its `shuffle` draws on, in all. */
uint64_t order_window_records(const struct dataset *dataset);

/* How many of the next epoch's first batches may be built ahead of need. Under `lanes` they are few or none,
 * since their records are new to the reader, which may never want them. */
uint64_t order_batches_ahead(const struct order *order);

/* About how many records a batch has. */
uint64_t order_batch_records(const struct order *order);

/* Whether `batch_size` is only the most rows that a batch has. */
static inline bool order_rows_vary(const struct order *order)
{
    return order->dataset->spec->bucket.max_values > 0;
}

/* Appends the order's members of info.json, each with a comma after it. */
void order_describe(const struct order *order, struct text *out);

/* Whether the epochs have no batch, and if so why. */
bool order_is_empty(const struct order *order, feedfs_error *why);
/* Of that, or of a source or class that gets no row. */
void order_warn_if_empty(const struct order *order, const struct reporter *reporter);

/* How many of `batches` a rank reads, once the ranks are evened out as `last_batch` says. */
uint64_t rank_steps(uint64_t batches, enum last_batch last_batch, uint64_t rank, uint64_t world_size);

#endif
