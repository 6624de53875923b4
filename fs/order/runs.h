/* An epoch's items as shuffled runs of neighbours. The items are rotated, so that runs differ between epochs,
 * and cut into runs. The whole runs are permuted, and a short one comes last. */
#ifndef FEEDFS_FS_ORDER_RUNS_H
#define FEEDFS_FS_ORDER_RUNS_H

#include "fs/order/types.h"

#define RUNS_IN_WINDOW 16

struct runs {
    const struct order *order;
    uint64_t length, rotation;
    struct permutation shuffled;
};

void runs_init(struct runs *runs, const struct order *order, uint64_t epoch, uint64_t length);

/* Replaces each place among the shuffled runs by the number of the item there. It is quickest for places that
 * lie in few runs. */
void runs_find_items(const struct runs *runs, uint64_t *places, size_t count);

/* Shows the records of the places from `first` on and before `end`. */
void runs_visit(const struct runs *runs, uint64_t first, uint64_t end, const struct window_visitor *visitor);

#endif
