/* `pack`: the shuffled records' values are joined end to end and cut into rows of one length. */
#include <inttypes.h>

#include "fs/order/order.h"
#include "fs/order/tables.h"

/* An epoch's table has the total length so far at every so many records, its milestones. */
#define MILESTONE_RECORDS 128

static void init(struct order *order)
{
    order->row_length = order->dataset->spec->pack.length;
    order->all_rows = order->dataset->total_length / order->row_length;
}

static int explain_no_rows(const struct order *order, struct text *cause)
{
    text_printf(cause, "its records have %" PRIu64 " values in all, and a row of `pack` takes %" PRIu64,
                order->dataset->total_length, order->row_length);
    return order->dataset->spec->pack.line;
}

/* The records from one milestone to the next. Returns how many there are. */
static size_t list_stretch(const struct order *order, uint64_t epoch, uint64_t milestone,
                           struct kept_record records[MILESTONE_RECORDS])
{
    uint64_t numbers[MILESTONE_RECORDS], first = milestone * MILESTONE_RECORDS;
    size_t count = min_u64(MILESTONE_RECORDS, order->items - first);
    order->shuffle->permute(order, (struct places){epoch, first, count}, numbers);
    for (size_t i = 0; i < count; i++)
        records[i] = dataset_kept_record(order->dataset, numbers[i]);
    return count;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the recipe's */
static void measure_epoch(const struct order_recipe *recipe, uint64_t *totals, uint64_t *spare)
{
    (void)spare;
    const struct order *order = recipe->order;
    struct kept_record records[MILESTONE_RECORDS];
    for (uint64_t milestone = 0, total = 0; milestone < recipe->count; milestone++) {
        totals[milestone] = total;
        for (size_t i = 0, listed = list_stretch(order, recipe->epoch, milestone, records); i < listed; i++)
            total += kept_record_length(records[i], order->dataset->plan->tensors);
    }
}

static struct order_recipe milestones_recipe(const struct order *order, uint64_t epoch)
{
    return (struct order_recipe){.order = order,
                                 .epoch = order->shuffle->is_random ? epoch : 0,
                                 .count = divide_up(order->items, MILESTONE_RECORDS),
                                 .fill = measure_epoch};
}

static feedfs_status reserve(const struct order *order, feedfs_error *err)
{
    struct order_recipe recipe = milestones_recipe(order, 0);
    return order_tables_allow(order->tables, &recipe, order->dataset->workspace, "packing", err);
}

/* The last milestone that is not past `place`. */
static uint64_t milestone_at(const uint64_t *totals, uint64_t count, uint64_t place)
{
    uint64_t low = 0;
    for (uint64_t high = count; high - low > 1;) {
        uint64_t middle = (low + high) / 2;
        *(totals[middle] <= place ? &low : &high) = middle;
    }
    return low;
}

/* The segment id, in the row where it starts, of the piece at `at`. A row's first piece has 1. */
static uint32_t next_segment(const struct record_list *list, uint64_t at, uint64_t row_length)
{
    if (at % row_length == 0)
        return 1;
    const struct piece *last = &list->pieces[list->count - 1];
    bool last_began_in_row = last->at / row_length == at / row_length;
    return last_began_in_row ? last->segment + 1 : 2;
}

static feedfs_status list(const struct order *order, struct places rows, struct arena *memory,
                          struct record_list *out, feedfs_error *err)
{
    uint64_t begin = rows.first * order->row_length, end = begin + rows.count * order->row_length;
    struct order_recipe recipe = milestones_recipe(order, rows.epoch);
    const uint64_t *totals = order_tables_lock(order->tables, &recipe);
    if (!totals)
        return error_nomem(err);
    uint64_t first = milestone_at(totals, recipe.count, begin), place = totals[first];
    uint64_t last = milestone_at(totals, recipe.count, end - 1);
    order_tables_unlock(order->tables);

    size_t most = min_u64((last - first + 1) * MILESTONE_RECORDS, end - begin);
    out->records = arena_alloc(memory, most * sizeof *out->records);
    out->draw_keys = arena_alloc(memory, most * sizeof *out->draw_keys);
    out->pieces = arena_alloc(memory, most * sizeof *out->pieces);
    if (!out->records || !out->draw_keys || !out->pieces)
        return error_nomem(err);
    uint64_t key = epoch_key(order, rows.epoch, PURPOSE_STEPS);
    struct kept_record records[MILESTONE_RECORDS];
    for (uint64_t milestone = first; milestone <= last; milestone++) {
        for (size_t i = 0, listed = list_stretch(order, rows.epoch, milestone, records); i < listed; i++) {
            uint64_t length = kept_record_length(records[i], order->dataset->plan->tensors);
            uint64_t from = max_u64(place, begin), to = min_u64(place + length, end);
            if (from < to) {
                uint32_t segment = next_segment(out, from - begin, order->row_length);
                out->pieces[out->count] =
                    (struct piece){from - begin, length, from - place, to - from, segment};
                out->draw_keys[out->count] = random_derive(key, kept_record_number(records[i]));
                out->records[out->count++] = records[i];
            }
            place += length;
        }
    }
    return FEEDFS_OK;
}

const struct order_type packed_order = {
    .init = init, .reserve = reserve, .list = list, .explain_no_rows = explain_no_rows};
