/* `unroll`: the items of an order are the steps of the kept records. */
#include "fs/order/types.h"

/* The table has the number of steps so far at every so many records. */
#define TOTALLED_RECORDS 8

feedfs_status unrolled_prepare(struct preparation *work)
{
    const struct dataset *dataset = work->dataset;
    uint64_t *totals = arena_alloc(work->memory, divide_up(dataset->kept, TOTALLED_RECORDS) * sizeof *totals);
    uint64_t total = 0;
    if (!totals)
        return error_nomem(work->err);
    for (uint64_t kept = 0; kept < dataset->kept; kept++) {
        if (kept % TOTALLED_RECORDS == 0)
            totals[kept / TOTALLED_RECORDS] = total;
        total += items_of_record(dataset, dataset_kept_record(dataset, kept));
    }
    work->groundwork->step_totals = totals;
    work->groundwork->items = total;
    return FEEDFS_OK;
}

struct item unrolled_item(const struct dataset *dataset, uint64_t number)
{
    const uint64_t *totals = dataset->groundwork->step_totals;
    size_t at = last_not_above(totals, sizeof *totals, divide_up(dataset->kept, TOTALLED_RECORDS), number);
    number -= totals[at];
    for (uint64_t kept = at * TOTALLED_RECORDS;; kept++) {
        uint64_t items = items_of_record(dataset, dataset_kept_record(dataset, kept));
        if (number < items)
            return (struct item){kept, number * dataset->spec->unroll.stride};
        number -= items;
    }
}
