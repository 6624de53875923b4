#include "fs/order/runs.h"

#define REMEMBERED_RUNS (2 * RUNS_IN_WINDOW)

void runs_init(struct runs *runs, const struct order *order, uint64_t epoch, uint64_t length)
{
    struct rng rng = {epoch_key(order, epoch, PURPOSE_ROTATION)};
    runs->order = order;
    runs->length = length;
    runs->rotation = rng_below(&rng, order->items);
    permutation_init(&runs->shuffled, order->items / runs->length, epoch_key(order, epoch, PURPOSE_ORDER));
}

/* The number of the run's first item, before it wraps around. */
static uint64_t run_start(const struct runs *runs, uint64_t run)
{
    if (run < runs->shuffled.size)
        permutation_apply(&runs->shuffled, &run, 1);
    return run * runs->length + runs->rotation;
}

void runs_find_items(const struct runs *runs, uint64_t *places, size_t count)
{
    uint64_t items = runs->order->items, length = runs->length;
    uint64_t known[REMEMBERED_RUNS], starts[REMEMBERED_RUNS];
    memset(known, 0xff, sizeof known);
    for (size_t i = 0; i < count; i++) {
        uint64_t run = places[i] / length, at = run % COUNT_OF(known);
        if (UNLIKELY(known[at] != run)) {
            known[at] = run;
            starts[at] = run_start(runs, run);
        }
        uint64_t number = starts[at] + places[i] % length;
        places[i] = number < items ? number : number - items;
    }
}

void runs_visit(const struct runs *runs, uint64_t first, uint64_t end, const struct window_visitor *visitor)
{
    const struct order *order = runs->order;
    for (uint64_t place = first, count; place < end; place += count) {
        uint64_t number = (run_start(runs, place / runs->length) + place % runs->length) % order->items;
        uint64_t left_in_run = min_u64(runs->length - place % runs->length, order->items - number);
        count = min_u64(end - place, left_in_run);
        uint64_t record = order_item(order->dataset, number).kept,
                 last = order_item(order->dataset, number + count - 1).kept;
        visitor->visit_run(visitor->state, record, last - record + 1);
    }
}

uint64_t order_window_records(const struct dataset *dataset)
{
    uint64_t records = dataset->spec->shuffle_window;
    if (records && dataset->plan->unrolled) /* both ends of a run may cut a record */
        records = records / max_u64(dataset->groundwork->items / max_u64(dataset->kept, 1), 1) +
                  UINT64_C(2) * RUNS_IN_WINDOW;
    return min_u64(saturating_product(records, spec_lane_count(dataset->spec)), dataset->all_records);
}
