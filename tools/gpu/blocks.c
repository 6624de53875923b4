#include "tools/gpu/blocks.h"

#include <stdlib.h>

/* If the only spare is still busy, the running training step uses it, and a copy into it would have to wait
 * for that step. So it is taken only with `even_busy`. */
static struct block *take_spare(struct blocks *blocks, const struct driver *driver, bool even_busy)
{
    pthread_mutex_lock(&blocks->lock);
    struct block *block =
        link_is_alone(&blocks->spares) ? NULL : LINK_OWNER(blocks->spares.next, struct block, link);
    bool has_others = blocks->spares.next != blocks->spares.previous;
    if (block && (even_busy || has_others || driver->cuEventQuery(block->idle) == CUDA_OK))
        link_remove(&block->link);
    else
        block = NULL;
    pthread_mutex_unlock(&blocks->lock);
    return block;
}

static void free_block(struct block *block, const struct driver *driver)
{
    driver->cuEventSynchronize(block->idle);
    driver->cuMemFree(block->address);
    driver->cuEventDestroy(block->idle);
    free(block);
}

static feedfs_status allocate(cuda_address *address, const struct driver *driver, uint64_t size,
                              feedfs_error *err)
{
    if (DRIVER_CALL(driver, err, cuMemAlloc, address, size) == FEEDFS_OK)
        return FEEDFS_OK;
    error_prefix(err, "no room for a batch of %llu MiB (lower batch_size, or leave more GPU memory free)",
                 (unsigned long long)divide_up(size, 1 << 20));
    return FEEDFS_ERR_DEVICE;
}

static feedfs_status new_block(struct block **out, const struct driver *driver, uint64_t capacity,
                               feedfs_error *err)
{
    cuda_event idle;
    cuda_address address;
    TRY(DRIVER_CALL(driver, err, cuEventCreate, &idle, CUDA_EVENT_NO_TIMING | CUDA_EVENT_BLOCKING_SYNC));
    struct block *block = malloc(sizeof *block);
    feedfs_status status = block ? allocate(&address, driver, capacity, err) : error_nomem(err);
    if (status != FEEDFS_OK) {
        driver->cuEventDestroy(idle);
        free(block);
        return status;
    }
    *block = (struct block){.address = address, .capacity = capacity, .idle = idle};
    *out = block;
    return FEEDFS_OK;
}

feedfs_status device_buffer_reserve(struct device_buffer *buffer, const struct driver *driver,
                                    cuda_stream stream, uint64_t size, feedfs_error *err)
{
    if (size <= buffer->capacity)
        return FEEDFS_OK;
    uint64_t capacity = grown_capacity(buffer->capacity, size);
    TRY(DRIVER_CALL(driver, err, cuStreamSynchronize, stream));
    device_buffer_free(buffer, driver);
    TRY(allocate(&buffer->address, driver, capacity, err));
    buffer->capacity = capacity;
    return FEEDFS_OK;
}

void device_buffer_free(struct device_buffer *buffer, const struct driver *driver)
{
    if (buffer->capacity > 0)
        driver->cuMemFree(buffer->address);
    buffer->capacity = 0;
}

feedfs_status blocks_take(struct blocks *blocks, const struct driver *driver, uint64_t size,
                          struct block **out, feedfs_error *err)
{
    struct block *spare = take_spare(blocks, driver, false);
    if (spare && spare->capacity >= size) {
        *out = spare;
        return FEEDFS_OK;
    }
    uint64_t capacity = grown_capacity(spare ? spare->capacity : 0, size);
    if (spare)
        free_block(spare, driver);
    return new_block(out, driver, capacity, err);
}

void blocks_give_back(struct blocks *blocks, struct block *block)
{
    pthread_mutex_lock(&blocks->lock);
    link_insert_before(&blocks->spares, &block->link);
    pthread_mutex_unlock(&blocks->lock);
}

void blocks_free_spares(struct blocks *blocks, const struct driver *driver)
{
    for (struct block *block; (block = take_spare(blocks, driver, true));)
        free_block(block, driver);
}
