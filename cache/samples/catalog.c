#include "cache/samples/catalog.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/system/file.h"
#include "cache/system/parallel.h"

#define RECORDS_PER_LOADER (UINT64_C(1) << 21)
#define MAX_LOADERS 16

static struct known_folder *known_folder_new(struct sample_set *set, const struct manifest *manifest)
{
    struct known_folder *folder = calloc(1, sizeof *folder + manifest->count * sizeof *folder->shards);
    if (!folder)
        return NULL;
    *folder = (struct known_folder){.set = set, .manifest = manifest_digest(manifest), .use = FOLDER_UNUSED};
    manifest_folder_name(manifest, folder->name);
    for (size_t i = 0; i < manifest->count; i++) {
        struct sample_shard *shard = set_find(set, &manifest->shards[i]);
        if (!shard || !shard->locations)
            continue;
        bool same = digest_equal(set->manifest.shards[shard->ordinal].stamp, manifest->shards[i].stamp);
        folder->shards[i] = (struct folder_shard){shard, same ? 0 : LOCATION_UNCONFIRMED};
        folder->count = manifest->count;
    }
    return folder;
}

bool catalog_start(struct sample_set *set)
{
    set->folders = set->own = known_folder_new(set, &set->manifest);
    return set->own != NULL;
}

void catalog_end(struct sample_set *set)
{
    while (set->folders) {
        struct known_folder *folder = set->folders;
        set->folders = folder->next;
        for (size_t i = 0; i < folder->segments.count; i++) {
            const struct segment *segment = folder->segments.entries[i].value;
            if (segment->fd >= 0)
                close(segment->fd);
        }
        string_map_free(&folder->segments);
        folder_leave(set->samples->store, folder->name, &folder->use);
        free(folder);
    }
}

static bool add_segment(struct known_folder *folder, struct digest id, uint32_t *number)
{
    struct samples *samples = folder->set->samples;
    if (samples->segment_count == LOCATION_SEGMENT_LIMIT)
        return false;
    struct segment *segment = string_map_add(&folder->segments, digest_slice(&id), sizeof *segment);
    if (!segment || segment->folder) /* or it is known already */
        return false;
    *segment = (struct segment){id, folder, -1, UINT64_MAX};
    *number = samples->segment_count++;
    samples->segments[*number] = segment;
    return true;
}

bool catalog_add_own(struct sample_set *set, struct digest id, uint32_t *number)
{
    pthread_mutex_lock(&set->samples->catalog);
    bool added = add_segment(set->own, id, number);
    pthread_mutex_unlock(&set->samples->catalog);
    return added;
}

/* Before the set is attached no worker can see it, so plain stores will do. */
static void point_location(_Atomic uint64_t *location, uint64_t value, bool attached)
{
    if (attached)
        location_replace(location, LOCATION_EMPTY, value);
    else if (atomic_load_explicit(location, memory_order_relaxed) == LOCATION_EMPTY)
        atomic_store_explicit(location, value, memory_order_relaxed);
}

static void point_locations(const struct known_folder *folder, uint32_t number,
                            const struct segment_row *rows, uint32_t count)
{
    bool attached = folder->set->attached;
    uint64_t offset = 0;
    for (uint32_t i = 0; i < count; offset += frame_bytes(rows[i++])) {
        const struct folder_shard *found = known_folder_resolve(folder, rows[i]);
        if (found)
            point_location(&found->shard->locations[rows[i].record],
                           location_on_disk(number, offset, row_size(rows[i])) | found->doubt, attached);
    }
}

/* The segments of one folder, loaded by one thread or several. */
struct loading {
    struct known_folder *folder;
    int fd;
    struct names names;
    pthread_mutex_t lock; /* stands in for the catalog's lock, which the calling thread holds for all */
};

/* A task of parallel_run that never fails: a segment that cannot be loaded gives misses. */
static feedfs_status load_segment(void *context, size_t index, unsigned thread, struct progress *progress,
                                  feedfs_error *err)
{
    (void)thread, (void)progress, (void)err;
    struct loading *loading = context;
    const char *name = loading->names.entries[index]->d_name;
    struct known_folder *folder = loading->folder;
    struct digest id = digest_from_hex(name);
    pthread_mutex_lock(&loading->lock);
    bool known = string_map_find(&folder->segments, digest_slice(&id));
    pthread_mutex_unlock(&loading->lock);
    int fd = known ? -1 : folder_open_file(folder->set->samples->store, folder->name, name);
    if (fd < 0)
        return FEEDFS_OK;
    struct segment_row *rows = NULL;
    uint32_t count = 0, number;
    enum segment_state state = segment_read_table(fd, folder->manifest, &rows, &count);
    close(fd);

    pthread_mutex_lock(&loading->lock);
    bool added = state != SEGMENT_UNREADABLE && add_segment(folder, id, &number);
    pthread_mutex_unlock(&loading->lock);
    if (added)
        point_locations(folder, number, rows, count);
    if (state == SEGMENT_DAMAGED) {
        folder->set->samples->faults++;
        unlinkat(loading->fd, name, 0);
    }
    free(rows);
    return FEEDFS_OK;
}

