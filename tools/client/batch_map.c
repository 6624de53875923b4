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

/* Limits on idle mappings, which keep a slot's memory alive even after the engine has freed the slot. */
#define MOST_IDLE 64
#define MOST_IDLE_BYTES (UINT64_C(1) << 30)
#define IDLE_LIFE 128 /* in batches mapped since */

/* Each open map of an anchor costs a descriptor. Further batches are mapped through their tickets. */
#define MOST_OPEN 8

/* Bits of an entry in the page map. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

struct map_cache {
    /* For the thread that opens maps. */
    struct unforked page_map;
    bool is_unusable;

    /* Under the lock. */
    struct link link;
    unsigned open, count;
    uint64_t clock, bytes;
    struct slot_mapping idle[MOST_IDLE];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct link caches = {&caches, &caches}, open_maps = {&open_maps, &open_maps};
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

static struct slot_mapping take_idle(struct map_cache *cache, unsigned index)
{
    struct slot_mapping mapping = cache->idle[index];
    cache->idle[index] = cache->idle[--cache->count];
    cache->bytes -= mapping.size;
    return mapping;
}

static void unmap(struct slot_mapping mapping)
{
    if (mapping.base)
        munmap(mapping.base, mapping.size);
}

static void clear(struct map_cache *cache)
{
    while (cache->count > 0)
        unmap(take_idle(cache, 0));
}

/* A child often closes the descriptors that it inherits, which must not let its batches change. */
static void hold_by_mapping(struct batch_map *map)
{
    void *page = map->ticket_page ? MAP_FAILED : mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, map->ticket, 0);
    if (page != MAP_FAILED) {
        map->ticket_page = page;
        close(map->ticket);
    }
}

static void adjust_in_child(void)
{
    for (struct link *at = caches.next; at != &caches; at = at->next)
        clear(LINK_OWNER(at, struct map_cache, link));
    for (struct link *at = open_maps.next; at != &open_maps; at = at->next)
        hold_by_mapping(LINK_OWNER(at, struct batch_map, link));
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
    link_insert_before(&caches, &cache->link);
    unlock();
    return cache;
}

void map_cache_close(struct map_cache *cache)
{
    if (!cache)
        return;
    unforked_close(&cache->page_map);
    lock();
    clear(cache);
    link_remove(&cache->link);
    for (struct link *at = open_maps.next; at != &open_maps; at = at->next) {
        struct batch_map *map = LINK_OWNER(at, struct batch_map, link);
        if (map->cache == cache)
            map->cache = NULL;
    }
    unlock();
    free(cache);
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

/* Making a private copy takes a page fault, so while this count stands still the page map need not be read.
 * That saves a reader 5 us of 55 on a batch of 800 KB. A child counts from zero again, hence the forks. */
static uint64_t count_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_SELF, &usage);
    return (forks << 48) + (uint64_t)usage.ru_minflt + (uint64_t)usage.ru_majflt;
}

/* Checks that a write really shows, in the count of faults and in the page map. */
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

/* Gives the map the ticket, and the slot's mapping if that is idle. False if too many maps are open. */
static bool check_out(struct map_cache *cache, struct delivery *delivery, struct batch_map *map)
{
    struct slot_mapping expired = {0};
    lock();
    bool has_room = cache->open < MOST_OPEN;
    if (has_room) {
        *map = (struct batch_map){.mapping = {.size = delivery->capacity, .slot = delivery->slot},
                                  .is_of_anchor = true,
                                  .cache = cache,
                                  .ticket = delivery->ticket};
        delivery->ticket = -1;
        link_insert_before(&open_maps, &map->link);
        cache->open++;
    }
    cache->clock++;
    for (unsigned i = cache->count; i-- > 0;) {
        const struct slot_mapping *idle = &cache->idle[i];
        bool fits = idle->slot == delivery->slot && idle->size == delivery->capacity;
        if (has_room && fits && !map->mapping.base)
            map->mapping = take_idle(cache, i);
        else if (!expired.base && cache->clock - idle->idle_since > IDLE_LIFE)
            expired = take_idle(cache, i);
    }
    unlock();
    unmap(expired);
    return has_room;
}

/* Lets go of the ticket, and moves the mapping to the cache if there is room. A full cache evicts nothing:
 * slots are used in turn, so evicting the oldest would make every batch a miss. */
static void check_in(struct batch_map *map)
{
    lock();
    struct map_cache *cache = map->cache;
    if (cache)
        cache->open--;
    if (cache && map->mapping.base && cache->count < MOST_IDLE &&
        cache->bytes + map->mapping.size <= MOST_IDLE_BYTES) {
        map->mapping.idle_since = cache->clock;
        cache->idle[cache->count++] = map->mapping;
        cache->bytes += map->mapping.size;
        map->mapping.base = NULL;
    }
    if (map->ticket_page)
        munmap(map->ticket_page, 1);
    else
        close(map->ticket);
    link_remove(&map->link);
    unlock();
}

static void map_anchor(struct slot_mapping *mapping, const struct map_cache *cache, int anchor)
{
    uint64_t faults = count_faults();
    bool is_clean =
        mapping->base && (faults == mapping->faults || is_unwritten(cache, mapping->base, mapping->size));
    mapping->faults = faults;
    if (!is_clean) {
        unmap(*mapping);
        mapping->base = map_privately(anchor, mapping->size);
    }
}

feedfs_status batch_map_open(struct batch_map *map, struct map_cache *cache, struct delivery *delivery,
                             feedfs_error *err)
{
    *map = (struct batch_map){.mapping.size = delivery->size};
    if (can_keep(cache, delivery) && check_out(cache, delivery, map))
        map_anchor(&map->mapping, cache, delivery->anchor);
    else
        map->mapping.base = map_privately(delivery->ticket, delivery->size);
    if (map->mapping.base)
        return FEEDFS_OK;
    int failure = errno;
    batch_map_close(map);
    return error_sys(err, failure, "cannot map the batch%s",
                     failure == ENOMEM ? "; keep fewer, or raise vm.max_map_count" : "");
}

void batch_map_close(struct batch_map *map)
{
    if (map->is_of_anchor)
        check_in(map);
    unmap(map->mapping);
    *map = (struct batch_map){0};
}
