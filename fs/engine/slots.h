/* Slots: sealed memory files that batches are written into, and reused because fresh pages cost ten times a
 * copy. A reader holds a slot by having it open or mapped, which only the kernel knows: it grants a write
 * lease on a file just when nobody else does. */
#ifndef FEEDFS_FS_ENGINE_SLOTS_H
#define FEEDFS_FS_ENGINE_SLOTS_H

#include <pthread.h>

#include "codec/base/error.h"
#include "codec/base/list.h"

struct slot {
    uint64_t id;          /* never used for another slot of this pool */
    uint64_t capacity;    /* the file's size, which may exceed the batch's */
    uint8_t *bytes;       /* the only writable mapping there will ever be */
    int anchor;           /* read-only; a dup or a mapping of it does not hold the slot */
    uint64_t spare_since; /* the count of reuses when it was given back */
    unsigned node;        /* the NUMA node of the thread that made it, and so of its pages */
    bool is_padded;       /* to a huge page */
    bool is_probed;       /* a thread is trying its lease, so others leave it in place */
    struct link link;
};

struct slot_counts {
    uint64_t slots, bytes, made, reuses, forgotten;
};

/* Thread-safe. No system call is made under its lock. */
struct slot_pool {
    pthread_mutex_t lock;
    struct link spare; /* slots without a batch, oldest first; readers may still hold them */
    size_t spare_count, most_spare, padded_count, most_padded;
    _Atomic bool lacks_huge_pages;
    uint64_t largest; /* the limit on file size, which holds for memory files too */
    bool seals_writes;
    bool leases_work; /* if not, no slot is ever reused */
    struct slot_counts counts;
    _Atomic uint64_t forgotten; /* slots that were dropped while a reader held them */
};

void slot_pool_init(struct slot_pool *pool);

/* Lets some small slots be padded to a huge page. `share` is the memory for all. Call it before any is taken.
 */
void slot_pool_allow_padding(struct slot_pool *pool, uint64_t share);

/* Every slot must have been given back. Readers keep what they hold. */
void slot_pool_close(struct slot_pool *pool);

/* A slot that no reader holds, of `size` bytes or more; `exact` says that the next will be as large. It never
 * waits for readers: it makes a new slot, after letting go of spare ones for as long as all would take more
 * than `limit` bytes.
 */
feedfs_status slot_take(struct slot_pool *pool, uint64_t size, bool exact, uint64_t limit, struct slot **out,
                        feedfs_error *err);

void slot_give_back(struct slot_pool *pool, struct slot *slot);

/* A new open file description, never a dup: that is what the lease sees. */
feedfs_status slot_ticket(const struct slot *slot, int *fd, feedfs_error *err);

struct slot_counts slot_pool_counts(struct slot_pool *pool);

#endif
