/* Carries records from scans to a listener, in pieces. A scan checks and delivers each piece itself unless a
 * thread without a shard of its own can take it, so one huge shard still keeps every thread busy. */
#ifndef FEEDFS_FS_SOURCE_SHARDS_RELAY_H
#define FEEDFS_FS_SOURCE_SHARDS_RELAY_H

#include "cache/system/budget.h"
#include "fs/source/shards/listener.h"

/* What the scans of one parallel run share. The caller sets the first three fields, and zeroes the others. */
struct relay {
    struct scan_listener *listener;
    struct budget *memory; /* for the pieces */
    unsigned threads;      /* that may be in the listener at once */

    const struct parallel_work *work;
    struct budget share;    /* of `memory` */
    uint64_t largest_piece; /* in bytes, but for its last record */
    pthread_mutex_t lock;
    pthread_cond_t has_work, delivered;
    struct carrier *queue, *spares;
    size_t queued, delivering; /* pieces */
    size_t helpers, unfinished_tasks;
};

/* parallel_run for tasks whose taps lead to the relay. The work's `total` is in bytes. */
feedfs_status relay_run(struct relay *relay, const struct parallel_work *work, feedfs_error *err);

/* One shard's way to the listener. The caller sets the first two fields, and zeroes the others. Without a
 * relay, nothing is heard. */
struct tap {
    struct relay *relay;
    const char *name;

    void *state; /* the listener's */
    int fd;
    const struct progress *progress;
    _Atomic bool is_wanted;
    struct carrier *carrier; /* of the piece that is being gathered; NULL if that is passed over */
    uint64_t first, offset;  /* where that piece starts */
    size_t undelivered;      /* under the relay's lock */
};

/* Starts a scan, after tap_end for any earlier one. Bytes that the scan skips are read from `fd`, on any
 * thread. */
void tap_start(struct tap *tap, int fd, const struct progress *progress);

/* The piece is to be cut after the first record that reaches this offset. */
uint64_t tap_cut_at(const struct tap *tap);

/* Where a window has to start at the latest, if its bytes are not to be read again. */
uint64_t tap_held_until(const struct tap *tap);

/* Shows the tap some bytes that the scan has read, at offset `start`. */
void tap_hold(struct tap *tap, struct slice window, uint64_t start);

/* Ends a piece where the shard's first `records` end, at offset `end`. It was shown no bytes past that,
 * unless this is the last piece. */
void tap_cut(struct tap *tap, uint64_t records, uint64_t end);

/* Returns once all pieces are delivered, after which `fd` may be closed. */
void tap_drain(struct tap *tap);

/* Tells the listener of the finished shard, or with NULL that there is none. Accepts a NULL tap. */
void tap_end(struct tap *tap, struct shard *shard);

#endif
