#include "cache/samples/pool.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cache/samples/location.h"
#include "codec/base/bounds.h"

#define REGION_BYTES ((size_t)256 << 20)
#define MAX_CHUNK_BYTES ((size_t)256 << 10)

struct pool_region {
    struct pool_region *next;
    void *start;
    size_t size;
};

/* Huge pages save 5 to 10% of the CPU time of a cached epoch. */
void pool_init(struct pool *pool, struct budget *budget)
{
    *pool = (struct pool){
        .budget = budget,
        .step = budget->limit >= 32 * HUGE_PAGE ? HUGE_PAGE : (size_t)getpagesize(),
        .chunk_size = round_up(min_u64(budget->limit / 512, MAX_CHUNK_BYTES), 8),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .growing = PTHREAD_MUTEX_INITIALIZER,
    };
}

void pool_destroy(struct pool *pool)
{
    while (pool->regions) {
        struct pool_region *region = pool->regions;
        pool->regions = region->next;
        munmap(region->start, region->size);
        free(region);
    }
    budget_give(pool->budget, pool->charged);
}

static bool charge(struct pool *pool, size_t size)
{
    if (!budget_take(pool->budget, size))
        return false;
    pool->charged += size;
    return true;
}

/* Maps `size` bytes that start on a step and have readable bytes after them, and charges `paid` of them. */
static uint8_t *add_region(struct pool *pool, size_t size, size_t paid)
{
    if (!charge(pool, paid))
        return NULL;
    struct pool_region *region = malloc(sizeof *region);
    size_t padded = size + pool->step + READ_SLACK;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    uint8_t *start = region ? mmap(NULL, padded, PROT_READ | PROT_WRITE, flags, -1, 0) : MAP_FAILED;
    if (start == MAP_FAILED || (uintptr_t)start + padded > LOCATION_ADDRESS_LIMIT) {
        if (start != MAP_FAILED)
            munmap(start, padded);
        free(region);
        budget_give(pool->budget, paid);
        pool->charged -= paid;
        return NULL;
    }
    *region = (struct pool_region){atomic_exchange(&pool->regions, region), start, padded};
    madvise(start, padded, MADV_DONTDUMP);
    madvise(start, padded, MADV_DONTFORK); /* a trainer that forks should not pay for copying the cache */
    start += round_up((uintptr_t)start, pool->step) - (uintptr_t)start;
    madvise(start, size, pool->step == HUGE_PAGE ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return start;
}

void *pool_map(struct pool *pool, size_t size)
{
    size = round_up(size, (size_t)getpagesize());
    return add_region(pool, size, size);
}

/* False if the region being filled is too small. Otherwise sets *out, to NULL if the budget refuses. */
static bool carve(struct pool *pool, size_t size, uint8_t **out)
{
    pthread_mutex_lock(&pool->lock);
    bool fits = pool->next && size <= (size_t)(pool->end - pool->next);
    size_t owed = fits ? round_up(saturating_difference(size, pool->paid - pool->next), pool->step) : 0;
    *out = fits && (owed == 0 || charge(pool, owed)) ? pool->next : NULL;
    if (*out) {
        pool->next += size;
        pool->paid += owed;
    }
    pthread_mutex_unlock(&pool->lock);
    return fits;
}

/* Returns the first `size` bytes of a new region, whose rest is filled from now on. */
static uint8_t *start_region(struct pool *pool, size_t size)
{
    size_t paid = round_up(size, pool->step);
    size_t total = max_u64(paid, round_up(min_u64(REGION_BYTES, pool->budget->limit), pool->step));
    uint8_t *start = add_region(pool, total, paid);
    if (!start)
        return NULL;
    pthread_mutex_lock(&pool->lock);
    pool->next = start + size;
    pool->paid = start + paid;
    pool->end = start + total;
    pthread_mutex_unlock(&pool->lock);
    return start;
}

void *pool_refill(struct pool *pool, struct pool_chunk *chunk, size_t size)
{
    if (!pool_has_room(pool, chunk, size))
        return NULL;
    bool alone = size >= pool->chunk_size / 8; /* in chunks, large samples would leave too much unused */
    size_t wanted = alone ? size : pool->chunk_size;
    uint8_t *memory;
    if (!carve(pool, wanted, &memory)) {
        pthread_mutex_lock(&pool->growing);
        if (!carve(pool, wanted, &memory)) /* another thread may have added a region meanwhile */
            memory = start_region(pool, wanted);
        pthread_mutex_unlock(&pool->growing);
    }
    if (atomic_load(&pool->refused) != !memory)
        atomic_store(&pool->refused, !memory);
    if (memory && !alone)
        *chunk = (struct pool_chunk){memory + size, pool->chunk_size - size};
    return memory;
}

void pool_untake(struct pool_chunk *chunk, void *memory, size_t size)
{
    if ((uint8_t *)memory + size == chunk->next)
        *chunk = (struct pool_chunk){memory, chunk->left + size};
    else if (size > chunk->left)
        *chunk = (struct pool_chunk){memory, size};
}
