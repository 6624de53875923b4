/* What the ways of ordering are, and what they work with. */
#ifndef FEEDFS_FS_ORDER_TYPES_H
#define FEEDFS_FS_ORDER_TYPES_H

#include "fs/order/order.h"

/* Lives in the dataset's memory. Each part is NULL unless the view needs it. */
struct groundwork {
    uint64_t items;              /* the kept records, or their steps */
    const uint64_t *step_totals; /* see unrolled.c */
    const struct classes *classes;
    const struct fit *fit;
    const struct schedule *schedule;
    const struct digest *phase_digests;
};

/* Counted work for a groundwork. A denial by `meter` is FEEDFS_ERR_NOMEM. */
struct preparation {
    const struct dataset *dataset;
    struct groundwork *groundwork;
    struct arena *memory, *scratch; /* for the result, and until the preparation ends */
    struct meter *meter;            /* of both */
    const struct reporter *reporter;
    feedfs_error *err;
};

/* What a view's order and those of its sources need together. */
struct opening {
    struct order_tables *tables;
    uint64_t table_room;
    const char *purpose; /* of that */
    size_t windowed;
};

#define MOST_WAITING_ROWS 64

/* A record_list in the making. */
struct lister {
    struct record_list list;
    struct arena *memory;
    size_t lanes, capacity; /* of a list with pieces */
    size_t listed_rows;     /* in its `row_of` */
    uint64_t mixed_lane;    /* of the mixture whose rows are being listed */
    feedfs_error *err;

    /* Rows of shuffled sources that wait for lister_settle. */
    size_t waiting;
    struct lone_index places[MOST_WAITING_ROWS];
    struct {
        const struct order *order;
        uint64_t epoch;
        uint32_t slot;
    } rows[MOST_WAITING_ROWS];
};

/* One way of ordering. Only `list` is required, and `permute` of a type that can be an order's `shuffle`. */
struct order_type {
    bool is_random; /* of a `shuffle`: it differs between epochs */
    bool depends_on_batch_size;

    feedfs_status (*prepare)(struct preparation *work);
    void (*init)(struct order *order);
    /* Refuses an order that is too large, and asks for room for its tables. The order has a row. */
    feedfs_status (*open)(struct order *order, struct opening *opening, feedfs_error *err);
    /* Once there is that room. */
    void (*start)(const struct order *order);

    /* For a type whose `init` counts the batches itself: the rows of one of them. */
    struct places (*place_batch)(const struct order *order, uint64_t epoch, uint64_t batch);

    /* Lists one row or more, which are a batch's if the type depends on the batch size. Row I of them becomes
     * row slots[I] of the list. */
    feedfs_status (*list)(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister);

    /* Writes the number of the item at each place. An epoch has every item once. */
    void (*permute)(const struct order *order, struct places places, uint64_t *numbers);

    /* Required of a `shuffle` with `window_items`. */
    void (*visit_windows)(const struct listed_span *span, const struct window_visitor *visitor);

    /* Of a maker. The first says why the kept records make no row, and returns the line to blame. It is
     * required if that can happen. */
    int (*explain_no_rows)(const struct order *order, struct text *cause);
    void (*warn)(const struct order *order, const struct reporter *reporter);
    void (*describe)(const struct order *order, struct text *out);
};

extern const struct order_type plain_order, shuffled_order, windowed_order, laned_order, packed_order,
    fitted_order, balanced_order, mixed_order, echoed_order, dealt_order, bucketed_order, budgeted_order;

/* Each use of a seed has its own key; add new purposes at the end. */
enum purpose {
    PURPOSE_ORDER,
    PURPOSE_WINDOW,
    PURPOSE_ROTATION,
    PURPOSE_BUCKET,
    PURPOSE_STEPS,
    PURPOSE_TIES,
    PURPOSE_TURNS,
    PURPOSE_BATCH,
    PURPOSE_LANE,
};

static inline uint64_t epoch_key(const struct order *order, uint64_t epoch, enum purpose purpose)
{
    return random_derive(random_derive(order->seed, epoch), purpose);
}

/* order_init and order_open for a mixture's source. */
void order_init_source(struct order *order, const struct dataset *dataset, uint64_t seed);
feedfs_status order_open_source(struct order *order, struct opening *opening, feedfs_error *err);

/* Says why there is no batch, or in a source no row. Returns the line to blame. */
int order_explain_empty(const struct order *order, struct text *cause);

/* Under `unroll` an item is a step of a kept record, and otherwise the record. */
struct item {
    uint64_t kept;
    uint32_t step;
};

feedfs_status unrolled_prepare(struct preparation *work);
struct item unrolled_item(const struct dataset *dataset, uint64_t number);

static inline struct item order_item(const struct dataset *dataset, uint64_t number)
{
    return dataset->plan->unrolled ? unrolled_item(dataset, number) : (struct item){number, 0};
}

static inline uint64_t items_of_record(const struct dataset *dataset, struct kept_record record)
{
    const struct plan_tensor *steps = dataset->plan->unrolled;
    return steps ? divide_up(kept_record_length(record, steps), dataset->spec->unroll.stride) : 1;
}

/* order_list by another of the order's types. */
feedfs_status order_list_as(const struct order *order, const struct order_type *type, struct places rows,
                            struct arena *memory, struct record_list *out, feedfs_error *err);

/* The `list` of an order whose rows are the items as `shuffle` has them. */
feedfs_status order_list_shuffled(const struct order *order, struct places rows, const uint32_t *slots,
                                  struct lister *lister);

/* A mixture of many sources asks each for a row or two, which are permuted faster together. So a source's
 * `list` may leave rows for this call. */
void lister_settle(struct lister *lister);

/* Makes each item a whole row, with its draws of that epoch. */
void lister_put_items(struct lister *lister, const struct order *order, uint64_t epoch,
                      const uint64_t *numbers, const uint32_t *slots, size_t count);

/* Appends to `row_of`, and returns the number by which pieces know the first of those rows. */
uint64_t lister_add_rows(struct lister *lister, const uint32_t *slots, size_t count);

/* Makes room for `more` records with pieces. */
feedfs_status lister_reserve(struct lister *lister, size_t more);

/* Says which of its shuffled items the order has drawn on. */
feedfs_status lister_note_span(struct lister *lister, const struct order *order, struct places items,
                               struct lane lane);

/* Of a sorted array whose entries of `size` bytes start with a uint64: the last that is not above `value`.
 * The first must not be. */
static inline size_t last_not_above(const void *entries, size_t size, size_t count, uint64_t value)
{
    size_t low = 0;
    for (; count > 1; count -= count / 2)
        low += load_u64((const uint8_t *)entries + (low + count / 2) * size) <= value ? count / 2 : 0;
    return low;
}

#endif
