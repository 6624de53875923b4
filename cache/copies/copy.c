/* A thread *claims* the pages that it is going to fill, and locks their range of the file against other
 * processes. Both only save work: whoever fetches a page writes the same bytes. */
#include "cache/copies/copy.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define STOP_CHECK_NS UINT64_C(100000000)
#define LOCK_POLL_US 5000
#define LOCK_PATIENCE_NS (5 * NS_PER_SECOND) /* the holder may be suspended */

struct pages {
    uint64_t first, end;
};

struct claim {
    struct pages pages;
    struct link link;
};

/* The work on one claim. */
struct filling {
    struct copy *copy;
    struct copy_file file;
    uint8_t *block;
    uint64_t page, left; /* where the block's bytes belong, and how many bytes are still to come */
    size_t buffered;
    bool write_failed;
};

static struct pages pages_of(const struct copy *copy, struct byte_range range)
{
    return (struct pages){range.offset / COPY_PAGE,
                          copy_pages(min_u64(range.offset + range.size, copy->size))};
}

static size_t word_count(uint64_t size)
{
    return divide_up(copy_pages(size), 64);
}

struct copy *copy_new(struct copy_room *room, const char *label, struct digest stamp, uint64_t size)
{
    struct copy *copy = calloc(1, sizeof *copy + word_count(size) * sizeof *copy->held);
    if (!copy)
        return NULL;
    copy->room = room;
    copy->key = stamp;
    digest_add_string(&copy->key, label);
    copy->label = label;
    copy->size = size;
    copy->missing = copy_pages(size);
    pthread_mutex_init(&copy->lock, NULL);
    cond_init_monotonic(&copy->changed);
    link_init(&copy->claims);
    store_mark_used(room->store, copy->key);
    return copy;
}

void copy_free(struct copy *copy)
{
    if (!copy)
        return;
    pthread_cond_destroy(&copy->changed);
    pthread_mutex_destroy(&copy->lock);
    free(copy);
}

static bool holds_page(const struct copy *copy, uint64_t page)
{
    return atomic_load_explicit(&copy->held[page / 64], memory_order_acquire) >> page % 64 & 1;
}

/* The first page that is held, or that is not; the end if there is none. */
static uint64_t find_page(const struct copy *copy, struct pages pages, bool held)
{
    while (pages.first < pages.end && holds_page(copy, pages.first) != held)
        pages.first++;
    return pages.first;
}

bool copy_holds(const struct copy *copy, struct byte_range range)
{
    struct pages pages = pages_of(copy, range);
    return find_page(copy, pages, false) >= pages.end;
}

/* Sets whether the pages are held that have a bit in `which`, counted from `first`. */
static void set_held(struct copy *copy, uint64_t first, unsigned which, bool held)
{
    pthread_mutex_lock(&copy->lock);
    for (uint64_t page = first; which; page++, which >>= 1) {
        if (which & 1 && holds_page(copy, page) != held) {
            copy->held[page / 64] ^= UINT64_C(1) << page % 64;
            copy->missing += held ? UINT64_MAX : 1;
        }
    }
    pthread_cond_broadcast(&copy->changed);
    pthread_mutex_unlock(&copy->lock);
}

/* Pages that are still in the file are found again when they are wanted. */
static void hold_nothing(struct copy *copy)
{
    pthread_mutex_lock(&copy->lock);
    copy->missing = copy_pages(copy->size);
    for (size_t i = 0; i < word_count(copy->size); i++)
        copy->held[i] = 0;
    pthread_mutex_unlock(&copy->lock);
}

