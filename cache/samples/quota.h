/* The limit on the disk cache, kept across processes. A writer reserves room by lengthening its file while it
 * holds the quota, so the truth is always the sum of the files' sizes. The lock file remembers that sum, or
 * more, so that the files need counting seldom. Where the lock does not reach other machines, their updates
 * of the sum can overwrite each other, and the limit is kept only roughly. */
#ifndef FEEDFS_CACHE_SAMPLES_QUOTA_H
#define FEEDFS_CACHE_SAMPLES_QUOTA_H

#include "cache/store.h"

/* Held by one thread of one process at a time. */
struct quota {
    const struct store *store;
    int lock;
    bool known;   /* `used` was read or counted */
    bool counted; /* the files were summed while this lock was held */
    uint64_t used;
};

#define QUOTA_LONG_WAIT_US 2000000
#define QUOTA_SHORT_WAIT_US 50000

/* False with errno, which is EWOULDBLOCK if another process keeps the quota for `patience_us`. */
bool quota_lock(struct quota *quota, const struct store *store, unsigned patience_us);
void quota_unlock(struct quota *quota);

/* Sums the files, and removes those of writers that died. */
void quota_count(struct quota *quota);

/* Removes unused samples, the longest unused first, until at most `limit` bytes are left or none can go. */
void quota_evict(struct quota *quota, uint64_t limit);

/* What is left of `limit`. */
uint64_t quota_room(const struct quota *quota, uint64_t limit);

/* Grants at least `need` bytes, and more where room is plentiful, or else 0. It may evict. */
uint64_t quota_reserve(struct quota *quota, uint64_t limit, uint64_t need);
void quota_refund(struct quota *quota, uint64_t bytes);

/* The sum of the files, without the lock. */
uint64_t quota_measure(const struct store *store);

#endif
