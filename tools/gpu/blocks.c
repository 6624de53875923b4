#include "tools/gpu/blocks.h"

#include <stdlib.h>

/* A lone spare that is still busy belongs to the step now running. A copy into it could not overlap that
 * step, so it is left alone unless `any` will do. */
static struct block *take_spare(struct blocks *blocks, const struct driver *driver, bool any)
{
    pthread_mutex_lock(&blocks->lock);
    struct block *block = blocks->spares;
    if (block && (any || block->next || driver->cuEventQuery(block->idle) == CUDA_OK))
        blocks->spares = block->next;
    else
        block = NULL;
    pthread_mutex_unlock(&blocks->lock);
    return block;
}

static void free_block(struct block *block, const struct driver *driver)
{
    if (block->address) {
        driver->cuEventSynchronize(block->idle);
        driver->cuMemFree(block->address);
    }
    driver->cuEventDestroy(block->idle);
    free(block);
}

static feedfs_status new_block(struct block **out, const struct driver *driver, uint64_t capacity,
                               feedfs_error *err)
{
    cuda_event idle;
    cuda_address address;
    TRY(DRIVER_CALL(driver, err, cuEventCreate, &idle, CUDA_EVENT_NO_TIMING | CUDA_EVENT_BLOCKING_SYNC));
    struct block *block = calloc(1, sizeof *block);
    if (!block) {
        driver->cuEventDestroy(idle);
        return error_nomem(err);
    }
    block->idle = idle;
    if (DRIVER_CALL(driver, err, cuMemAlloc, &address, capacity) != FEEDFS_OK) {
        free_block(block, driver);
        error_prefix(err, "no room for a batch of %llu MiB (lower batch_size, or leave more GPU memory free)",
                     (unsigned long long)divide_up(capacity, 1 << 20));
        return FEEDFS_ERR_DEVICE;
    }
    block->address = address;
    block->capacity = capacity;
    *out = block;
    return FEEDFS_OK;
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
    block->next = NULL;
    pthread_mutex_lock(&blocks->lock);
    struct block **end = &blocks->spares;
    while (*end)
        end = &(*end)->next;
    *end = block;
    pthread_mutex_unlock(&blocks->lock);
}

void blocks_free_spares(struct blocks *blocks, const struct driver *driver)
{
    for (struct block *block; (block = take_spare(blocks, driver, true));)
        free_block(block, driver);
}
