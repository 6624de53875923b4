/* `bucket`: each window of the ordered rows is sorted by length and cut into batches. Under `lanes`, a window
 * has the batches of one lane. */
#include <inttypes.h>

#include "fs/order/lanes.h"
#include "fs/order/tables.h"

#define DIGIT_BITS 8
#define MEASURED_AT_ONCE 1024
#define MOST_KEPT_WINDOWS 64

static uint64_t window_rows(const struct order *order)
{
    return saturating_product(order->dataset->spec->bucket.window, order->batch_size);
}

/* The place in the epoch of one of a window's rows. Windows are numbered through the lanes in turn. */
static uint64_t row_place(const struct order *order, uint64_t window, uint64_t row)
{
    uint64_t lanes = order_lanes(order), size = order->batch_size;
    if (lanes == 1)
        return window * window_rows(order) + row;
    uint64_t turn = window / lanes * order->dataset->spec->bucket.window + row / size;
    return (turn * lanes + window % lanes) * size + row % size;
}

/* A stable sort of `from` into `to`, by the digit at `shift`. */
static void sort_by_digit(uint64_t *to, const uint64_t *from, size_t count, int shift)
{
    const uint64_t mask = (1 << DIGIT_BITS) - 1;
    size_t starts[(1 << DIGIT_BITS) + 1] = {0};
    for (size_t i = 0; i < count; i++)
        starts[(from[i] >> shift & mask) + 1]++;
    for (size_t digit = 1; digit <= mask; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[from[i] >> shift & mask]++] = from[i];
}

static uint64_t length_of(const struct order *order, struct kept_record record)
{
    uint64_t longest = 0;
    for (size_t i = 0; i < order->dataset->spec->bucket.by_count; i++)
        longest = max_u64(longest, kept_record_length(record, order->dataset->plan->bucket_by[i]));
    return longest;
}

/* Whether the rows are the shuffled items. A table then holds those, and otherwise the rows' places. */
static bool sorts_items(const struct order *order)
{
    return order->maker == order->shuffle && order->dataset->spec->echo <= 1;
}

/* What a table holds, before it is sorted. */
static void number_rows(const struct order_recipe *window, uint64_t *numbers)
{
    const struct order *order = window->order;
    struct places rows = {window->epoch, row_place(order, window->window, 0), window->count};
    if (sorts_items(order)) {
        rows.first = lanes_locate(order, rows).first;
        order->shuffle->permute(order, rows, numbers);
        return;
    }
    for (uint64_t i = 0; i < window->count; i++)
        numbers[i] = row_place(order, window->window, i);
}

static bool measure_rows(const struct order_recipe *window, uint64_t *lengths)
{
    const struct order *order = window->order;
    if (sorts_items(order)) {
        number_rows(window, lengths);
        for (uint64_t i = 0; i < window->count; i++)
            lengths[i] = length_of(
                order, dataset_kept_record(order->dataset, order_item(order->dataset, lengths[i]).kept));
        return true;
    }
    struct arena memory = {0};
    feedfs_status status = FEEDFS_OK;
    uint64_t adjacent = order_lanes(order) == 1 ? window->count : order->batch_size; /* in the epoch */
    for (uint64_t done = 0, count; status == FEEDFS_OK && done < window->count; done += count) {
        count = min_u64(MEASURED_AT_ONCE, min_u64(window->count - done, adjacent - done % adjacent));
        struct places rows = {window->epoch, row_place(order, window->window, done), count};
        struct record_list list;
        arena_reset(&memory);
        status = order_list_as(order, order->row_type, rows, &memory, &list, NULL);
        for (size_t i = 0; status == FEEDFS_OK && i < rows.count; i++)
            lengths[done + i] = length_of(order, list.records[i]);
    }
    arena_free(&memory);
    return status == FEEDFS_OK;
}

/* Gives the window's rows by length; equal ones stay in the epoch's order. What is sorted is a length above a
 * place in the window. qsort would allocate a third array, which the thread's heap would keep. */
static bool sort_window(const struct order_recipe *recipe, uint64_t *sorted, uint64_t *spare)
{
    uint64_t used_bits = 0, count = recipe->count;
    if (!measure_rows(recipe, sorted))
        return false;
    for (uint64_t i = 0; i < count; i++) {
        sorted[i] = sorted[i] << 32 | i;
        used_bits |= sorted[i];
    }
    for (int shift = 32; shift < 64 && used_bits >> shift; shift += 2 * DIGIT_BITS) {
        sort_by_digit(spare, sorted, count, shift);
        sort_by_digit(sorted, spare, count, shift + DIGIT_BITS);
    }
    number_rows(recipe, spare);
    for (uint64_t i = 0; i < count; i++)
        sorted[i] = spare[(uint32_t)sorted[i]];
    return true;
}

static struct order_recipe window_recipe(const struct order *order, uint64_t epoch, uint64_t window)
{
    uint64_t size = order->batch_size, round = size * order_lanes(order);
    uint64_t rest = order->rows - row_place(order, window, 0); /* of all lanes */
    uint64_t count = min_u64(window_rows(order), rest / round * size + min_u64(rest % round, size));
    return (struct order_recipe){order,
                                 epoch,
                                 window,
                                 count,
                                 .needs_spare = true,
                                 .beside = order_lanes(order) - 1,
                                 .fill = sort_window};
}

static feedfs_status open_order(struct order *order, struct opening *opening, feedfs_error *err)
{
    const struct spec_view *spec = order->dataset->spec;
    struct order_recipe largest = window_recipe(order, 0, 0);
    if (largest.count > MAX_BUCKET_RECORDS)
        return spec_fail(spec, spec->bucket.line, err, "a bucket window may hold at most %" PRIu64 " records",
                         MAX_BUCKET_RECORDS);
    opening->table_room += order_recipe_room(&largest, min_u64(order_lanes(order), MOST_KEPT_WINDOWS));
    opening->purpose = "sorting a bucket window";
    return FEEDFS_OK;
}

/* A window's full batches are shuffled; a short one stays the epoch's last. */
static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    uint64_t lanes = order_lanes(order), size = order->dataset->spec->bucket.window;
    uint64_t lane = rows.first / order->batch_size % lanes, turn = rows.first / order->batch_size / lanes;
    uint64_t window = turn / size * lanes + lane, batch = turn % size;
    struct order_recipe recipe = window_recipe(order, rows.epoch, window);
    if (rows.count == order->batch_size) {
        struct permutation batches;
        permutation_init(&batches, recipe.count / order->batch_size,
                         random_derive(epoch_key(order, rows.epoch, PURPOSE_BUCKET), window));
        permutation_apply(&batches, &batch, 1);
    }
    uint64_t *numbers = arena_alloc(lister->memory, rows.count * sizeof *numbers);
    const uint64_t *sorted = numbers ? order_tables_lock(order->tables, &recipe) : NULL;
    if (!sorted)
        return error_nomem(lister->err);
    memcpy(numbers, sorted + batch * order->batch_size, rows.count * sizeof *numbers);
    order_tables_unlock(order->tables);
    if (sorts_items(order)) {
        lister_put_items(lister, order, rows.epoch, numbers, slots, rows.count);
        rows = lanes_locate(order, rows);
        return lister_note_span(lister, order, rows, lane_at(order, rows.first));
    }
    for (size_t i = 0; i < rows.count; i++)
        TRY(order->row_type->list(order, (struct places){rows.epoch, numbers[i], 1}, &slots[i], lister));
    return FEEDFS_OK;
}

const struct order_type bucketed_order = {.depends_on_batch_size = true, .open = open_order, .list = list};
