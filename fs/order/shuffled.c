/* `shuffle: true`: a permutation of all items, new each epoch. */
#include "fs/order/types.h"

#define FEW_ROWS 4

static void permute(const struct order *order, struct places places, uint64_t *numbers)
{
    struct permutation permutation;
    permutation_init(&permutation, order->items, epoch_key(order, places.epoch, PURPOSE_ORDER));
    plain_order.permute(order, places, numbers);
    permutation_apply(&permutation, numbers, places.count);
}

void lister_settle(struct lister *lister)
{
    permutation_apply_apart(lister->places, lister->waiting);
    for (size_t i = 0; i < lister->waiting; i++)
        lister_put_items(lister, lister->rows[i].order, lister->rows[i].epoch, &lister->places[i].index,
                         &lister->rows[i].slot, 1);
    lister->waiting = 0;
}

static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    if (!order->is_source || order->type != &shuffled_order || rows.count > FEW_ROWS)
        return order_list_shuffled(order, rows, slots, lister);
    if (lister->waiting + rows.count > MOST_WAITING_ROWS)
        lister_settle(lister);
    uint64_t key = epoch_key(order, rows.epoch, PURPOSE_ORDER);
    __builtin_prefetch(&order->dataset->guide);
    for (size_t i = 0; i < rows.count; i++, lister->waiting++) {
        lister->places[lister->waiting] = (struct lone_index){order->items, key, rows.first + i};
        lister->rows[lister->waiting] = (typeof(*lister->rows)){order, rows.epoch, slots[i]};
    }
    return FEEDFS_OK;
}

const struct order_type shuffled_order = {.is_random = true, .list = list, .permute = permute};
