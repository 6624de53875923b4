/* `echo`: each row comes several times running, so a lane has only the first of the maker's rows. */
#include "fs/order/lanes.h"

/* Rows that are the same in every epoch go on where the last one stopped, or most would never come. */
static uint64_t first_row(const struct order *order, uint64_t epoch)
{
    const struct dataset *dataset = order->dataset;
    if (order->shuffle->is_random || (dataset->groundwork && dataset->groundwork->schedule))
        return 0;
    return (unsigned __int128)epoch * divide_up(order->all_rows, dataset->spec->echo) % order->all_rows;
}

static feedfs_status list_copies(const struct order *order, struct places rows, uint64_t copy,
                                 const uint32_t *slots, struct lister *lister)
{
    size_t before = lister->list.count;
    uint64_t first = (first_row(order, rows.epoch) + rows.first) % order->all_rows;
    uint64_t count = min_u64(rows.count, order->all_rows - first);
    TRY(order->maker->list(order, (struct places){rows.epoch, first, count}, slots, lister));
    if (count < rows.count)
        TRY(order->maker->list(order, (struct places){rows.epoch, 0, rows.count - count}, slots + count,
                               lister));

    uint64_t *keys = lister->list.draw_keys;
    for (size_t i = before; lister->lanes && copy > 0 && i < lister->list.count; i++)
        keys[i] = random_derive(keys[i], copy);
    for (size_t i = 0; !lister->lanes && copy > 0 && i < rows.count; i++)
        keys[slots[i]] = random_derive(keys[slots[i]], copy);
    return FEEDFS_OK;
}

static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    uint64_t echo = order->dataset->spec->echo, start = lane_at(order, rows.first).first;
    uint32_t *copy_slots = arena_alloc(lister->memory, divide_up(rows.count, echo) * sizeof *copy_slots);
    if (!copy_slots)
        return error_nomem(lister->err);
    for (uint64_t first = 0; first < min_u64(echo, rows.count); first++) {
        uint64_t place = rows.first - start + first, count = 0;
        for (uint64_t row = first; row < rows.count; row += echo)
            copy_slots[count++] = slots[row];
        TRY(list_copies(order, (struct places){rows.epoch, start + place / echo, count}, place % echo,
                        copy_slots, lister));
    }
    return FEEDFS_OK;
}

const struct order_type echoed_order = {.list = list};
