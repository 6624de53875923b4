/* `shuffle: {window, lanes}`. Up to `echo`, an order with lanes numbers its places lane after lane, so a lane
 * is a stretch of places. The type `dealt_order` then deals them out: a batch from each lane in turn, or in a
 * source a row from each. An order without lanes has one, of all its places. */
#ifndef FEEDFS_FS_ORDER_LANES_H
#define FEEDFS_FS_ORDER_LANES_H

#include "fs/order/types.h"

static inline uint64_t order_lanes(const struct order *order)
{
    return spec_lane_count(order->dataset->spec);
}

/* The first place of a lane's rows. For the lane after the last, it is `all_rows`. */
uint64_t lane_start(const struct order *order, uint64_t lane);

/* The lane that has the row at this place. */
struct lane lane_at(const struct order *order, uint64_t place);

/* Where the first of these rows of the epoch lies among the lanes, with those that follow it there. */
struct places lanes_locate(const struct order *order, struct places rows);

/* Lists rows that follow each other in one lane. */
feedfs_status lane_list(const struct order *order, struct places rows, const uint32_t *slots,
                        struct lister *lister);

/* `permute` for places of items in or beside a lane. Those outside it are not moved by it. */
void lane_permute(const struct order *order, struct lane lane, struct places places, uint64_t *numbers);

#endif
