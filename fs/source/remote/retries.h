/* How long to wait for a store, and when to give up. Pure functions. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_RETRIES_H
#define FEEDFS_FS_SOURCE_REMOTE_RETRIES_H

#include "fs/source/remote/failure.h"

/* Starts as {0}, and again whenever new bytes have come. */
struct retries {
    unsigned failures, stalls;
    uint64_t lost_ns; /* since the first failure */
};

struct setback {
    enum remedy remedy;
    bool has_worked; /* the store, earlier */
    uint64_t took_ns;
    uint64_t retry_after; /* the seconds that the server asked for, or 0 */
};

/* How long the server may be silent in the next try. */
uint64_t retries_patience_ns(const struct retries *retries, uint64_t usual_wait_ns);

/* Counts a failure. False to give up. `seed` spreads the pauses of those who failed together. */
bool retries_go_on(struct retries *retries, struct setback setback, uint64_t seed, uint64_t *pause_ns);

#endif
