/* `shuffle: {window}`: runs of neighbouring items are shuffled, and then the items within each window of
 * runs. So storage is read in long runs. */
#include "fs/order/types.h"

#define RUNS_IN_WINDOW 16

/* The items are rotated, so that runs differ between epochs, and cut into runs. The whole runs are permuted,
 * and a short one comes last. */
struct runs {
    uint64_t length, rotation;
    struct permutation order;
};

static void runs_init(struct runs *runs, const struct order *order, uint64_t epoch)
{
    struct rng rng = {epoch_key(order, epoch, PURPOSE_ROTATION)};
    runs->length = divide_up(order->window_items, RUNS_IN_WINDOW);
    runs->rotation = rng_below(&rng, order->items);
    permutation_init(&runs->order, order->items / runs->length, epoch_key(order, epoch, PURPOSE_ORDER));
}

/* The number of the run's first item, before it wraps around. */
static uint64_t run_start(const struct runs *runs, uint64_t run)
{
    if (run < runs->order.size)
        permutation_apply(&runs->order, &run, 1);
    return run * runs->length + runs->rotation;
}

uint64_t order_window_records(const struct dataset *dataset)
{
    uint64_t records = dataset->spec->shuffle_window;
    if (records && dataset->plan->unrolled) /* both ends of a run may cut a record */
        records = records / max_u64(dataset->groundwork->items / max_u64(dataset->kept, 1), 1) +
                  UINT64_C(2) * RUNS_IN_WINDOW;
    return min_u64(records, dataset->all_records);
}

static void init(struct order *order)
{
    order->window_items = order->dataset->spec->shuffle_window;
}

static void permute(const struct order *order, struct places places, uint64_t *numbers)
{
    uint64_t size = order->window_items, items = order->items;
    uint64_t key = epoch_key(order, places.epoch, PURPOSE_WINDOW);
    struct runs runs;
    runs_init(&runs, order, places.epoch);
    for (size_t taken; places.count > 0; numbers += taken, places.first += taken, places.count -= taken) {
        uint64_t start = places.first - places.first % size, held = min_u64(size, items - start);
        taken = min_u64(places.count, start + held - places.first);
        struct permutation mix;
        permutation_init(&mix, held, random_derive(key, places.first / size));
        for (size_t i = 0; i < taken; i++)
            numbers[i] = places.first - start + i;
        permutation_apply(&mix, numbers, taken);

        uint64_t first_run = start / runs.length, starts[RUNS_IN_WINDOW + 1];
        for (size_t i = 0; i < COUNT_OF(starts); i++)
            starts[i] = run_start(&runs, first_run + i);
        for (size_t i = 0; i < taken; i++) {
            uint64_t place = start + numbers[i];
            uint64_t number = starts[place / runs.length - first_run] + place % runs.length;
            numbers[i] = number < items ? number : number - items;
        }
    }
}

static void visit_runs(const struct order *order, uint64_t epoch, uint64_t window,
                       const struct window_visitor *visitor)
{
    struct runs runs;
    runs_init(&runs, order, epoch);
    uint64_t place = window * order->window_items;
    for (uint64_t end = place + min_u64(order->window_items, order->items - place); place < end;) {
        uint64_t number = (run_start(&runs, place / runs.length) + place % runs.length) % order->items;
        uint64_t left_in_run = min_u64(runs.length - place % runs.length, order->items - number);
        uint64_t count = min_u64(end - place, left_in_run);
        uint64_t first = order_item(order->dataset, number).kept,
                 last = order_item(order->dataset, number + count - 1).kept;
        visitor->visit_run(visitor->state, first, last - first + 1);
        place += count;
    }
}

/* The next window may be the next epoch's first. */
static void visit_windows(const struct order *order, struct places items,
                          const struct window_visitor *visitor)
{
    uint64_t size = order->window_items, windows = divide_up(order->items, size), epoch = items.epoch;
    uint64_t first = items.first / size, last = min_u64(order->items - 1, items.first + items.count) / size;
    for (uint64_t window = first; window <= last + 1; window++) {
        if (visitor->enter(visitor->state, epoch + window / windows, window % windows))
            visit_runs(order, epoch + window / windows, window % windows, visitor);
    }
}

const struct order_type windowed_order = {.is_random = true,
                                          .init = init,
                                          .list = order_list_shuffled,
                                          .permute = permute,
                                          .visit_windows = visit_windows};
