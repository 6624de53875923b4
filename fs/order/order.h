/* Which records make up the rows of an epoch. Every order is part of the batch format: a change to one
 * changes what a seed gives. */
#ifndef FEEDFS_FS_ORDER_ORDER_H
#define FEEDFS_FS_ORDER_ORDER_H

#include "codec/batch/rows.h"
#include "fs/dataset/dataset.h"

/* A dataset's rows at one batch size and seed. Once open, it is immutable and thread-safe. */
struct order {
    const struct order_type *type;
    const struct order_type *shuffle; /* orders the items; it is `type` itself unless that builds on it */
    const struct dataset *dataset;
    struct order_tables *tables;
    uint64_t batch_size, seed;
    uint64_t rows, batches; /* of each epoch */

    /* The types' `init` may change these. */
    uint64_t items;        /* how many things `shuffle` orders; at first the kept records */
    uint64_t all_rows;     /* with those that `last_batch: drop` leaves out; at first likewise */
    uint64_t row_length;   /* in values, if a row joins pieces of records; otherwise 0 */
    uint64_t window_items; /* how many are read ahead together, or 0 */
};

/* Neighbouring places of an epoch: of its rows, or for `permute` of its items. */
struct places {
    uint64_t epoch, first, count;
};

/* The records that make up some rows. */
struct record_list {
    struct kept_record *records;
    uint64_t *draw_keys;  /* for each record, the key of its random steps */
    struct piece *pieces; /* for each, its part and where that goes; NULL if record i is all of row i */
    size_t count;
};

/* Is shown windows of an epoch, each as runs of neighbouring kept records. */
struct window_visitor {
    bool (*enter)(void *state, uint64_t epoch, uint64_t window); /* false passes over the window */
    void (*visit_run)(void *state, uint64_t first, uint64_t count);
    void *state;
};

/* One way of ordering. Only `list` is required, and `permute` of a type that can be an order's `shuffle`. */
struct order_type {
    bool is_random; /* of a `shuffle`: it differs between epochs */
    bool depends_on_batch_size;
    void (*init)(struct order *order);

    /* Refuses an order that is too large, and makes room for its tables. The order has a batch. */
    feedfs_status (*reserve)(const struct order *order, feedfs_error *err);

    /* Fills a zeroed list for one row or more, which are a batch's if the type depends on the batch size. */
    feedfs_status (*list)(const struct order *order, struct places rows, struct arena *memory,
                          struct record_list *out, feedfs_error *err);

    /* Writes the number of the item at each place. An epoch has every item once. */
    void (*permute)(const struct order *order, struct places places, uint64_t *numbers);

    /* Shows the windows that a batch draws on, and the next. Required of a `shuffle` with `window_items`. */
    void (*visit_windows)(const struct order *order, uint64_t epoch, uint64_t batch,
                          const struct window_visitor *visitor);

    /* Says why the kept records make no row, and returns the line to blame. Required if that can happen. */
    int (*explain_no_rows)(const struct order *order, struct text *cause);
};

extern const struct order_type plain_order, shuffled_order, windowed_order, bucketed_order, packed_order;

/* Chooses the types, and counts rows and batches. It reads no record, and leaves nothing to close. */
void order_init(struct order *order, const struct dataset *dataset, uint64_t batch_size, uint64_t seed);

/* Lets the order be listed. It must stay in place until it is closed, which it must be even if this fails. */
feedfs_status order_open(struct order *order, struct order_tables *tables, feedfs_error *err);
void order_close(struct order *order);

/* A batch past the last has no row. */
struct places order_batch_rows(const struct order *order, uint64_t epoch, uint64_t batch);

/* About how many records a batch has. */
uint64_t order_batch_records(const struct order *order);

/* Whether the epochs have no batch, and if so why. */
bool order_is_empty(const struct order *order, feedfs_error *why);
void order_warn_if_empty(const struct order *order, const struct reporter *reporter);

/* How many of `batches` a rank reads, once the ranks are evened out as `last_batch` says. */
uint64_t rank_steps(uint64_t batches, enum last_batch last_batch, uint64_t rank, uint64_t world_size);

/* The rest is for the types. Each use of a seed has its own key; add new purposes at the end. */
enum purpose { PURPOSE_ORDER, PURPOSE_WINDOW, PURPOSE_ROTATION, PURPOSE_BUCKET, PURPOSE_STEPS };

static inline uint64_t epoch_key(const struct order *order, uint64_t epoch, enum purpose purpose)
{
    return random_derive(random_derive(order->seed, epoch), purpose);
}

/* Lists the kept record with each of the `numbers` as a whole row. The list takes the array over. */
feedfs_status order_list_numbers(const struct order *order, struct places rows, uint64_t *numbers,
                                 struct arena *memory, struct record_list *out, feedfs_error *err);

/* The `list` of an order whose rows are the kept records as `shuffle` has them. */
feedfs_status order_list_shuffled(const struct order *order, struct places rows, struct arena *memory,
                                  struct record_list *out, feedfs_error *err);

#endif
