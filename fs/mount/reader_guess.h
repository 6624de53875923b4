/* Tells readers apart by what they open, so that prefetch can follow each. It is for readers with no process
 * number, such as those outside the daemon's PID namespace. Three evenly spaced batches start a reader, and
 * the next batch at that spacing is taken to be that reader's. A wrong guess costs only time. */
#ifndef FEEDFS_FS_MOUNT_READER_GUESS_H
#define FEEDFS_FS_MOUNT_READER_GUESS_H

#include "codec/base/base.h"

#define MOST_GUESSED 128
#define MOST_RECENT 256

/* `folder` is any number but 0 that stands for a view and rank. A reader stays within one. */
struct opened_batch {
    uint64_t folder, epoch, batch;
};

struct guessed_reader {
    struct opened_batch last;
    uint64_t stride, opens;
    uint64_t used; /* the clock at its latest open */
};

/* Starts as {0}. Not thread-safe. */
struct reader_guesser {
    struct guessed_reader readers[MOST_GUESSED];
    struct opened_batch recent[MOST_RECENT]; /* the latest opens that fitted no reader */
    uint64_t clock, recent_count;
};

struct reader_guess {
    unsigned index;  /* below MOST_GUESSED */
    uint64_t stride; /* 0 if the open fits no reader */
    bool is_new;     /* `index` may have been another reader's until now */
};

/* `batches` is the number in an epoch. */
struct reader_guess reader_guess(struct reader_guesser *guesser, struct opened_batch opened,
                                 uint64_t batches);

#endif
