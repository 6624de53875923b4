/* Which places each lane has, and how its rows are dealt to the batches. */
#include <assert.h>

#include "fs/order/lanes.h"

/* The rows that a lane gives at its turn. Its length follows from that, so a view's lanes hold whole batches.
 * A mixture's are equal, since they share one schedule at every batch size. */
static uint64_t turn_rows(const struct order *order)
{
    return order->is_source || order->maker == &mixed_order ? 1 : order->batch_size;
}

uint64_t lane_start(const struct order *order, uint64_t lane)
{
    uint64_t turn = turn_rows(order), round = turn * order_lanes(order);
    return lane * (order->all_rows / round * turn) + min_u64(order->all_rows % round, lane * turn);
}

/* The lanes that have a turn in the last, short round come first. */
struct lane lane_at(const struct order *order, uint64_t place)
{
    if (order_lanes(order) == 1)
        return (struct lane){0, 0, order->all_rows};
    uint64_t turn = turn_rows(order), round = turn * order_lanes(order);
    uint64_t shortest = order->all_rows / round * turn, left_over = order->all_rows % round;
    bool is_long = place < lane_start(order, left_over / turn + 1);
    uint64_t lane = is_long ? place / (shortest + turn) : (place - left_over) / shortest;
    return (struct lane){lane, lane_start(order, lane), lane_start(order, lane + 1)};
}

/* Where a mixture's lanes have too few rows left for a batch each. The last batches take those lane by lane.
 */
static uint64_t remnants_start(const struct order *order)
{
    if (order->is_source || order->maker != &mixed_order)
        return order->all_rows;
    return order->all_rows - order->all_rows % (order->batch_size * order_lanes(order));
}

struct places lanes_locate(const struct order *order, struct places rows)
{
    uint64_t lanes = order_lanes(order), remnants = remnants_start(order);
    if (lanes == 1)
        return rows;
    /* The rows from `from` on are dealt `size` at a time. */
    uint64_t from = rows.first < remnants ? 0 : remnants;
    uint64_t size = rows.first < remnants ? max_u64(order->batch_size, 1) : (order->all_rows - from) / lanes;
    assert(size > 0);
    uint64_t turn = (rows.first - from) / size, within = (rows.first - from) % size;
    uint64_t first = lane_start(order, turn % lanes) + from / lanes + turn / lanes * size + within;
    return (struct places){rows.epoch, first, min_u64(rows.count, size - within)};
}

feedfs_status lane_list(const struct order *order, struct places rows, const uint32_t *slots,
                        struct lister *lister)
{
    return (order->dataset->spec->echo > 1 ? &echoed_order : order->maker)->list(order, rows, slots, lister);
}

static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    for (struct places some; rows.count > 0; rows.first += some.count, rows.count -= some.count) {
        struct listed_span *spans = lister->list.spans;
        some = lanes_locate(order, rows);
        TRY(lane_list(order, some, slots, lister));
        slots += some.count;
        if (rows.first >= remnants_start(order)) /* a few rows of another lane are not worth its windows */
            lister->list.spans = spans;
    }
    return FEEDFS_OK;
}

const struct order_type dealt_order = {.depends_on_batch_size = true, .list = list};
