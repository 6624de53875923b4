#include "tools/client/window.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "codec/error.h"
#include "fs/handoff/unforked.h"

/* A window keeps its slot's memory alive even after the engine has let go of it. These bound that. */
#define SHELF_WINDOWS 64
#define SHELF_BYTES (UINT64_C(1) << 30)
#define SHELF_LIFE 128 /* in windows opened since */
#define MOST_OPEN 8    /* a reader that holds more is hoarding, and its slots will not come round */

#define SMALLEST_WINDOW (UINT64_C(64) << 10) /* one fault maps this much */

/* Bits of an entry in the page map. */
#define PAGE_PRESENT (UINT64_C(1) << 63)
#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

struct shelved {
    uint8_t *base;
    uint64_t size, slot, since;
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
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct shelf *shelves; /* those not closed */
static bool survives_fork;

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

static void clear_all_in_child(void)
{
    for (struct shelf *shelf = shelves; shelf; shelf = shelf->next)
        clear(shelf);
    unlock();
}

static void install_handlers(void)
{
    survives_fork = pthread_atfork(lock, unlock, clear_all_in_child) == 0;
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

void shelf_close(struct shelf *shelf)
{
    if (!shelf)
        return;
    unforked_close(&shelf->page_map);
    lock();
    struct shelf **link = &shelves;
    while (*link != shelf)
        link = &(*link)->next;
    *link = shelf->next;
    clear(shelf);
    shelf->is_closed = true;
    if (shelf->open == 0)
        free(shelf);
    unlock();
}

bool shelf_is_usable(const struct shelf *shelf)
{
    return !shelf->is_unusable;
}

/* Never MAP_POPULATE: on a private writable mapping it copies every page. */
static uint8_t *map_privately(int fd, uint64_t size)
{
    void *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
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

/* Tries the page map both ways before trusting it. */
static bool sees_writes(const struct shelf *shelf, int anchor)
{
    uint8_t *page = map_privately(anchor, 1);
    if (!page)
        return false;
    volatile uint8_t *byte = page;
    uint8_t value = *byte;
    bool before = is_unwritten(shelf, page, 1);
    *byte = (uint8_t)~value;
    bool after = is_unwritten(shelf, page, 1);
    munmap(page, 1);
    return before && !after;
}

static bool can_keep(struct shelf *shelf, const struct delivery *delivery)
{
    if (!shelf || delivery->anchor < 0 || delivery->size < SMALLEST_WINDOW ||
        delivery->capacity > SHELF_BYTES || delivery->capacity < delivery->size)
        return false;
    if (shelf->page_map.fd < 0 && !shelf->is_unusable)
        shelf->is_unusable =
            !unforked_adopt(&shelf->page_map, open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) ||
            !sees_writes(shelf, delivery->anchor);
    return !shelf->is_unusable;
}

/* Counts the window as open, and gives it the slot's mapping if that is on the shelf. */
static bool check_out(struct shelf *shelf, const struct delivery *delivery, struct window *window)
{
    struct shelved expired = {0};
    lock();
    bool has_room = shelf->open < MOST_OPEN;
    if (has_room) {
        shelf->open++;
        *window = (struct window){.size = delivery->capacity, .shelf = shelf, .slot = delivery->slot};
    }
    shelf->clock++;
    for (unsigned i = shelf->count; i-- > 0;) {
        const struct shelved *kept = &shelf->windows[i];
        if (has_room && !window->base && kept->slot == window->slot && kept->size == window->size)
            window->base = unshelve(shelf, i).base;
        else if (!expired.base && shelf->clock - kept->since > SHELF_LIFE)
            expired = unshelve(shelf, i);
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
            (struct shelved){window->base, window->size, window->slot, shelf->clock};
        shelf->bytes += window->size;
    }
    if (--shelf->open == 0 && shelf->is_closed)
        free(shelf);
    unlock();
    return is_kept;
}

static bool open_on_anchor(struct window *window, const struct delivery *delivery)
{
    if (window->base && !is_unwritten(window->shelf, window->base, delivery->size)) {
        munmap(window->base, window->size);
        window->base = NULL;
    }
    if (!window->base)
        window->base = map_privately(delivery->anchor, window->size);
    void *hold = window->base ? mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, delivery->ticket, 0) : MAP_FAILED;
    window->hold = hold == MAP_FAILED ? NULL : hold;
    return window->hold != NULL;
}

feedfs_status window_open(struct window *window, struct shelf *shelf, const struct delivery *delivery,
                          feedfs_error *err)
{
    *window = (struct window){0};
    if (can_keep(shelf, delivery) && check_out(shelf, delivery, window)) {
        if (open_on_anchor(window, delivery))
            return FEEDFS_OK;
        window_close(window);
    }
    *window =
        (struct window){.base = map_privately(delivery->ticket, delivery->size), .size = delivery->size};
    if (window->base)
        return FEEDFS_OK;
    if (errno == ENOMEM)
        return error_sys(err, ENOMEM, "cannot map the batch; keep fewer, or raise vm.max_map_count");
    return error_sys(err, errno, "cannot map the batch");
}

void window_close(struct window *window)
{
    if (window->hold)
        munmap(window->hold, 1);
    bool is_kept = window->shelf && check_in(window);
    if (window->base && !is_kept)
        munmap(window->base, window->size);
    *window = (struct window){0};
}
