/* `pack`: the shuffled records' values are joined end to end and cut into rows of one length. */
#include <inttypes.h>

#include "fs/order/tables.h"
#include "fs/order/types.h"

/* An epoch's table has the total length so far at every so many records, its milestones. A mixture asks a
 * small source for few rows at a time, so there they lie closer. */
#define MILESTONE_RECORDS 128
#define CLOSE_MILESTONE_RECORDS 4
#define NEAR_MILESTONES 12
#define SMALL_SOURCE_RECORDS (1 << 20)

#define TASK_RECORDS (1 << 17) /* a few milliseconds' work; a smaller table is made when it is needed */

static uint64_t row_length(const struct order *order)
{
    return order->dataset->plan->lanes->length;
}

static uint64_t spacing(const struct order *order)
{
    return order->is_source && order->items <= SMALL_SOURCE_RECORDS ? CLOSE_MILESTONE_RECORDS
                                                                    : MILESTONE_RECORDS;
}

static void init(struct order *order)
{
    order->all_rows = order->dataset->total_length / row_length(order);
}

static int explain_no_rows(const struct order *order, struct text *cause)
{
    text_printf(cause, "its records have %" PRIu64 " values in all, and a row of `pack` takes %" PRIu64,
                order->dataset->total_length, row_length(order));
    return order->dataset->spec->pack.line;
}

struct stretch {
    struct kept_record records[MILESTONE_RECORDS];
    uint32_t lengths[MILESTONE_RECORDS];
    size_t count;
};

/* As many of the epoch's records as fit, from `first` on and before `end`. */
static void list_stretch(const struct order *order, uint64_t epoch, uint64_t first, uint64_t end,
                         struct stretch *stretch)
{
    uint64_t numbers[MILESTONE_RECORDS];
    stretch->count = min_u64(MILESTONE_RECORDS, end - first);
    order->shuffle->permute(order, (struct places){epoch, first, stretch->count}, numbers);
    for (size_t i = 0; i < stretch->count; i++)
        stretch->records[i] = dataset_kept_record(order->dataset, numbers[i]);
    for (size_t i = 0; i < stretch->count; i++)
        stretch->lengths[i] = kept_record_length(stretch->records[i], order->dataset->plan->lanes->tensor);
}

struct measuring {
    const struct order_recipe *recipe;
    uint64_t *sums; /* from each milestone to the next */
};

