/* The memory that samples are kept in. It is charged to the budget before it is touched, and given back
 * only when the pool ends. Thread-safe. */
#ifndef FEEDFS_CACHE_SAMPLES_POOL_H
#define FEEDFS_CACHE_SAMPLES_POOL_H

#include <pthread.h>

#include "cache/system/budget.h"

struct pool {
    struct budget *budget;
    size_t step;             /* the unit of charging: a huge page, or a small one under a small budget */
    size_t chunk_size;       /* what a thread takes at a time */
    pthread_mutex_t lock;    /* guards the three pointers below, and is never held over a system call */
    pthread_mutex_t growing; /* held while a region is added, so that only one thread adds one; taken first */
    struct pool_region *_Atomic regions;
    uint8_t *next, *paid, *end; /* of the region being filled: handed out, charged, and mapped up to here */
    _Atomic uint64_t charged;
    atomic_bool refused; /* the last request did not fit */
};

/* One thread's piece of a pool. Starts as {0}. */
struct pool_chunk {
    uint8_t *next;
    size_t left;
};

void pool_init(struct pool *pool, struct budget *budget);
void pool_destroy(struct pool *pool);

/* Zeroed pages that cost nothing until they are touched, though all are charged. NULL if they do not fit. */
void *pool_map(struct pool *pool, size_t size);

void *pool_refill(struct pool *pool, struct pool_chunk *chunk, size_t size);

/* `size` is a multiple of 8. The memory is followed by READ_SLACK readable bytes. NULL if it does not fit. */
static inline void *pool_take(struct pool *pool, struct pool_chunk *chunk, size_t size)
{
    if (UNLIKELY(size > chunk->left || !chunk->next))
        return pool_refill(pool, chunk, size);
    chunk->next += size;
    chunk->left -= size;
    return chunk->next - size;
}

/* Undoes the chunk's last pool_take. */
void pool_untake(struct pool_chunk *chunk, void *memory, size_t size);

/* Whether pool_take is worth trying. It takes no lock and writes nothing that is shared. */
static inline bool pool_has_room(struct pool *pool, const struct pool_chunk *chunk, size_t size)
{
    return size < chunk->left || !atomic_load(&pool->refused) ||
           atomic_load(&pool->budget->used) + pool->step + pool->chunk_size <= pool->budget->limit;
}

#endif
