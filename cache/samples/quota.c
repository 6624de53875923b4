#include "cache/samples/quota.h"

#include <stdlib.h>
#include <unistd.h>

#include "cache/samples/files.h"
#include "cache/samples/segment.h"
#include "cache/system/file.h"

#define USAGE_FILE "usage"

/* Of the room that is left, one writer takes this share at a time, so that many can fill it together. */
#define SHARES 16

bool quota_lock(struct quota *quota, const struct store *store, unsigned patience_us)
{
    *quota = (struct quota){.store = store, .lock = folder_create_file(store, ".", USAGE_FILE)};
    if (quota->lock < 0)
        return false;
    if (!file_lock(quota->lock, LOCK_EX, patience_us)) {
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
    struct quota quota;
    if (!quota_lock(&quota, store, 0))
        return errno == EWOULDBLOCK;
    quota_unlock(&quota);
    return false;
}

static void remember(struct quota *quota)
{
    uint64_t stored[] = {quota->used, ~quota->used};
    if (!quota->known || write_fully(quota->lock, stored, sizeof stored, 0) == 0)
        return;
    char path[PATH_MAX];
    store_path(quota->store, STORE_SAMPLES, USAGE_FILE, path);
    unlink(path); /* a stale sum would let others go past the limit */
}

void quota_unlock(struct quota *quota)
{
    remember(quota);
    flock(quota->lock, LOCK_UN); /* a child forked meanwhile has the descriptor too */
    close(quota->lock);
}

static struct folder_size measure_all(const struct store *store, bool sweep)
{
    struct names names = folder_list(store, "", NAME_FOLDER);
    struct folder_size all = {.shortage = names.shortage};
    for (size_t i = 0; i < names.count; i++) {
        struct folder_size one = folder_measure(store, names.entries[i]->d_name, sweep);
        all.bytes += one.bytes;
        if (one.shortage)
            all.shortage = one.shortage;
    }
    names_free(&names);
    return all;
}

uint64_t quota_measure(const struct store *store)
{
    return measure_all(store, false).bytes;
}

void quota_count(struct quota *quota)
{
    struct folder_size all = measure_all(quota->store, true);
    quota->used = all.shortage ? max_u64(quota->used, all.bytes) : all.bytes;
    quota->known |= !all.shortage;
    quota->counted = true;
}

struct folder_age {
    uint64_t last_use_ns; /* first, for compare_u64 */
    const char *name;
};

void quota_evict(struct quota *quota, uint64_t limit)
{
    struct names names = folder_list(quota->store, "", NAME_FOLDER);
    struct folder_age *ages = calloc(names.count + 1, sizeof *ages);
    if (ages) {
        for (size_t i = 0; i < names.count; i++) {
            const char *name = names.entries[i]->d_name;
            int64_t used_ns = folder_measure(quota->store, name, false).last_use_ns;
            ages[i] = (struct folder_age){used_ns < 0 ? 0 : used_ns, name};
        }
        qsort(ages, names.count, sizeof *ages, compare_u64);
        for (size_t i = 0; i < names.count && quota->used > limit; i++)
            quota_refund(quota, folder_shrink(quota->store, ages[i].name, quota->used - limit));
    }
    free(ages);
    names_free(&names);
}

uint64_t quota_room(const struct quota *quota, uint64_t limit)
{
    return saturating_difference(limit, quota->used);
}

uint64_t quota_reserve(struct quota *quota, uint64_t limit, uint64_t need)
{
    if (need > limit)
        return 0;
    if (!quota->counted && (!quota->known || quota_room(quota, limit) < need))
        quota_count(quota);
    uint64_t worth_evicting = min_u64(limit / SHARES, SEGMENT_BYTES); /* so that evictions are rare */
    if (quota_room(quota, limit) < need)
        quota_evict(quota, limit - max_u64(need, worth_evicting));
    if (quota_room(quota, limit) < need)
        return 0;
    uint64_t share = min_u64(quota_room(quota, limit) / SHARES, SEGMENT_BYTES / 4);
    uint64_t granted = max_u64(need, share);
    quota->used += granted;
    remember(quota); /* before the file grows, in case this process dies in between */
    return granted;
}

void quota_refund(struct quota *quota, uint64_t bytes)
{
    quota->used = saturating_difference(quota->used, bytes);
}
