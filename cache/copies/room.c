/* The file `usage` is the lock, and holds a bound on the bytes in use. When that reaches the limit, the
 * copies are measured. Room is allocated under the lock, so a measurement sees what is still being fetched.
 */
#include "cache/copies/room.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "cache/system/clock.h"
#include "cache/system/file.h"
#include "codec/base/vector.h"

#define LOCK_PATIENCE_US 2000000
#define FULL_NS (10 * NS_PER_SECOND)
#define EXTRA_BYTES (16 << 10) /* the blocks of a footer, of a few checksums and of the file system's own */
#define EXTRA_SHARE 1024       /* the rest of the checksums */
#define LEAST_FREE_BYTES (256 << 10)
#define CLEARED_SHARE 16 /* of the limit, so that the copies are seldom measured */

struct unused_copy {
    struct digest key;
    uint64_t bytes;
    time_t modified;
};

struct census {
    uint64_t bytes;
    VECTOR(struct unused_copy) unused;
};

static void count_copy(void *context, const struct store_entry *entry)
{
    struct census *census = context;
    census->bytes += entry->bytes;
    if (!entry->in_use)
        vector_push(&census->unused, ((struct unused_copy){entry->key, entry->bytes, entry->modified}));
}

static int compare_ages(const void *a, const void *b)
{
    time_t first = ((const struct unused_copy *)a)->modified,
           second = ((const struct unused_copy *)b)->modified;
    return (first > second) - (first < second);
}

/* Removes unused copies, the longest unused first, until at most `goal` bytes are left. Returns the bytes
 * that are left, or UINT64_MAX if it cannot tell. */
static uint64_t trim(struct store *store, uint64_t goal)
{
    struct census census = {0};
    bool counted = store_list(store, STORE_COPY, count_copy, &census, NULL) == FEEDFS_OK;
    if (census.unused.count)
        qsort(census.unused.items, census.unused.count, sizeof *census.unused.items, compare_ages);
    for (size_t i = 0; i < census.unused.count && census.bytes > goal; i++) {
        char path[PATH_MAX];
        store_key_path(store, STORE_COPY, census.unused.items[i].key, path);
        if (unlink(path) == 0)
            census.bytes -= census.unused.items[i].bytes;
    }
    vector_free(&census.unused);
    return counted ? census.bytes : UINT64_MAX;
}

uint64_t copy_room_default_limit(struct store *store)
{
    struct statvfs disk;
    uint64_t used = trim(store, UINT64_MAX);
    if (used == UINT64_MAX || statvfs(store_folder(store), &disk) != 0)
        return 0;
    return store_problem(store) ? used : ((uint64_t)disk.f_bavail * disk.f_frsize + used) / 4;
}

void copy_room_init(struct copy_room *room, struct store *store, uint64_t limit)
{
    *room = (struct copy_room){.store = store, .limit = limit, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (store_problem(store))
        room->full_until_ns = UINT64_MAX;
    uint64_t used = limit > 0 && !store_problem(store) ? trim(store, limit) : 0;
    room->used = used == UINT64_MAX ? 0 : used;
}

bool copy_room_is_open(const struct copy_room *room)
{
    return clock_ns() >= room->full_until_ns;
}

bool copy_room_seems_free(const struct copy_room *room)
{
    return copy_room_is_open(room) && saturating_difference(room->limit, room->used) >= LEAST_FREE_BYTES;
}

void copy_room_close(struct copy_room *room)
{
    room->was_full = true;
    if (copy_room_is_open(room))
        room->full_until_ns = clock_ns() + FULL_NS;
}

static uint64_t cost_of(uint64_t size)
{
    return size + size / EXTRA_SHARE + EXTRA_BYTES;
}

static uint64_t take_locked(struct copy_room *room, int usage, int fd, uint64_t offset, uint64_t size,
                            uint64_t unit)
{
    uint64_t stored[2], limit = room->limit;
    bool is_known = read_fully(usage, stored, sizeof stored, 0) == sizeof stored && stored[0] == ~stored[1];
    uint64_t used = is_known ? stored[0] : UINT64_MAX;
    if (used > limit || cost_of(size) > limit - used)
        used = trim(room->store, saturating_difference(limit, max_u64(cost_of(size), limit / CLEARED_SHARE)));
    if (used == UINT64_MAX)
        return 0;
    uint64_t left = saturating_difference(limit, used);
    if (cost_of(size) > left)
        size = saturating_difference(left, cost_of(size) - size) / unit * unit;
    room->used = used += size ? cost_of(size) : 0;
    if (write_fully(usage, (uint64_t[]){used, ~used}, sizeof stored, 0) != 0 || size == 0)
        return 0;
    return fallocate(fd, 0, (off_t)offset, (off_t)size) == 0 || errno == EOPNOTSUPP ? size : 0;
}

uint64_t copy_room_take(struct copy_room *room, int fd, uint64_t offset, uint64_t size, uint64_t unit)
{
    if (!copy_room_is_open(room))
        return 0;
    char path[PATH_MAX];
    uint64_t taken = 0;
    store_path(room->store, STORE_COPY, "usage", path);
    pthread_mutex_lock(&room->lock);
    int usage = store_create(room->store, path, 0);
    if (usage >= 0 && file_lock(usage, LOCK_EX, LOCK_PATIENCE_US)) {
        taken = take_locked(room, usage, fd, offset, size, unit);
        flock(usage, LOCK_UN); /* closing is not enough once a fork has copied the descriptor */
    }
    if (usage >= 0)
        close(usage);
    if (taken < size)
        copy_room_close(room);
    pthread_mutex_unlock(&room->lock);
    return taken;
}
