/* `bucket`: each window of the shuffled records is sorted by length and cut into batches. */
#include <inttypes.h>

#include "fs/order/order.h"
#include "fs/order/tables.h"

#define DIGIT_BITS 8

static uint64_t window_rows(const struct order *order)
{
    return saturating_product(order->dataset->spec->bucket.window, order->batch_size);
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

/* Gives the window's record numbers by length; equal ones stay in the epoch's order. What is sorted is a
 * length above a place in the window. qsort would allocate a third array, which the thread's heap would keep.
 */
static void sort_window(const struct order_recipe *recipe, uint64_t *sorted, uint64_t *spare)
{
    const struct order *order = recipe->order;
    const struct plan_tensor *by = &order->dataset->plan->tensors[order->dataset->spec->bucket.tensor];
    struct places window = {recipe->epoch, recipe->window * window_rows(order), recipe->count};
    uint64_t used_bits = 0;
    order->shuffle->permute(order, window, spare);
    for (uint64_t i = 0; i < window.count; i++) {
        sorted[i] = kept_record_length(dataset_kept_record(order->dataset, spare[i]), by) << 32 | i;
        used_bits |= sorted[i];
    }
    for (int shift = 32; shift < 64 && used_bits >> shift; shift += 2 * DIGIT_BITS) {
        sort_by_digit(spare, sorted, window.count, shift);
        sort_by_digit(sorted, spare, window.count, shift + DIGIT_BITS);
    }
    order->shuffle->permute(order, window, spare);
    for (uint64_t i = 0; i < window.count; i++)
        sorted[i] = spare[(uint32_t)sorted[i]];
}

static struct order_recipe window_recipe(const struct order *order, uint64_t epoch, uint64_t window)
{
    uint64_t count = min_u64(window_rows(order), order->rows - window * window_rows(order));
    return (struct order_recipe){order, epoch, window, count, .needs_spare = true, .fill = sort_window};
}

static feedfs_status reserve(const struct order *order, feedfs_error *err)
{
    const struct spec_view *spec = order->dataset->spec;
    struct order_recipe largest = window_recipe(order, 0, 0);
    if (largest.count > MAX_BUCKET_RECORDS)
        return spec_fail(spec, spec->bucket.line, err, "a bucket window may hold at most %" PRIu64 " records",
                         MAX_BUCKET_RECORDS);
    return order_tables_allow(order->tables, &largest, order->dataset->workspace, "sorting a bucket window",
                              err);
}

/* A window's full batches are shuffled; a short one stays the epoch's last. */
static feedfs_status list(const struct order *order, struct places rows, struct arena *memory,
                          struct record_list *out, feedfs_error *err)
{
    uint64_t window = rows.first / window_rows(order);
    uint64_t batch = rows.first % window_rows(order) / order->batch_size;
    struct order_recipe recipe = window_recipe(order, rows.epoch, window);
    if (rows.count == order->batch_size) {
        struct permutation batches;
        permutation_init(&batches, recipe.count / order->batch_size,
                         random_derive(epoch_key(order, rows.epoch, PURPOSE_BUCKET), window));
        permutation_apply(&batches, &batch, 1);
    }
    uint64_t *numbers = arena_alloc(memory, rows.count * sizeof *numbers);
    const uint64_t *sorted = numbers ? order_tables_lock(order->tables, &recipe) : NULL;
    if (!sorted)
        return error_nomem(err);
    memcpy(numbers, sorted + batch * order->batch_size, rows.count * sizeof *numbers);
    order_tables_unlock(order->tables);
    return order_list_numbers(order, rows, numbers, memory, out, err);
}

const struct order_type bucketed_order = {.depends_on_batch_size = true, .reserve = reserve, .list = list};
