#include "fs/mount/trails.h"

#include <stdlib.h>

#define LEAST_RUN 2
#define AMPLE_RUN 4

static bool is_same(struct footprint a, struct footprint b)
{
    return a.batch == b.batch && a.epoch == b.epoch && a.folder == b.folder;
}

static struct footprint next_on(const struct trail *trail, uint64_t batches)
{
    struct footprint last = trail->last;
    if (last.batch + trail->stride < batches)
        return (struct footprint){last.folder, last.epoch, last.batch + trail->stride};
    return (struct footprint){last.folder, last.epoch + 1, last.batch % trail->stride};
}

/* The longest trail that leads to the print, or else one that ends there: libraries open a file twice. */
static struct trail *find_trail(struct trails *trails, struct footprint print, uint64_t batches)
{
    struct trail *leading = NULL, *ending = NULL;
    for (struct trail *trail = trails->trails; trail < trails->trails + MOST_TRAILS; trail++) {
        if (trail->last.folder != print.folder)
            continue;
        if (is_same(next_on(trail, batches), print) && (!leading || trail->length > leading->length))
            leading = trail;
        else if (is_same(trail->last, print))
            ending = trail;
    }
    return leading ? leading : ending;
}

static int compare_distances(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* The spacing of the longest even run of recent opens that leads to the print, the smallest among equals;
 * or 0. */
static uint64_t find_stride(const struct trails *trails, struct footprint print)
{
    uint64_t distances[MOST_RECENT], stride = 0, longest = LEAST_RUN - 1;
    size_t count = 0;
    for (const struct footprint *old = trails->recent; old < trails->recent + MOST_RECENT; old++) {
        if (old->folder == print.folder && old->epoch == print.epoch && old->batch < print.batch)
            distances[count++] = print.batch - old->batch;
    }
    qsort(distances, count, sizeof *distances, compare_distances);
    for (size_t i = 0; i < count; i++) {
        uint64_t run = 1;
        while (run < AMPLE_RUN && bsearch(&(uint64_t){(run + 1) * distances[i]}, distances, count,
                                          sizeof *distances, compare_distances))
            run++;
        if (run > longest) {
            longest = run;
            stride = distances[i];
        }
    }
    return stride;
}

static struct trail *least_recent(struct trails *trails)
{
    struct trail *oldest = trails->trails;
    for (struct trail *trail = oldest; trail < trails->trails + MOST_TRAILS; trail++)
        oldest = trail->used < oldest->used ? trail : oldest;
    return oldest;
}

struct trail_match trails_follow(struct trails *trails, struct footprint print, uint64_t batches)
{
    struct trail *trail = find_trail(trails, print, batches);
    bool is_new = !trail;
    if (is_new) {
        uint64_t stride = find_stride(trails, print);
        trails->recent[trails->recent_count++ % MOST_RECENT] = print;
        if (!stride)
            return (struct trail_match){0};
        trail = least_recent(trails);
        *trail = (struct trail){.stride = stride};
    }
    trail->last = print;
    trail->length++;
    trail->used = ++trails->clock;
    return (struct trail_match){(unsigned)(trail - trails->trails), trail->stride, is_new};
}
