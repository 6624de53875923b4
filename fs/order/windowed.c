/* `shuffle: {window}`: runs of neighbouring items are shuffled, and then the items within each window of
 * runs. So storage is read in long runs. */
#include "fs/order/runs.h"

static void init(struct order *order)
{
    order->window_items = order->dataset->spec->shuffle_window;
}

static void permute(const struct order *order, struct places places, uint64_t *numbers)
{
    uint64_t size = order->window_items, key = epoch_key(order, places.epoch, PURPOSE_WINDOW);
    struct runs runs;
    runs_init(&runs, order, places.epoch, divide_up(size, RUNS_IN_WINDOW));
    for (size_t taken; places.count > 0; numbers += taken, places.first += taken, places.count -= taken) {
        uint64_t start = places.first - places.first % size, held = min_u64(size, order->items - start);
        taken = min_u64(places.count, start + held - places.first);
        struct permutation mix;
        permutation_init(&mix, held, random_derive(key, places.first / size));
        for (size_t i = 0; i < taken; i++)
            numbers[i] = places.first - start + i;
        permutation_apply(&mix, numbers, taken);
        for (size_t i = 0; i < taken; i++)
            numbers[i] += start;
        runs_find_items(&runs, numbers, taken);
    }
}

/* The next window may be the next epoch's first. */
static void visit_windows(const struct listed_span *span, const struct window_visitor *visitor)
{
    const struct order *order = span->order;
    struct places items = span->items;
    uint64_t size = order->window_items, windows = divide_up(order->items, size);
    uint64_t first = items.first / size, last = min_u64(order->items - 1, items.first + items.count) / size;
    for (uint64_t window = first; window <= last + 1; window++) {
        uint64_t epoch = items.epoch + window / windows, start = window % windows * size;
        if (!visitor->enter(visitor->state, epoch, window % windows))
            continue;
        struct runs runs;
        runs_init(&runs, order, epoch, divide_up(size, RUNS_IN_WINDOW));
        runs_visit(&runs, start, start + min_u64(size, order->items - start), visitor);
    }
}

const struct order_type windowed_order = {.is_random = true,
                                          .init = init,
                                          .list = order_list_shuffled,
                                          .permute = permute,
                                          .visit_windows = visit_windows};
