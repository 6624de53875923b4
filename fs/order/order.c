#include "fs/order/order.h"

#include "fs/order/shuffle.h"

/* Under `pack`, the total length so far is noted at every so many records of an epoch. */
#define MILESTONE_RECORDS 128

#define DIGIT_BITS 8

static uint64_t bucket_window_rows(const struct view *view)
{
    return saturating_product(view->dataset->spec->bucket.window, view->info.batch_size);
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

/* The window's record numbers by length; equal ones stay in the epoch's order. qsort would allocate a third
 * array, which the thread's heap would keep. */
static void sort_window(const struct order_recipe *recipe, uint64_t *sorted, uint64_t *spare)
{
    const struct view *view = recipe->view;
    const struct plan_tensor *by = &view->plan->tensors[view->dataset->spec->bucket.tensor];
    uint64_t first = recipe->window * bucket_window_rows(view), count = recipe->count, used_bits = 0;
    shuffle_places(view, recipe->epoch, first, count, spare);
    for (uint64_t i = 0; i < count; i++) {
        sorted[i] = kept_record_length(dataset_kept_record(view->dataset, spare[i]), by) << 32 | i;
        used_bits |= sorted[i];
    }
    for (int shift = 32; shift < 64 && used_bits >> shift; shift += 2 * DIGIT_BITS) {
        sort_by_digit(spare, sorted, count, shift);
        sort_by_digit(sorted, spare, count, shift + DIGIT_BITS);
    }
    shuffle_places(view, recipe->epoch, first, count, spare);
    for (uint64_t i = 0; i < count; i++)
        sorted[i] = spare[(uint32_t)sorted[i]];
}

static struct order_recipe window_recipe(struct view *view, uint64_t epoch, uint64_t window)
{
    uint64_t count = min_u64(bucket_window_rows(view), view->rows - window * bucket_window_rows(view));
    return (struct order_recipe){view, epoch, window, count, true, sort_window};
}

/* The window's full batches are shuffled; a short one stays the epoch's last. */
static bool bucket_numbers(struct batch_name name, size_t count, uint64_t *numbers)
{
    struct view *view = name.view;
    uint64_t batches = view->dataset->spec->bucket.window, window = name.batch / batches,
             batch = name.batch % batches;
    uint64_t full = min_u64(batches, view->rows / view->info.batch_size - window * batches);
    if (batch < full) {
        struct permutation order;
        permutation_init(&order, full, random_derive(epoch_key(view, name.epoch, PURPOSE_BUCKET), window));
        permutation_apply(&order, &batch, 1);
    }
    struct order_recipe recipe = window_recipe(view, name.epoch, window);
    const uint64_t *sorted = order_tables_lock(view->dataset->orders, &recipe);
    if (!sorted)
        return false;
    memcpy(numbers, sorted + batch * view->info.batch_size, count * sizeof *numbers);
    order_tables_unlock(view->dataset->orders);
    return true;
}

feedfs_status order_rows(struct batch_name name, struct arena *memory, struct contents *contents,
                         feedfs_error *err)
{
    const struct view *view = name.view;
    size_t count = contents->layout.rows;
    uint64_t *numbers = arena_alloc(memory, count * sizeof *numbers);
    contents->list.records = arena_alloc(memory, count * sizeof *contents->list.records);
    if (!numbers || !contents->list.records)
        return error_nomem(err);
    if (!view->dataset->spec->bucket.window)
        shuffle_places(view, name.epoch, name.batch * view->info.batch_size, count, numbers);
    else if (!bucket_numbers(name, count, numbers))
        return error_nomem(err);
    for (size_t i = 0; i < count; i++)
        contents->list.records[i] = dataset_kept_record(view->dataset, numbers[i]);
    contents->list.count = count;
    return FEEDFS_OK;
}

/* The records from one milestone to the next. Returns how many there are. */
static size_t list_stretch(const struct view *view, uint64_t epoch, uint64_t milestone,
                           struct kept_record entries[MILESTONE_RECORDS])
{
    uint64_t numbers[MILESTONE_RECORDS], first = milestone * MILESTONE_RECORDS;
    size_t count = min_u64(MILESTONE_RECORDS, view->dataset->kept - first);
    shuffle_places(view, epoch, first, count, numbers);
    for (size_t i = 0; i < count; i++)
        entries[i] = dataset_kept_record(view->dataset, numbers[i]);
    return count;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the type is the recipe's */
static void measure_epoch(const struct order_recipe *recipe, uint64_t *totals, uint64_t *spare)
{
    (void)spare;
    const struct view *view = recipe->view;
    struct kept_record entries[MILESTONE_RECORDS];
    for (uint64_t milestone = 0, total = 0; milestone < recipe->count; milestone++) {
        totals[milestone] = total;
        for (size_t i = 0, listed = list_stretch(view, recipe->epoch, milestone, entries); i < listed; i++)
            total += kept_record_length(entries[i], &view->plan->tensors[0]);
    }
}

static struct order_recipe milestones_recipe(struct view *view, uint64_t epoch)
{
    return (struct order_recipe){.view = view,
                                 .epoch = view->dataset->spec->shuffle ? epoch : 0,
                                 .count = divide_up(view->dataset->kept, MILESTONE_RECORDS),
                                 .fill = measure_epoch};
}

feedfs_status order_reserve(struct view *view, feedfs_error *err)
{
    const struct dataset *dataset = view->dataset;
    if (!dataset->spec->pack.length && !dataset->spec->bucket.window)
        return FEEDFS_OK;
    struct order_recipe largest =
        dataset->spec->pack.length ? milestones_recipe(view, 0) : window_recipe(view, 0, 0);
    return order_tables_allow(dataset->orders, &largest, dataset->workspace, err);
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

static void add_piece(struct contents *contents, struct kept_record entry, struct piece piece,
                      uint64_t row_length)
{
    const struct piece *last = contents->list.count ? &contents->list.pieces[contents->list.count - 1] : NULL;
    piece.segment = 1;
    if (last && piece.at % row_length != 0)
        piece.segment = 1 + (last->at / row_length == piece.at / row_length ? last->segment : 1);
    contents->list.records[contents->list.count] = entry;
    contents->list.pieces[contents->list.count++] = piece;
}

feedfs_status order_packed(struct batch_name name, struct arena *memory, struct contents *contents,
                           feedfs_error *err)
{
    struct view *view = name.view;
    uint64_t row_length = view->dataset->spec->pack.length,
             begin = name.batch * view->info.batch_size * row_length;
    uint64_t end = begin + contents->layout.rows * row_length;

    struct order_recipe recipe = milestones_recipe(view, name.epoch);
    const uint64_t *totals = order_tables_lock(view->dataset->orders, &recipe);
    if (!totals)
        return error_nomem(err);
    uint64_t first = milestone_at(totals, recipe.count, begin), place = totals[first];
    uint64_t last = milestone_at(totals, recipe.count, end - 1);
    order_tables_unlock(view->dataset->orders);

    size_t most = min_u64((last - first + 1) * MILESTONE_RECORDS, end - begin);
    contents->list.records = arena_alloc(memory, most * sizeof *contents->list.records);
    contents->list.pieces = arena_alloc(memory, most * sizeof *contents->list.pieces);
    if (!contents->list.records || !contents->list.pieces)
        return error_nomem(err);
    struct kept_record entries[MILESTONE_RECORDS];
    for (uint64_t milestone = first; milestone <= last; milestone++) {
        for (size_t i = 0, listed = list_stretch(view, name.epoch, milestone, entries); i < listed; i++) {
            uint64_t length = kept_record_length(entries[i], &view->plan->tensors[0]);
            uint64_t from = max_u64(place, begin), to = min_u64(place + length, end);
            if (from < to)
                add_piece(contents, entries[i],
                          (struct piece){from - begin, length, from - place, to - from, 0}, row_length);
            place += length;
        }
    }
    return FEEDFS_OK;
}
