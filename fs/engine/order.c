#include "fs/engine/order.h"

#include <stdlib.h>

#include "fs/engine/shuffle.h"

/* Under `pack`, the total length so far is noted at every so many records of an epoch. */
#define MILESTONE_RECORDS 128

/* Returns a table for the caller to free, or NULL when out of memory. */
typedef uint64_t *memo_maker(const struct view *view, uint64_t epoch, uint64_t window);

/* Called with the view's lock held, which the table needs for as long as it is used. */
static const uint64_t *recall(struct view *view, uint64_t epoch, uint64_t window, memo_maker *make)
{
    for (size_t i = 0; i < VIEW_MEMOS; i++) {
        const struct memo *memo = &view->memos[i];
        if (memo->table && memo->epoch == epoch && memo->window == window)
            return memo->table;
    }
    struct memo *memo = &view->memos[view->next_memo++ % VIEW_MEMOS];
    free(memo->table);
    *memo = (struct memo){epoch, window, make(view, epoch, window)};
    return memo->table;
}

static int compare_numbers(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static uint64_t bucket_window_rows(const struct view *view)
{
    return saturating_product(view->dataset->spec->bucket.window, view->info.batch_size);
}

/* The window's record numbers by length; equal ones stay in the epoch's order. */
static uint64_t *sort_window(const struct view *view, uint64_t epoch, uint64_t window)
{
    const struct plan_tensor *by = &view->plan->tensors[view->dataset->spec->bucket.tensor];
    uint64_t first = window * bucket_window_rows(view),
             count = min_u64(bucket_window_rows(view), view->rows - first);
    uint64_t *numbers = malloc(count * sizeof *numbers), *sorted = malloc(count * sizeof *sorted);
    if (!numbers || !sorted) {
        free(numbers);
        free(sorted);
        return NULL;
    }
    shuffle_places(view, epoch, first, count, numbers);
    for (uint64_t i = 0; i < count; i++)
        sorted[i] = entry_length(dataset_entry(view->dataset, numbers[i]), by) << 32 | i;
    qsort(sorted, count, sizeof *sorted, compare_numbers);
    for (uint64_t i = 0; i < count; i++)
        sorted[i] = numbers[(uint32_t)sorted[i]];
    free(numbers);
    return sorted;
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
    pthread_mutex_lock(&view->lock);
    const uint64_t *sorted = recall(view, name.epoch, window, sort_window);
    if (sorted)
        memcpy(numbers, sorted + batch * view->info.batch_size, count * sizeof *numbers);
    pthread_mutex_unlock(&view->lock);
    return sorted != NULL;
}

feedfs_status order_rows(struct batch_name name, struct arena *memory, struct contents *contents,
                         feedfs_error *err)
{
    const struct view *view = name.view;
    size_t count = contents->layout.rows;
    uint64_t *numbers = arena_alloc(memory, count * sizeof *numbers);
    contents->entries = arena_alloc(memory, count * sizeof *contents->entries);
    if (!numbers || !contents->entries)
        return error_nomem(err);
    if (!view->dataset->spec->bucket.window)
        shuffle_places(view, name.epoch, name.batch * view->info.batch_size, count, numbers);
    else if (!bucket_numbers(name, count, numbers))
        return error_nomem(err);
    for (size_t i = 0; i < count; i++)
        contents->entries[i] = dataset_entry(view->dataset, numbers[i]);
    contents->count = count;
    return FEEDFS_OK;
}

/* The records from one milestone to the next. Returns how many there are. */
static size_t list_stretch(const struct view *view, uint64_t epoch, uint64_t milestone,
                           struct entry entries[MILESTONE_RECORDS])
{
    uint64_t numbers[MILESTONE_RECORDS], first = milestone * MILESTONE_RECORDS;
    size_t count = min_u64(MILESTONE_RECORDS, view->dataset->kept - first);
    shuffle_places(view, epoch, first, count, numbers);
    for (size_t i = 0; i < count; i++)
        entries[i] = dataset_entry(view->dataset, numbers[i]);
    return count;
}

static uint64_t *measure_epoch(const struct view *view, uint64_t epoch, uint64_t window)
{
    (void)window;
    uint64_t count = divide_up(view->dataset->kept, MILESTONE_RECORDS), total = 0;
    uint64_t *totals = malloc(count * sizeof *totals);
    struct entry entries[MILESTONE_RECORDS];
    for (uint64_t milestone = 0; totals && milestone < count; milestone++) {
        totals[milestone] = total;
        for (size_t i = 0, listed = list_stretch(view, epoch, milestone, entries); i < listed; i++)
            total += entry_length(entries[i], &view->plan->tensors[0]);
    }
    return totals;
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

static void add_piece(struct contents *contents, struct entry entry, struct piece piece, uint64_t row_length)
{
    const struct piece *last = contents->count ? &contents->pieces[contents->count - 1] : NULL;
    piece.segment = 1;
    if (last && piece.at % row_length != 0)
        piece.segment = 1 + (last->at / row_length == piece.at / row_length ? last->segment : 1);
    contents->entries[contents->count] = entry;
    contents->pieces[contents->count++] = piece;
}

feedfs_status order_packed(struct batch_name name, struct arena *memory, struct contents *contents,
                           feedfs_error *err)
{
    struct view *view = name.view;
    uint64_t row_length = view->dataset->spec->pack.length,
             begin = name.batch * view->info.batch_size * row_length;
    uint64_t end = begin + contents->layout.rows * row_length;
    uint64_t milestones = divide_up(view->dataset->kept, MILESTONE_RECORDS);

    pthread_mutex_lock(&view->lock);
    const uint64_t *totals = recall(view, view->dataset->spec->shuffle ? name.epoch : 0, 0, measure_epoch);
    uint64_t first = totals ? milestone_at(totals, milestones, begin) : 0;
    uint64_t last = totals ? milestone_at(totals, milestones, end - 1) : 0,
             place = totals ? totals[first] : 0;
    pthread_mutex_unlock(&view->lock);

    size_t most = min_u64((last - first + 1) * MILESTONE_RECORDS, end - begin);
    contents->entries = arena_alloc(memory, most * sizeof *contents->entries);
    contents->pieces = arena_alloc(memory, most * sizeof *contents->pieces);
    if (!totals || !contents->entries || !contents->pieces)
        return error_nomem(err);
    struct entry entries[MILESTONE_RECORDS];
    for (uint64_t milestone = first; milestone <= last; milestone++) {
        for (size_t i = 0, listed = list_stretch(view, name.epoch, milestone, entries); i < listed; i++) {
            uint64_t length = entry_length(entries[i], &view->plan->tensors[0]);
            uint64_t from = max_u64(place, begin), to = min_u64(place + length, end);
            if (from < to)
                add_piece(contents, entries[i],
                          (struct piece){from - begin, length, from - place, to - from, 0}, row_length);
            place += length;
        }
    }
    return FEEDFS_OK;
}
