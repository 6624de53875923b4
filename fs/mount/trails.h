/* Tells apart readers that have no process number, as those outside the daemon's PID namespace, so that
 * prefetch can follow each. Three evenly spaced batches start a trail, and whoever opens the batch that comes
 * next on it is taken for its reader. A wrong guess costs only time. */
#ifndef FEEDFS_FS_MOUNT_TRAILS_H
#define FEEDFS_FS_MOUNT_TRAILS_H

#include "codec/base/base.h"

#define MOST_TRAILS 128
#define MOST_RECENT 256

/* One open. Trails stay within a `folder`: any number but 0 for a view and rank. */
struct footprint {
    uint64_t folder, epoch, batch;
};

struct trail {
    struct footprint last;
    uint64_t stride, length, used;
};

/* Starts as {0}. Not thread-safe. */
struct trails {
    struct trail trails[MOST_TRAILS];
    struct footprint recent[MOST_RECENT]; /* the latest opens that no trail led to */
    uint64_t clock, recent_count;
};

struct trail_match {
    unsigned index;  /* below MOST_TRAILS */
    uint64_t stride; /* 0 if the open is on no trail */
    bool is_new;     /* `index` may have been another trail's until now */
};

/* `batches` is the number in an epoch. */
struct trail_match trails_follow(struct trails *trails, struct footprint print, uint64_t batches);

#endif
