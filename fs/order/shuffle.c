#include "fs/order/shuffle.h"

#define RUNS_IN_WINDOW 16

/* The records are rotated, so that runs differ between epochs, and cut into runs. The whole runs are
 * permuted, and a short one comes last. */
struct runs {
    uint64_t records, length, rotation;
    struct permutation order;
};

static void runs_init(struct runs *runs, const struct view *view, uint64_t epoch)
{
    struct rng rng = {epoch_key(view, epoch, PURPOSE_ROTATION)};
    runs->records = view->dataset->kept;
    runs->length = divide_up(view->dataset->spec->shuffle_window, RUNS_IN_WINDOW);
    runs->rotation = rng_below(&rng, runs->records);
    permutation_init(&runs->order, runs->records / runs->length, epoch_key(view, epoch, PURPOSE_ORDER));
}

static uint64_t run_start(const struct runs *runs, uint64_t run)
{
    if (run < runs->order.size)
        permutation_apply(&runs->order, &run, 1);
    return run * runs->length + runs->rotation;
}

static void shuffle_in_windows(const struct view *view, uint64_t epoch, uint64_t first, size_t count,
                               uint64_t *numbers)
{
    uint64_t size = view->dataset->spec->shuffle_window, key = epoch_key(view, epoch, PURPOSE_WINDOW);
    struct runs runs;
    runs_init(&runs, view, epoch);
    while (count > 0) {
        uint64_t start = first - first % size, held = min_u64(size, runs.records - start);
        size_t taken = min_u64(count, start + held - first);
        struct permutation mix;
        permutation_init(&mix, held, random_derive(key, first / size));
        for (size_t i = 0; i < taken; i++)
            numbers[i] = first - start + i;
        permutation_apply(&mix, numbers, taken);

        uint64_t first_run = start / runs.length, starts[RUNS_IN_WINDOW + 1];
        for (size_t i = 0; i < COUNT_OF(starts); i++)
            starts[i] = run_start(&runs, first_run + i);
        for (size_t i = 0; i < taken; i++) {
            uint64_t place = start + numbers[i];
            uint64_t number = starts[place / runs.length - first_run] + place % runs.length;
            numbers[i] = number < runs.records ? number : number - runs.records;
        }
        numbers += taken;
        first += taken;
        count -= taken;
    }
}

void shuffle_places(const struct view *view, uint64_t epoch, uint64_t first, size_t count, uint64_t *numbers)
{
    const struct spec_view *spec = view->dataset->spec;
    if (spec->shuffle && spec->shuffle_window) {
        shuffle_in_windows(view, epoch, first, count, numbers);
        return;
    }
    for (size_t i = 0; i < count; i++)
        numbers[i] = first + i;
    if (spec->shuffle) {
        struct permutation order;
        permutation_init(&order, view->dataset->kept, epoch_key(view, epoch, PURPOSE_ORDER));
        permutation_apply(&order, numbers, count);
    }
}

void shuffle_visit_window(const struct view *view, uint64_t epoch, uint64_t window, run_visitor *visit,
                          void *context)
{
    struct runs runs;
    runs_init(&runs, view, epoch);
    uint64_t size = view->dataset->spec->shuffle_window, place = window * size;
    for (uint64_t end = place + min_u64(size, runs.records - place); place < end;) {
        uint64_t number = (run_start(&runs, place / runs.length) + place % runs.length) % runs.records;
        uint64_t count =
            min_u64(min_u64(end - place, runs.length - place % runs.length), runs.records - number);
        visit(context, number, count);
        place += count;
    }
}
