/* `shuffle: true`: a permutation of all items, new each epoch. */
#include "fs/order/types.h"

static void permute(const struct order *order, struct places places, uint64_t *numbers)
{
    struct permutation permutation;
    permutation_init(&permutation, order->items, epoch_key(order, places.epoch, PURPOSE_ORDER));
    plain_order.permute(order, places, numbers);
    permutation_apply(&permutation, numbers, places.count);
}

const struct order_type shuffled_order = {.is_random = true, .list = order_list_shuffled, .permute = permute};
