#include "cache/samples/quota.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cache/samples/files.h"
#include "cache/samples/segment.h"
#include "cache/system/file.h"

#define USAGE_FILE "usage"
#define PATIENCE_US 2000000
#define MOMENT_US 50000

/* Of the room that is left, one writer takes this share at a time, so that many can fill it together. */
#define SHARES 16

static bool take_lock(int lock, bool patient)
{
    unsigned waited = 0;
    while (flock(lock, LOCK_EX | LOCK_NB) != 0) {
        if (errno != EWOULDBLOCK && errno != EINTR)
            return true; /* a file system without locks: the limit is then kept only roughly */
        if (waited > (patient ? PATIENCE_US : MOMENT_US)) {
            errno = EWOULDBLOCK;
            return false;
        }
        unsigned pause = 50 + waited / 8;
        usleep(pause);
        waited += pause;
    }
    return true;
}

bool quota_lock(struct quota *quota, const struct store *store, bool patient)
{
    *quota = (struct quota){.store = store, .lock = folder_create_file(store, ".", USAGE_FILE, 0)};
    if (quota->lock < 0)
        return false;
    if (!take_lock(quota->lock, patient) || (quota->root = folder_open(store, "")) < 0) {
        close(quota->lock);
        return false;
    }
    uint64_t stored[2];
    quota->known =
        read_fully(quota->lock, stored, sizeof stored, 0) == sizeof stored && stored[0] == ~stored[1];
    quota->used = quota->known ? stored[0] : 0;
    return true;
}

bool samples_quota_is_held(const struct store *store)
{
    int lock = folder_create_file(store, ".", USAGE_FILE, 0);
    if (lock < 0)
        return false;
    bool held = flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    flock(lock, LOCK_UN);
    close(lock);
    return held;
}

static void remember(struct quota *quota)
{
    uint64_t stored[] = {quota->used, ~quota->used};
    if (quota->known && write_fully(quota->lock, stored, sizeof stored, 0) != 0)
        unlinkat(quota->root, USAGE_FILE, 0); /* a stale sum would let others go past the limit */
}

void quota_unlock(struct quota *quota)
{
    remember(quota);
    flock(quota->lock, LOCK_UN); /* a child forked meanwhile has the descriptor too */
    close(quota->lock);
    close(quota->root);
}

static struct folder_size measure_one(const struct store *store, const char *name, bool sweep)
{
    int folder = folder_open(store, name);
    if (folder < 0)
        return (struct folder_size){.shortage = errno_shortage()};
    struct folder_size size = folder_measure(store, folder, sweep);
    close(folder);
    return size;
}

static struct folder_size measure_all(const struct store *store, int root, bool sweep)
{
    struct names names = names_list(root, NAME_FOLDER);
    struct folder_size all = {.shortage = names.shortage};
    for (size_t i = 0; i < names.count; i++) {
        struct folder_size one = measure_one(store, names.entries[i]->d_name, sweep);
        all.bytes += one.bytes;
        if (one.shortage)
            all.shortage = one.shortage;
    }
    names_free(&names);
    return all;
}

uint64_t quota_measure(const struct store *store)
{
    int root = folder_open(store, "");
    if (root < 0)
        return 0;
    uint64_t bytes = measure_all(store, root, false).bytes;
    close(root);
    return bytes;
}

void quota_count(struct quota *quota)
{
    struct folder_size all = measure_all(quota->store, quota->root, true);
    quota->used = all.shortage ? max_u64(quota->used, all.bytes) : all.bytes;
    quota->known |= !all.shortage;
    quota->counted = true;
}

struct candidate {
    const char *name;
    int64_t last_use_ns;
};

static int oldest_first(const void *a, const void *b)
{
    int64_t x = ((const struct candidate *)a)->last_use_ns, y = ((const struct candidate *)b)->last_use_ns;
    return (x > y) - (x < y);
}

uint64_t quota_shrink(struct quota *quota, const char *name, uint64_t bytes)
{
    int folder = folder_open(quota->store, name);
    if (folder < 0)
        return 0;
    uint64_t freed = 0;
    int lock = folder_seize(quota->store, name);
    if (lock >= 0) {
        freed = folder_shrink(quota->store, quota->root, name, folder, bytes);
        close(lock);
    }
    close(folder);
    quota_refund(quota, freed);
    return freed;
}

void quota_evict(struct quota *quota, uint64_t limit)
{
    struct names names = names_list(quota->root, NAME_FOLDER);
    struct candidate *candidates = calloc(names.count + 1, sizeof *candidates);
    if (candidates) {
        for (size_t i = 0; i < names.count; i++) {
            const char *name = names.entries[i]->d_name;
            candidates[i] = (struct candidate){name, measure_one(quota->store, name, false).last_use_ns};
        }
        qsort(candidates, names.count, sizeof *candidates, oldest_first);
        for (size_t i = 0; i < names.count && quota->used > limit; i++)
            quota_shrink(quota, candidates[i].name, quota->used - limit);
    }
    free(candidates);
    names_free(&names);
}

uint64_t quota_room(const struct quota *quota, uint64_t limit)
{
    return limit - min_u64(quota->used, limit);
}

uint64_t quota_reserve(struct quota *quota, uint64_t limit, uint64_t need)
{
    if (need > limit)
        return 0;
    if (!quota->counted && (!quota->known || quota_room(quota, limit) < need))
        quota_count(quota);
    if (quota_room(quota, limit) < need)
        quota_evict(quota, limit - max_u64(need, min_u64(limit / SHARES, SEGMENT_BYTES)));
    if (quota_room(quota, limit) < need)
        return 0;
    uint64_t granted = max_u64(need, min_u64(quota_room(quota, limit) / SHARES, SEGMENT_BYTES / 4));
    quota->used += granted;
    remember(quota); /* before the file grows, in case this process dies in between */
    return granted;
}

void quota_refund(struct quota *quota, uint64_t bytes)
{
    quota->used -= min_u64(bytes, quota->used);
}
