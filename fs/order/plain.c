/* The order of the files. */
#include "fs/order/types.h"

static void permute(const struct order *order, struct places places, uint64_t *numbers)
{
    (void)order;
    for (size_t i = 0; i < places.count; i++)
        numbers[i] = places.first + i;
}

const struct order_type plain_order = {.list = order_list_shuffled, .permute = permute};
