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

void pool_init(struct pool *pool, struct budget *budget)
{
    *pool = (struct pool){
        .budget = budget,
        .step = budget->limit >= 32 * HUGE_PAGE ? HUGE_PAGE : (size_t)getpagesize(),
        .chunk_size = round_up(min_u64(budget->limit / 512, MAX_CHUNK_BYTES), 8),
        .lock = PTHREAD_MUTEX_INITIALIZER,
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

/* Address space that starts on a step and has readable bytes after it. */
static uint8_t *add_region(struct pool *pool, size_t size, size_t step)
{
    struct pool_region *region = malloc(sizeof *region);
    if (!region)
        return NULL;
    size_t padded = size + step + READ_SLACK;
    uint8_t *start =
        mmap(NULL, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || (uintptr_t)start + padded > LOCATION_ADDRESS_LIMIT) {
        if (start != MAP_FAILED)
            munmap(start, padded);
        free(region);
        return NULL;
    }
    *region = (struct pool_region){pool->regions, start, padded};
    pool->regions = region;
    madvise(start, padded, MADV_DONTDUMP);
    madvise(start, padded, MADV_DONTFORK); /* a trainer that forks should not pay for copying the cache */
    start += round_up((uintptr_t)start, step) - (uintptr_t)start;
    madvise(start, size, step == HUGE_PAGE ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return start;
}

static bool charge(struct pool *pool, size_t size)
{
    if (!budget_take(pool->budget, size))
        return false;
    pool->charged += size;
    return true;
}

static void refund(struct pool *pool, size_t size)
{
    budget_give(pool->budget, size);
    pool->charged -= size;
}

void *pool_map(struct pool *pool, size_t size)
{
    size = round_up(size, (size_t)getpagesize());
    if (!charge(pool, size))
        return NULL;
    pthread_mutex_lock(&pool->lock);
    void *memory = add_region(pool, size, pool->step);
    pthread_mutex_unlock(&pool->lock);
    if (!memory)
        refund(pool, size);
    return memory;
}

static bool start_region(struct pool *pool, size_t size)
{
    size_t paid = round_up(size, pool->step);
    size_t total = max_u64(paid, round_up(min_u64(REGION_BYTES, pool->budget->limit), pool->step));
    if (!charge(pool, paid))
        return false;
    uint8_t *start = add_region(pool, total, pool->step);
    if (!start) {
        refund(pool, paid);
        return false;
    }
    pool->next = start;
    pool->paid = start + paid;
    pool->end = start + total;
    return true;
}

static uint8_t *carve(struct pool *pool, size_t size)
{
    if (!pool->next || size > (size_t)(pool->end - pool->next)) {
        if (!start_region(pool, size))
            return NULL;
    } else if (pool->next + size > pool->paid) {
        size_t owed = round_up((size_t)(pool->next + size - pool->paid), pool->step);
        if (!charge(pool, owed))
            return NULL;
        pool->paid += owed;
    }
    pool->next += size;
    return pool->next - size;
}

void *pool_refill(struct pool *pool, struct pool_chunk *chunk, size_t size)
{
    if (!pool_has_room(pool, chunk, size))
        return NULL;
    bool alone = size >= pool->chunk_size / 8; /* the ends of chunks would waste too much */
    pthread_mutex_lock(&pool->lock);
    uint8_t *memory = carve(pool, alone ? size : pool->chunk_size);
    pthread_mutex_unlock(&pool->lock);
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
