#include "tools/client/batch_map.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cache/system/huge_pages.h"
#include "codec/base/error.h"
#include "fs/handoff/unforked.h"

/* A map keeps its slot's memory alive even after the engine has let go of it. These bound that. */
#define MOST_IDLE 64
#define MOST_IDLE_BYTES (UINT64_C(1) << 30)
#define IDLE_LIFE 128 /* in idle opened since */
#define MOST_OPEN 8   /* a reader that holds more is hoarding, and its slots will not come round */

/* Bits of an entry in the page map. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

struct idle_map {
    uint8_t *base;
    uint64_t size, slot, faults, since;
};

/* What keeps an open map's bytes as they are: its ticket, or after fork a mapping of that. */
struct hold {
    bool is_used;
    int ticket;
    void *mapping;
};

struct map_cache {
    /* For the thread that opens idle. */
    struct unforked page_map;
    bool is_unusable;

    /* Under the lock. */
    struct map_cache *next;
    bool is_closed;
    unsigned open, count;
    uint64_t clock, bytes;
    struct idle_map idle[MOST_IDLE];
    struct hold holds[MOST_OPEN];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct map_cache *caches;
static bool survives_fork;
static uint64_t forks; /* that led to this process */

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static struct idle_map take_idle(struct map_cache *cache, unsigned index)
{
    struct idle_map map = cache->idle[index];
    cache->idle[index] = cache->idle[--cache->count];
    cache->bytes -= map.size;
    return map;
}

static void discard(struct idle_map map)
{
    munmap(map.base, map.size);
}

static void clear(struct map_cache *cache)
{
    while (cache->count > 0)
        discard(take_idle(cache, 0));
}

/* Children often close the descriptors that they inherit, and their batches must not change then. */
static void hold_by_mapping(struct hold *hold)
{
    if (!hold->is_used || hold->mapping)
        return;
    void *mapping = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, hold->ticket, 0);
    if (mapping != MAP_FAILED) {
        hold->mapping = mapping;
        close(hold->ticket);
    }
}

static void adjust_in_child(void)
{
    for (struct map_cache *cache = caches; cache; cache = cache->next) {
        clear(cache);
        for (size_t i = 0; i < MOST_OPEN; i++)
            hold_by_mapping(&cache->holds[i]);
    }
    forks++;
    unlock();
}

static void install_handlers(void)
{
    survives_fork = pthread_atfork(lock, unlock, adjust_in_child) == 0;
}

struct map_cache *map_cache_new(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    struct map_cache *cache = survives_fork ? calloc(1, sizeof *cache) : NULL;
    if (!cache)
        return NULL;
    cache->page_map = UNFORKED_NONE;
    lock();
    cache->next = caches;
    caches = cache;
    unlock();
    return cache;
}

/* Needs the lock. */
static void free_if_unused(struct map_cache *cache)
{
    if (!cache->is_closed || cache->open > 0)
        return;
    struct map_cache **link = &caches;
    while (*link != cache)
        link = &(*link)->next;
    *link = cache->next;
    free(cache);
}

void map_cache_close(struct map_cache *cache)
{
    if (!cache)
        return;
    unforked_close(&cache->page_map);
    lock();
    clear(cache);
    cache->is_closed = true;
    free_if_unused(cache);
    unlock();
}

bool map_cache_is_usable(const struct map_cache *cache)
{
    return !cache->is_unusable;
}

/* Never MAP_POPULATE: on a private writable mapping it copies every page. */
static uint8_t *map_privately(int fd, uint64_t size)
{
    void *base = huge_pages_map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd);
    return base == MAP_FAILED ? NULL : base;
}

/* True only if every page of the range is known to be the file's own, or not mapped yet. */
static bool is_unwritten(const struct map_cache *cache, const uint8_t *base, uint64_t size)
{
    uint64_t page = (uint64_t)getpagesize(), entries[1024];
    uint64_t at = (uintptr_t)base / page, end = at + divide_up(size, page);
    while (at < end) {
        size_t count = min_u64(COUNT_OF(entries), end - at), bytes = count * sizeof *entries;
        if (pread(cache->page_map.fd, entries, bytes, (off_t)(at * sizeof *entries)) != (ssize_t)bytes)
            return false;
        for (size_t i = 0; i < count; i++) {
            if (entries[i] & (PAGE_PRESENT | PAGE_SWAPPED) && !(entries[i] & PAGE_OF_FILE))
                return false;
        }
        at += count;
    }
    return true;
}

