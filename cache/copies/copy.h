/* A local copy of one version of a file, filled a range at a time. It *holds* the pages that this process has
 * fetched or checked. Threads and processes that want the same pages fetch them once. Thread-safe. */
#ifndef FEEDFS_CACHE_COPIES_COPY_H
#define FEEDFS_CACHE_COPIES_COPY_H

#include "cache/copies/copy_file.h"
#include "cache/copies/room.h"
#include "cache/system/byte_sink.h"
#include "cache/system/parallel.h"
#include "codec/base/list.h"

struct byte_range {
    uint64_t offset, size;
};

/* Gives the sink a range of the original. */
struct copy_fetcher {
    feedfs_status (*fetch)(void *context, struct byte_range range, struct byte_sink sink, feedfs_error *err);
    void *context;
    struct progress *progress; /* asked whether to stop waiting; may be NULL */
};

struct copy {
    struct copy_room *room;
    struct digest key;
    const char *label;
    uint64_t size;
    _Atomic uint64_t missing; /* pages that it does not hold */
    _Atomic bool was_touched;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct link claims;
    _Atomic uint64_t held[]; /* a bit for each page */
};

/* Marks it as in use, and borrows `label`, the original's path. NULL if out of memory. */
struct copy *copy_new(struct copy_room *room, const char *label, struct digest stamp, uint64_t size);

/* Accepts NULL. */
void copy_free(struct copy *copy);

static inline bool copy_is_whole(const struct copy *copy)
{
    return atomic_load_explicit(&copy->missing, memory_order_acquire) == 0;
}

/* Takes no lock. The file may have been damaged since, so whoever reads it directly checks what they read. */
bool copy_holds(const struct copy *copy, struct byte_range range);

/* Makes it hold `wanted`, as far as there is room; a lack of room is no failure. What has to be fetched is
 * extended within `around`. Without `waits`, it does not wait for what other threads are fetching. A fetcher
 * without `fetch` only finds what is in the file already. */
feedfs_status copy_fill(struct copy *copy, struct byte_range wanted, struct byte_range around, bool waits,
                        const struct copy_fetcher *fetcher, feedfs_error *err);

/* Copies the start of a range, as far as it is in the file and sound. Returns how many bytes. */
size_t copy_read(struct copy *copy, struct byte_range range, uint8_t *bytes);

/* These have a range, or all of it, fetched again. */
void copy_erase(struct copy *copy, struct byte_range range);
void copy_discard(struct copy *copy);

#endif
