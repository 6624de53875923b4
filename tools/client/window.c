#include "tools/client/window.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "cache/system/huge_pages.h"
#include "codec/base/error.h"
#include "fs/handoff/unforked.h"

/* A window keeps its slot's memory alive even after the engine has let go of it. These bound that. */
#define SHELF_WINDOWS 64
#define SHELF_BYTES (UINT64_C(1) << 30)
#define SHELF_LIFE 128 /* in windows opened since */
#define MOST_OPEN 8    /* a reader that holds more is hoarding, and its slots will not come round */

/* Bits of an entry in the page map. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

struct shelved {
    uint8_t *base;
    uint64_t size, slot, faults, since;
};

/* What keeps an open window's bytes as they are: its ticket, or after fork a mapping of that. */
struct hold {
    bool is_used;
    int ticket;
    void *mapping;
};

struct shelf {
    /* For the thread that opens windows. */
    struct unforked page_map;
    bool is_unusable;

    /* Under the lock. */
    struct shelf *next;
    bool is_closed;
    unsigned open, count;
    uint64_t clock, bytes;
    struct shelved windows[SHELF_WINDOWS];
    struct hold holds[MOST_OPEN];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shelf *shelves;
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

static struct shelved unshelve(struct shelf *shelf, unsigned index)
{
    struct shelved window = shelf->windows[index];
    shelf->windows[index] = shelf->windows[--shelf->count];
    shelf->bytes -= window.size;
    return window;
}

static void discard(struct shelved window)
{
    munmap(window.base, window.size);
}

static void clear(struct shelf *shelf)
{
    while (shelf->count > 0)
        discard(unshelve(shelf, 0));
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
    for (struct shelf *shelf = shelves; shelf; shelf = shelf->next) {
        clear(shelf);
        for (size_t i = 0; i < MOST_OPEN; i++)
            hold_by_mapping(&shelf->holds[i]);
    }
    forks++;
    unlock();
}

static void install_handlers(void)
{
    survives_fork = pthread_atfork(lock, unlock, adjust_in_child) == 0;
}

struct shelf *shelf_new(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    struct shelf *shelf = survives_fork ? calloc(1, sizeof *shelf) : NULL;
    if (!shelf)
        return NULL;
    shelf->page_map = UNFORKED_NONE;
    lock();
    shelf->next = shelves;
    shelves = shelf;
    unlock();
    return shelf;
}

/* Needs the lock. */
static void free_if_unused(struct shelf *shelf)
{
    if (!shelf->is_closed || shelf->open > 0)
        return;
    struct shelf **link = &shelves;
    while (*link != shelf)
        link = &(*link)->next;
    *link = shelf->next;
    free(shelf);
}

void shelf_close(struct shelf *shelf)
{
    if (!shelf)
        return;
    unforked_close(&shelf->page_map);
    lock();
    clear(shelf);
    shelf->is_closed = true;
    free_if_unused(shelf);
    unlock();
}

bool shelf_is_usable(const struct shelf *shelf)
{
    return !shelf->is_unusable;
}

/* Never MAP_POPULATE: on a private writable mapping it copies every page. */
static uint8_t *map_privately(int fd, uint64_t size)
{
    void *base = huge_pages_map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd);
    return base == MAP_FAILED ? NULL : base;
}