/* Changes with any page fault in any thread. A child counts from zero again, hence the forks. */
static uint64_t count_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (forks << 48) + (uint64_t)usage.ru_minflt + (uint64_t)usage.ru_majflt;
}

/* Tries both signs of a write before trusting them. */
static bool sees_writes(const struct map_cache *cache, int anchor)
{
    uint8_t *page = map_privately(anchor, 1);
    if (!page)
        return false;
    volatile uint8_t *byte = page;
    uint8_t value = *byte;
    bool before = is_unwritten(cache, page, 1);
    uint64_t faults = count_faults();
    *byte = (uint8_t)~value;
    bool after = count_faults() == faults || is_unwritten(cache, page, 1);
    munmap(page, 1);
    return before && !after;
}

static bool can_keep(struct map_cache *cache, const struct delivery *delivery)
{
    if (!cache || delivery->anchor < 0 || delivery->capacity > MOST_IDLE_BYTES ||
        delivery->capacity < delivery->size)
        return false;
    if (cache->page_map.fd < 0 && !cache->is_unusable)
        cache->is_unusable =
            !unforked_adopt(&cache->page_map, open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) ||
            !sees_writes(cache, delivery->anchor);
    return !cache->is_unusable;
}

/* Needs the lock, and room for one more. */
static struct hold *take_hold(struct map_cache *cache, struct delivery *delivery)
{
    struct hold *hold = cache->holds;
    while (hold->is_used)
        hold++;
    *hold = (struct hold){.is_used = true, .ticket = delivery->ticket};
    delivery->ticket = -1;
    cache->open++;
    return hold;
}

/* Gives the map the ticket, and the slot's mapping if that is on the cache. */
static bool check_out(struct map_cache *cache, struct delivery *delivery, struct batch_map *map)
{
    struct idle_map expired = {0};
    lock();
    bool has_room = cache->open < MOST_OPEN;
    if (has_room)
        *map = (struct batch_map){.size = delivery->capacity,
                                  .cache = cache,
                                  .slot = delivery->slot,
                                  .hold = take_hold(cache, delivery)};
    cache->clock++;
    for (unsigned i = cache->count; i-- > 0;) {
        const struct idle_map *kept = &cache->idle[i];
        if (has_room && !map->base && kept->slot == map->slot && kept->size == map->size) {
            map->faults = kept->faults;
            map->base = take_idle(cache, i).base;
        } else if (!expired.base && cache->clock - kept->since > IDLE_LIFE) {
            expired = take_idle(cache, i);
        }
    }
    unlock();
    if (expired.base)
        discard(expired);
    return has_room;
}

/* True if the cache has taken the mapping. When full it keeps what it has: slots come round in turn, so
 * dropping the oldest would never hit. */
static bool check_in(const struct batch_map *map)
{
    struct map_cache *cache = map->cache;
    lock();
    bool is_kept = map->base && !cache->is_closed && cache->count < MOST_IDLE &&
                   cache->bytes + map->size <= MOST_IDLE_BYTES;
    if (is_kept) {
        cache->idle[cache->count++] =
            (struct idle_map){map->base, map->size, map->slot, map->faults, cache->clock};
        cache->bytes += map->size;
    }
    if (map->hold->mapping)
        munmap(map->hold->mapping, 1);
    else
        close(map->hold->ticket);
    map->hold->is_used = false;
    cache->open--;
    free_if_unused(cache);
    unlock();
    return is_kept;
}

static void open_on_anchor(struct batch_map *map, const struct delivery *delivery)
{
    uint64_t faults = count_faults();
    if (map->base && faults != map->faults && !is_unwritten(map->cache, map->base, map->size)) {
        munmap(map->base, map->size);
        map->base = NULL;
    }
    map->faults = faults;
    if (!map->base)
        map->base = map_privately(delivery->anchor, map->size);
}

feedfs_status batch_map_open(struct batch_map *map, struct map_cache *cache, struct delivery *delivery,
                             feedfs_error *err)
{
    *map = (struct batch_map){.size = delivery->size};
    if (can_keep(cache, delivery) && check_out(cache, delivery, map))
        open_on_anchor(map, delivery);
    else
        map->base = map_privately(delivery->ticket, delivery->size);
    if (map->base)
        return FEEDFS_OK;
    int failure = errno;
    batch_map_close(map);
    return error_sys(err, failure, "cannot map the batch%s",
                     failure == ENOMEM ? "; keep fewer, or raise vm.max_map_count" : "");
}

void batch_map_close(struct batch_map *map)
{
    bool is_kept = map->cache && check_in(map);
    if (map->base && !is_kept)
        munmap(map->base, map->size);
    *map = (struct batch_map){0};
}
