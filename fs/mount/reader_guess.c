#include "fs/mount/reader_guess.h"

#include <stdlib.h>

/* Earlier opens in a run: how many start a reader, and how many are worth counting. */
#define LEAST_RUN 2
#define AMPLE_RUN 4

static bool is_same(struct opened_batch a, struct opened_batch b)
{
    return a.batch == b.batch && a.epoch == b.epoch && a.folder == b.folder;
}

static struct opened_batch expected_next(const struct guessed_reader *reader, uint64_t batches)
{
    struct opened_batch last = reader->last;
    if (last.batch + reader->stride < batches)
        return (struct opened_batch){last.folder, last.epoch, last.batch + reader->stride};
    return (struct opened_batch){last.folder, last.epoch + 1, last.batch % reader->stride};
}

/* The reader with the most opens that expects this batch. Or else one that opened it last, since some
 * libraries open a file twice. */
static struct guessed_reader *find_reader(struct reader_guesser *guesser, struct opened_batch opened,
                                          uint64_t batches)
{
    struct guessed_reader *expecting = NULL, *repeating = NULL;
    for (struct guessed_reader *reader = guesser->readers; reader < guesser->readers + MOST_GUESSED;
         reader++) {
        if (reader->last.folder != opened.folder)
            continue;
        if (is_same(expected_next(reader, batches), opened) &&
            (!expecting || reader->opens > expecting->opens))
            expecting = reader;
        else if (is_same(reader->last, opened))
            repeating = reader;
    }
    return expecting ? expecting : repeating;
}

/* The spacing of the longest evenly spaced run of recent opens that ends in this one, or 0. Of equally long
 * runs, the closest spaced wins. */
static uint64_t find_stride(const struct reader_guesser *guesser, struct opened_batch opened)
{
    uint64_t distances[MOST_RECENT], stride = 0, longest = LEAST_RUN - 1;
    size_t count = 0;
    for (const struct opened_batch *old = guesser->recent; old < guesser->recent + MOST_RECENT; old++) {
        if (old->folder == opened.folder && old->epoch == opened.epoch && old->batch < opened.batch)
            distances[count++] = opened.batch - old->batch;
    }
    qsort(distances, count, sizeof *distances, compare_u64);
    for (size_t i = 0; i < count; i++) {
        uint64_t run = 1;
        while (run < AMPLE_RUN && bsearch(&(uint64_t){(run + 1) * distances[i]}, distances, count,
                                          sizeof *distances, compare_u64))
            run++;
        if (run > longest) {
            longest = run;
            stride = distances[i];
        }
    }
    return stride;
}

static struct guessed_reader *least_recent(struct reader_guesser *guesser)
{
    struct guessed_reader *oldest = guesser->readers;
    for (struct guessed_reader *reader = oldest; reader < guesser->readers + MOST_GUESSED; reader++)
        oldest = reader->used < oldest->used ? reader : oldest;
    return oldest;
}

struct reader_guess reader_guess(struct reader_guesser *guesser, struct opened_batch opened, uint64_t batches)
{
    struct guessed_reader *reader = find_reader(guesser, opened, batches);
    bool is_new = !reader;
    if (is_new) {
        uint64_t stride = find_stride(guesser, opened);
        guesser->recent[guesser->recent_count++ % MOST_RECENT] = opened;
        if (!stride)
            return (struct reader_guess){0};
        reader = least_recent(guesser);
        *reader = (struct guessed_reader){.stride = stride};
    }
    reader->last = opened;
    reader->opens++;
    reader->used = ++guesser->clock;
    return (struct reader_guess){(unsigned)(reader - guesser->readers), reader->stride, is_new};
}