static feedfs_status measure_some(void *state, size_t task, unsigned thread, struct progress *progress,
                                  feedfs_error *err)
{
    (void)thread, (void)progress;
    const struct measuring *measuring = state;
    const struct order_recipe *recipe = measuring->recipe;
    const struct order *order = recipe->order;
    uint64_t first = task * TASK_RECORDS, end = min_u64(first + TASK_RECORDS, order->items),
             apart = spacing(order);
    struct stretch stretch;
    if (recipe->gives_up && *recipe->gives_up)
        return error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
    for (uint64_t *sum = measuring->sums + first / apart; first < end; first += stretch.count) {
        list_stretch(order, recipe->epoch, first, end, &stretch);
        for (size_t i = 0; i < stretch.count; sum++) {
            *sum = 0;
            for (size_t stop = min_u64(i + apart, stretch.count); i < stop; i++)
                *sum += stretch.lengths[i];
        }
    }
    return FEEDFS_OK;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the recipe's */
static bool measure_epoch(const struct order_recipe *recipe, uint64_t *totals, uint64_t *spare)
{
    (void)spare;
    struct measuring measuring = {recipe, totals};
    struct parallel_work work = {measure_some, &measuring, divide_up(recipe->order->items, TASK_RECORDS),
                                 .threads = recipe->order->tables->threads};
    feedfs_error err;
    if (work.tasks == 1 || parallel_run(&work, &err) != FEEDFS_OK) { /* as when no thread could be started */
        for (size_t task = 0; task < work.tasks; task++) {
            if (measure_some(&measuring, task, 0, NULL, NULL) != FEEDFS_OK)
                return false;
        }
    }
    for (uint64_t milestone = 0, total = 0; milestone < recipe->count; milestone++) {
        uint64_t sum = totals[milestone];
        totals[milestone] = total;
        total += sum;
    }
    return true;
}

static struct order_recipe milestones_recipe(const struct order *order, uint64_t epoch)
{
    return (struct order_recipe){.order = order,
                                 .epoch = order->shuffle->is_random ? epoch : 0,
                                 .count = divide_up(order->items, spacing(order)),
                                 .moves_on = order->is_source,
                                 .fill = measure_epoch};
}

static void prepare_epoch(const struct order *order, uint64_t epoch)
{
    struct order_recipe recipe = milestones_recipe(order, epoch);
    if (order->items > TASK_RECORDS)
        order_tables_prepare(order->tables, &recipe);
}

static feedfs_status open_order(struct order *order, struct opening *opening, feedfs_error *err)
{
    (void)err;
    struct order_recipe recipe = milestones_recipe(order, 0);
    opening->table_room += order_recipe_room(&recipe, order->shuffle->is_random ? 1 : 0);
    opening->purpose = "packing";
    return FEEDFS_OK;
}

static void start(const struct order *order)
{
    prepare_epoch(order, 0);
}

/* Where a listing is along the epoch's values. */
struct cutter {
    uint64_t begin, end, place;
    uint64_t row;     /* where `begin` is among the listed rows */
    uint32_t segment; /* the id of the last piece in the row where it ends */
};

static void cut_stretch(const struct order *order, struct cutter *cutter, const struct stretch *stretch,
                        uint64_t key, struct record_list *list)
{
    uint64_t row = row_length(order);
    for (size_t i = 0; i < stretch->count; cutter->place += stretch->lengths[i++]) {
        uint64_t from = max_u64(cutter->place, cutter->begin);
        uint64_t to = min_u64(cutter->place + stretch->lengths[i], cutter->end);
        if (from >= to)
            continue;
        uint64_t column = (from - cutter->begin) % row;
        uint32_t segment = column == 0 ? 1 : cutter->segment + 1;
        cutter->segment = column + (to - from) > row ? 1 : segment;
        list->pieces[list->count] = (struct piece){cutter->row + (from - cutter->begin) / row,
                                                   column,
                                                   stretch->lengths[i],
                                                   from - cutter->place,
                                                   to - from,
                                                   segment,
                                                   0};
        list->draw_keys[list->count] = random_derive(key, kept_record_number(stretch->records[i]));
        list->records[list->count++] = stretch->records[i];
    }
}

/* Shuffled lengths add up evenly, so a guess is close, and touches little of a table that is not in the CPU's
 * cache. */
static uint64_t milestone_before(const struct order *order, const uint64_t *totals, size_t count,
                                 uint64_t place)
{
    uint64_t guess = (unsigned __int128)place * count / order->dataset->total_length;
    uint64_t low = saturating_difference(guess, NEAR_MILESTONES),
             end = min_u64(guess + NEAR_MILESTONES, count);
    if (totals[low] > place || (end < count && totals[end] <= place))
        low = 0, end = count;
    return low + last_not_above(totals + low, sizeof *totals, end - low, place);
}

static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    uint64_t row = row_length(order), key = epoch_key(order, rows.epoch, PURPOSE_STEPS);
    struct cutter cutter = {.begin = rows.first * row, .end = (rows.first + rows.count) * row};
    struct order_recipe recipe = milestones_recipe(order, rows.epoch);
    const uint64_t *totals = order_tables_lock(order->tables, &recipe);
    if (!totals)
        return error_nomem(lister->err);
    uint64_t first = milestone_before(order, totals, recipe.count, cutter.begin), last = first;
    while (last + 1 < recipe.count && totals[last + 1] < cutter.end)
        last++;
    cutter.place = totals[first];
    order_tables_unlock(order->tables);

    /* The next epoch's table is made from the middle of this one on. */
    uint64_t used_rows = order->all_rows / max_u64(order->dataset->spec->echo, 1);
    if (order->shuffle->is_random && 2 * (rows.first + rows.count) > used_rows)
        prepare_epoch(order, rows.epoch + 1);

    first *= spacing(order);
    uint64_t end = min_u64((last + 1) * spacing(order), order->items);
    struct stretch stretch;
    cutter.row = lister_add_rows(lister, slots, rows.count);
    for (uint64_t next = first; next < end; next += stretch.count) {
        list_stretch(order, rows.epoch, next, end, &stretch);
        TRY(lister_reserve(lister, stretch.count));
        cut_stretch(order, &cutter, &stretch, key, &lister->list);
    }
    return lister_note_span(lister, order, (struct places){rows.epoch, first, end - first});
}

const struct order_type packed_order = {
    .init = init, .open = open_order, .start = start, .list = list, .explain_no_rows = explain_no_rows};
