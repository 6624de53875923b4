/* Waiting for a lock in the cache folder, which a suspended process may hold indefinitely. The reporter hears
 * of a long wait and can stop it, so wait only on the thread that called into the library. */
#ifndef FEEDFS_FS_SOURCE_LOCK_WAIT_H
#define FEEDFS_FS_SOURCE_LOCK_WAIT_H

#include "cache/store.h"
#include "cache/system/parallel.h"

/* Serves any number of waits, of which only one is announced. */
struct lock_wait {
    struct store *store;
    const struct reporter *reporter; /* may be NULL */
    const char *holder_is;           /* "indexing the same shards" */
    bool announced;
};

/* Takes the lock of `key`, for store_unlock. Fails only with FEEDFS_ERR_STOPPED. */
feedfs_status lock_wait_take(struct lock_wait *wait, struct digest key, int *lock, feedfs_error *err);

/* These return once the lock was free, without holding it. */
feedfs_status lock_wait_for_key(struct lock_wait *wait, struct digest key, feedfs_error *err);
feedfs_status lock_wait_for_quota(struct lock_wait *wait, feedfs_error *err);

#endif