/* Finds the first wanted page that is neither held nor claimed, and its like on both sides. */
static bool find_free_pages(const struct copy *copy, struct pages wanted, struct pages around,
                            struct pages *out)
{
    for (uint64_t page; (page = find_page(copy, wanted, false)) < wanted.end;) {
        struct pages gap = around;
        for (struct link *at = copy->claims.next; at != &copy->claims; at = at->next) {
            struct pages claimed = LINK_OWNER(at, struct claim, link)->pages;
            if (claimed.first > page)
                gap.end = min_u64(gap.end, claimed.first);
            else
                gap.first = max_u64(gap.first, claimed.end);
        }
        if (gap.first <= page) {
            *out = (struct pages){page, find_page(copy, (struct pages){page, gap.end}, true)};
            while (out->first > gap.first && !holds_page(copy, out->first - 1))
                out->first--;
            return true;
        }
        wanted.first = gap.first;
    }
    return false;
}

static bool set_lock(int fd, struct pages pages, short type)
{
    struct flock range = {.l_type = type,
                          .l_start = (off_t)(pages.first * COPY_PAGE),
                          .l_len = (off_t)((pages.end - pages.first) * COPY_PAGE)};
    return fcntl(fd, F_OFD_SETLK, &range) == 0 || (errno != EAGAIN && errno != EACCES);
}

static void find_stored(struct filling *filling, struct pages pages)
{
    for (uint64_t page = pages.first; page < pages.end; page += COPY_BLOCK_PAGES) {
        unsigned count = min_u64(COPY_BLOCK_PAGES, pages.end - page);
        unsigned sound = copy_file_read(&filling->file, page, count, filling->block, NULL);
        if (sound)
            set_held(filling->copy, page, sound, true);
    }
}

static feedfs_status take_bytes(void *context, struct slice bytes, feedfs_error *err)
{
    struct filling *filling = context;
    for (size_t part; bytes.size > 0; bytes.data += part, bytes.size -= part) {
        part = min_u64(bytes.size, COPY_BLOCK - filling->buffered);
        memcpy(filling->block + filling->buffered, bytes.data, part);
        filling->buffered += part;
        filling->left -= part;
        if (filling->buffered < COPY_BLOCK && filling->left > 0)
            continue;
        filling->write_failed = !copy_file_write(&filling->file, filling->page,
                                                 (struct slice){filling->block, filling->buffered});
        if (filling->write_failed)
            return error_set(err, FEEDFS_ERR_IO, "cannot write to the local copy");
        set_held(filling->copy, filling->page, (1u << copy_pages(filling->buffered)) - 1, true);
        filling->page += COPY_BLOCK_PAGES;
        filling->buffered = 0;
    }
    return FEEDFS_OK;
}

static feedfs_status fetch_missing(struct filling *filling, struct pages pages,
                                   const struct copy_fetcher *fetcher, feedfs_error *err)
{
    struct copy *copy = filling->copy;
    while ((pages.first = find_page(copy, pages, false)) < pages.end) {
        uint64_t offset = pages.first * COPY_PAGE, end = find_page(copy, pages, true);
        uint64_t size = min_u64(end * COPY_PAGE, copy->size) - offset;
        filling->page = pages.first;
        filling->left = size = copy_room_take(copy->room, filling->file.fd, offset, size, COPY_PAGE);
        if (size == 0)
            break;
        feedfs_status status = fetcher->fetch(fetcher->context, (struct byte_range){offset, size},
                                              (struct byte_sink){take_bytes, filling}, err);
        if (filling->write_failed) {
            copy_room_close(copy->room);
            break;
        }
        TRY(status);
        pages.first += copy_pages(size);
    }
    return FEEDFS_OK;
}