/* The first copy of a sample that is loaded wins. The newest segments come first, since a sample that was
 * damaged has been written again in a later one. */
static void load_folder(struct loading *loading)
{
    const struct sample_set *set = loading->folder->set;
    uint64_t useful = set->attached ? 1 : min_u64(set->records / RECORDS_PER_LOADER, MAX_LOADERS);
    struct parallel_work work = {load_segment, loading, loading->names.count,
                                 .threads = (unsigned)min_u64(useful, set->samples->threads)};
    if (work.threads <= 1 || parallel_run(&work, NULL) != FEEDFS_OK)
        for (size_t i = 0; i < loading->names.count; i++)
            load_segment(loading, i, 0, NULL, NULL);
}

static void scan_folder(struct known_folder *folder)
{
    const struct sample_set *set = folder->set;
    int fd = folder->count ? folder_open(set->samples->store, folder->name) : -1;
    if (fd < 0)
        return;
    folder_enter(set->samples->store, folder->name, &folder->use);
    struct loading loading = {folder, fd, names_list(fd, NAME_SEGMENT), PTHREAD_MUTEX_INITIALIZER};
    if (!set->attached && folder == set->own && loading.names.count &&
        !manifest_is_stored(&set->manifest, set->samples->store))
        manifest_write(&set->manifest, set->samples->store);
    load_folder(&loading);
    names_free(&loading.names);
    close(fd);
}

static void meet_folder(struct sample_set *set, const char *name)
{
    struct known_folder **link = &set->folders;
    for (; *link; link = &(*link)->next)
        if (strcmp((*link)->name, name) == 0)
            return;
    struct manifest manifest;
    if (manifest_read(&manifest, set->samples->store, name))
        *link = known_folder_new(set, &manifest);
    manifest_free(&manifest);
}

void catalog_scan(struct sample_set *set)
{
    struct samples *samples = set->samples;
    struct names names = folder_list(samples->store, "", NAME_FOLDER);
    pthread_mutex_lock(&samples->catalog);
    for (size_t i = 0; i < names.count; i++)
        if (memcmp(names.entries[i]->d_name, set->own->name, DIGEST_HEX_SIZE) == 0)
            meet_folder(set, names.entries[i]->d_name);
    for (struct known_folder *folder = set->folders; folder; folder = folder->next)
        scan_folder(folder);
    pthread_mutex_unlock(&samples->catalog);
    names_free(&names);
}

void catalog_enter_own(struct sample_set *set)
{
    pthread_mutex_lock(&set->samples->catalog);
    folder_enter(set->samples->store, set->own->name, &set->own->use);
    pthread_mutex_unlock(&set->samples->catalog);
}

bool catalog_find_lost(struct samples *samples)
{
    bool any = false;
    pthread_mutex_lock(&samples->catalog);
    for (uint32_t i = 0; i < samples->segment_count; i++) {
        struct segment *segment = samples->segments[i];
        char path[PATH_MAX];
        segment_path(samples->store, segment->folder->name, segment->id, NAME_SEGMENT, path);
        if (access(path, F_OK) != 0) {
            segment->lost_from = 0;
            any = true;
        }
    }
    pthread_mutex_unlock(&samples->catalog);
    return any;
}

static int open_segment(const struct samples *samples, const struct segment *segment)
{
    /* A draft of this process may be published between two tries. */
    static const enum name_kind kinds[] = {NAME_SEGMENT, NAME_TEMPORARY, NAME_SEGMENT};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char path[PATH_MAX];
        segment_path(samples->store, segment->folder->name, segment->id, kinds[i], path);
        int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd >= 0 || errno != ENOENT)
            return fd;
    }
    return -1;
}

/* The first segments to be read keep their descriptors. Reads come in random order, so swapping them for
 * others would gain nothing. */
static bool keep_open(struct samples *samples, struct segment *segment, int fd)
{
    if (samples->spare_descriptors <= 0)
        return false;
    int none = -1;
    if (samples->spare_descriptors-- > 0 && atomic_compare_exchange_strong(&segment->fd, &none, fd))
        return true;
    samples->spare_descriptors++;
    return false;
}

ssize_t catalog_read(struct samples *samples, uint32_t number, void *buffer, size_t size, uint64_t offset)
{
    struct segment *segment = samples->segments[number];
    int kept = segment->fd;
    int fd = kept >= 0 ? kept : open_segment(samples, segment);
    if (fd < 0)
        return errno_is_shortage(errno) ? -1 : 0;
    ssize_t got = read_fully(fd, buffer, size, offset);
    if (kept < 0 && !keep_open(samples, segment, fd))
        close(fd);
    return got < 0 ? 0 : got;
}
