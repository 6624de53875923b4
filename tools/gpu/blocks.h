/* Reused blocks of device memory. Any thread may give one back; one at a time takes them. */
#ifndef FEEDFS_TOOLS_GPU_BLOCKS_H
#define FEEDFS_TOOLS_GPU_BLOCKS_H

#include <pthread.h>

#include "codec/base/list.h"
#include "tools/gpu/driver.h"

struct block {
    cuda_address address;
    uint64_t capacity;
    cuda_event idle; /* follows all work queued on the block so far; more work must wait for it */
    struct link link;
};

struct blocks {
    pthread_mutex_t lock;
    struct link spares; /* the oldest first */
};

/* The new capacity for `size`. A buffer that has to grow gets headroom, so that it seldom grows again. */
static inline uint64_t grown_capacity(uint64_t capacity, uint64_t size)
{
    return max_u64(capacity > 0 ? size + size / 4 : size, 1);
}

/* Device memory that only one stream uses. Starts as {0}. */
struct device_buffer {
    cuda_address address;
    uint64_t capacity;
};

/* Growing waits for the stream, and loses the contents. */
feedfs_status device_buffer_reserve(struct device_buffer *buffer, const struct driver *driver,
                                    cuda_stream stream, uint64_t size, feedfs_error *err);

/* The stream must be idle. */
void device_buffer_free(struct device_buffer *buffer, const struct driver *driver);

feedfs_status blocks_take(struct blocks *blocks, const struct driver *driver, uint64_t size,
                          struct block **out, feedfs_error *err);
void blocks_give_back(struct blocks *blocks, struct block *block);

/* Waits until the spare blocks are idle, and frees them. */
void blocks_free_spares(struct blocks *blocks, const struct driver *driver);

#endif
