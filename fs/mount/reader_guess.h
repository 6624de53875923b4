/* Tells apart readers that have no process number, as those outside the daemon's PID namespace, so that
 * prefetch can follow each. Three evenly spaced batches start a trail, and whoever opens the batch that comes
 * next on it is taken for its reader. A wrong guess costs only time. */
#ifndef FEEDFS_FS_MOUNT_READER_GUESS_H
#define FEEDFS_FS_MOUNT_READER_GUESS_H

#include "codec/base/base.h"

#define MOST_GUESSED 128
#define MOST_RECENT 256

/* One open. Trails stay within a `folder`: any number but 0 for a view and rank. */
struct opened_batch {
    uint64_t folder, epoch, batch;
};

struct guessed_reader {
    struct opened_batch last;
    uint64_t stride, length, used;
};

/* Starts as {0}. Not thread-safe. */
struct reader_guesser {
    struct guessed_reader readers[MOST_GUESSED];
    struct opened_batch recent[MOST_RECENT]; /* the latest opens that no trail led to */
    uint64_t clock, recent_count;
};

struct reader_guess {
    unsigned index;  /* below MOST_GUESSED */
    uint64_t stride; /* 0 if the open is on no trail */
    bool is_new;     /* `index` may have been another trail's until now */
};

/* `batches` is the number in an epoch. */
struct reader_guess reader_guess(struct reader_guesser *guesser, struct opened_batch opened,
                                 uint64_t batches);

#endif