/* True only if every page of the range is known to be the file's own, or not mapped yet. */
static bool is_unwritten(const struct shelf *shelf, const uint8_t *base, uint64_t size)
{
    uint64_t page = (uint64_t)getpagesize(), entries[1024];
    uint64_t at = (uintptr_t)base / page, end = at + divide_up(size, page);
    while (at < end) {
        size_t count = min_u64(COUNT_OF(entries), end - at), bytes = count * sizeof *entries;
        if (pread(shelf->page_map.fd, entries, bytes, (off_t)(at * sizeof *entries)) != (ssize_t)bytes)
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
static bool sees_writes(const struct shelf *shelf, int anchor)
{
    uint8_t *page = map_privately(anchor, 1);
    if (!page)
        return false;
    volatile uint8_t *byte = page;
    uint8_t value = *byte;
    bool before = is_unwritten(shelf, page, 1);
    uint64_t faults = count_faults();
    *byte = (uint8_t)~value;
    bool after = count_faults() == faults || is_unwritten(shelf, page, 1);
    munmap(page, 1);
    return before && !after;
}

static bool can_keep(struct shelf *shelf, const struct delivery *delivery)
{
    if (!shelf || delivery->anchor < 0 || delivery->capacity > SHELF_BYTES ||
        delivery->capacity < delivery->size)
        return false;
    if (shelf->page_map.fd < 0 && !shelf->is_unusable)
        shelf->is_unusable =
            !unforked_adopt(&shelf->page_map, open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) ||
            !sees_writes(shelf, delivery->anchor);
    return !shelf->is_unusable;
}

/* Needs the lock, and room for one more. */
static struct hold *take_hold(struct shelf *shelf, struct delivery *delivery)
{
    struct hold *hold = shelf->holds;
    while (hold->is_used)
        hold++;
    *hold = (struct hold){.is_used = true, .ticket = delivery->ticket};
    delivery->ticket = -1;
    shelf->open++;
    return hold;
}

/* Gives the window the ticket, and the slot's mapping if that is on the shelf. */
static bool check_out(struct shelf *shelf, struct delivery *delivery, struct window *window)
{
    struct shelved expired = {0};
    lock();
    bool has_room = shelf->open < MOST_OPEN;
    if (has_room)
        *window = (struct window){.size = delivery->capacity,
                                  .shelf = shelf,
                                  .slot = delivery->slot,
                                  .hold = take_hold(shelf, delivery)};
    shelf->clock++;
    for (unsigned i = shelf->count; i-- > 0;) {
        const struct shelved *kept = &shelf->windows[i];
        if (has_room && !window->base && kept->slot == window->slot && kept->size == window->size) {
            window->faults = kept->faults;
            window->base = unshelve(shelf, i).base;
        } else if (!expired.base && shelf->clock - kept->since > SHELF_LIFE) {
            expired = unshelve(shelf, i);
        }
    }
    unlock();
    if (expired.base)
        discard(expired);
    return has_room;
}

/* True if the shelf has taken the mapping. When full it keeps what it has: slots come round in turn, so
 * dropping the oldest would never hit. */
static bool check_in(const struct window *window)
{
    struct shelf *shelf = window->shelf;
    lock();
    bool is_kept = window->base && !shelf->is_closed && shelf->count < SHELF_WINDOWS &&
                   shelf->bytes + window->size <= SHELF_BYTES;
    if (is_kept) {
        shelf->windows[shelf->count++] =
            (struct shelved){window->base, window->size, window->slot, window->faults, shelf->clock};
        shelf->bytes += window->size;
    }
    if (window->hold->mapping)
        munmap(window->hold->mapping, 1);
    else
        close(window->hold->ticket);
    window->hold->is_used = false;
    shelf->open--;
    free_if_unused(shelf);
    unlock();
    return is_kept;
}

static void open_on_anchor(struct window *window, const struct delivery *delivery)
{
    uint64_t faults = count_faults();
    if (window->base && faults != window->faults &&
        !is_unwritten(window->shelf, window->base, window->size)) {
        munmap(window->base, window->size);
        window->base = NULL;
    }
    window->faults = faults;
    if (!window->base)
        window->base = map_privately(delivery->anchor, window->size);
}

feedfs_status window_open(struct window *window, struct shelf *shelf, struct delivery *delivery,
                          feedfs_error *err)
{
    *window = (struct window){.size = delivery->size};
    if (can_keep(shelf, delivery) && check_out(shelf, delivery, window))
        open_on_anchor(window, delivery);
    else
        window->base = map_privately(delivery->ticket, delivery->size);
    if (window->base)
        return FEEDFS_OK;
    int failure = errno;
    window_close(window);
    return error_sys(err, failure, "cannot map the batch%s",
                     failure == ENOMEM ? "; keep fewer, or raise vm.max_map_count" : "");
}

void window_close(struct window *window)
{
    bool is_kept = window->shelf && check_in(window);
    if (window->base && !is_kept)
        munmap(window->base, window->size);
    *window = (struct window){0};
}
