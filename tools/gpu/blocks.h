/* Reused blocks of device memory. Any thread may give one back; one at a time takes them. */
#ifndef FEEDFS_TOOLS_GPU_BLOCKS_H
#define FEEDFS_TOOLS_GPU_BLOCKS_H

#include <pthread.h>

#include "tools/gpu/driver.h"

struct block {
    cuda_address address;
    uint64_t capacity;
    cuda_event
        idle; /* after all the work queued on the block so far; whoever queues more waits for it first */
    struct block *next;
};

struct blocks {
    pthread_mutex_t lock;
    struct block *spares; /* the oldest first */
};

#define BLOCKS_INIT                                                                                          \
    {                                                                                                        \
        .lock = PTHREAD_MUTEX_INITIALIZER                                                                    \
    }

/* What to allocate for `size` in place of `capacity`. Sizes that vary get headroom, so that growth soon ends.
 */
static inline uint64_t grown_capacity(uint64_t capacity, uint64_t size)
{
    return max_u64(capacity > 0 ? size + size / 4 : size, 1);
}

feedfs_status blocks_take(struct blocks *blocks, const struct driver *driver, uint64_t size,
                          struct block **out, feedfs_error *err);
void blocks_give_back(struct blocks *blocks, struct block *block);

/* Waits until the spare blocks are idle, and frees them. */
void blocks_free_spares(struct blocks *blocks, const struct driver *driver);

#endif