static feedfs_status fill_pages(struct copy *copy, struct pages pages, const struct copy_fetcher *fetcher,
                                feedfs_error *err)
{
    struct filling filling = {.copy = copy, .file = {copy->key, copy->size, -1}};
    bool fetches = fetcher->fetch && copy_room_is_open(copy->room);
    if (!copy_file_open(&filling.file, copy->room->store, fetches ? copy->label : NULL)) {
        if (fetches)
            copy_room_close(copy->room);
        return FEEDFS_OK;
    }
    if (!atomic_exchange(&copy->was_touched, true))
        futimens(filling.file.fd, NULL); /* its mtime is its last use */
    uint64_t due_ns = clock_ns() + LOCK_PATIENCE_NS;
    while (fetches && !set_lock(filling.file.fd, pages, F_WRLCK) && clock_ns() < due_ns &&
           progress_add(fetcher->progress, 0))
        usleep(LOCK_POLL_US);
    feedfs_status status = (filling.block = malloc(COPY_BLOCK)) ? FEEDFS_OK : error_nomem(err);
    if (filling.block)
        find_stored(&filling, pages);
    if (filling.block && fetches)
        status = fetch_missing(&filling, pages, fetcher, err);
    free(filling.block);
    set_lock(filling.file.fd, pages, F_UNLCK); /* closing is not enough once a fork has copied it */
    close(filling.file.fd);
    return status;
}

feedfs_status copy_fill(struct copy *copy, struct byte_range wanted, struct byte_range around, bool waits,
                        const struct copy_fetcher *fetcher, feedfs_error *err)
{
    struct pages pages = pages_of(copy, wanted);
    struct claim claim;
    feedfs_status status = FEEDFS_OK;
    pthread_mutex_lock(&copy->lock);
    for (bool goes_on = true; goes_on && (pages.first = find_page(copy, pages, false)) < pages.end;) {
        if (find_free_pages(copy, pages, pages_of(copy, around), &claim.pages)) {
            link_insert_before(&copy->claims, &claim.link);
            pthread_mutex_unlock(&copy->lock);
            status = fill_pages(copy, claim.pages, fetcher, err);
            pthread_mutex_lock(&copy->lock);
            link_remove(&claim.link);
            pthread_cond_broadcast(&copy->changed);
            goes_on = status == FEEDFS_OK && find_page(copy, claim.pages, false) == claim.pages.end;
        } else if (!waits) {
            break;
        } else if (progress_add(fetcher->progress, 0)) {
            cond_wait_until(&copy->changed, &copy->lock, clock_ns() + STOP_CHECK_NS);
        } else {
            status = error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
            break;
        }
    }
    pthread_mutex_unlock(&copy->lock);
    return status;
}

size_t copy_read(struct copy *copy, struct byte_range range, uint8_t *bytes)
{
    struct copy_file file = {copy->key, copy->size, -1};
    struct pages pages = pages_of(copy, range);
    pages.end = find_page(copy, pages, false);
    uint8_t *block = pages.first < pages.end ? malloc(COPY_BLOCK) : NULL;
    bool damaged = block && !copy_file_open(&file, copy->room->store, NULL) && !errno_is_shortage(errno);
    size_t done = 0;
    for (uint64_t page = pages.first; file.fd >= 0 && !damaged && page < pages.end;
         page += COPY_BLOCK_PAGES) {
        unsigned count = min_u64(COPY_BLOCK_PAGES, pages.end - page);
        unsigned sound = (unsigned)__builtin_ctz(~copy_file_read(&file, page, count, block, NULL));
        uint64_t skipped = range.offset + done - page * COPY_PAGE;
        size_t part = min_u64(range.size - done, saturating_difference(sound * COPY_PAGE, skipped));
        memcpy(bytes + done, block + skipped, part);
        done += part;
        damaged = sound < count;
    }
    if (damaged)
        hold_nothing(copy);
    if (file.fd >= 0)
        close(file.fd);
    free(block);
    return done;
}

void copy_erase(struct copy *copy, struct byte_range range)
{
    struct copy_file file = {copy->key, copy->size, -1};
    struct pages pages = pages_of(copy, range);
    if (!copy_file_open(&file, copy->room->store, NULL))
        return;
    for (uint64_t page = pages.first; page < pages.end; page++) {
        copy_file_erase(&file, page);
        set_held(copy, page, 1, false);
    }
    close(file.fd);
}

void copy_discard(struct copy *copy)
{
    char path[PATH_MAX];
    store_key_path(copy->room->store, STORE_COPY, copy->key, path);
    unlink(path);
    hold_nothing(copy);
}
