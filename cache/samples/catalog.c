#include "cache/samples/catalog.h"

#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/system/io.h"
#include "cache/system/thread.h"

#define PREFETCH_ROWS 48
#define RECORDS_PER_LOADER (UINT64_C(1) << 21)
#define MAX_LOADERS 16

static struct shelf *shelf_new(struct sample_set *set, const struct roster *roster)
{
    struct shelf *shelf = calloc(1, sizeof *shelf);
    struct shelf_shard *shards = calloc(roster->count + 1, sizeof *shards);
    if (!shelf || !shards) {
        free(shelf);
        free(shards);
        return NULL;
    }
    *shelf = (struct shelf){.set = set, .roster = roster_digest(roster), .use = FOLDER_UNUSED};
    roster_folder_name(roster, shelf->name);
    for (size_t i = 0; i < roster->count; i++) {
        struct sample_shard *shard = set_find(set, &roster->shards[i]);
        if (!shard || !shard->entries)
            continue;
        bool same = digest_equal(set->roster.shards[shard->ordinal].stamp, roster->shards[i].stamp);
        shards[i] = (struct shelf_shard){shard, same ? 0 : ENTRY_UNCONFIRMED};
        shelf->count = roster->count;
    }
    if (shelf->count)
        shelf->shards = shards;
    else
        free(shards);
    return shelf;
}

bool catalog_start(struct sample_set *set)
{
    set->shelves = set->own = shelf_new(set, &set->roster);
    return set->own != NULL;
}

static void free_segment(void *node)
{
    struct segment *segment = node;
    if (segment->fd >= 0)
        close(segment->fd);
    free(segment);
}

void catalog_end(struct sample_set *set)
{
    while (set->shelves) {
        struct shelf *shelf = set->shelves;
        set->shelves = shelf->next;
        tdestroy(shelf->known, free_segment);
        folder_leave(set->samples->store, shelf->name, &shelf->use);
        free(shelf->shards);
        free(shelf);
    }
}

static int compare_segments(const void *a, const void *b)
{
    return memcmp(&((const struct segment *)a)->id, &((const struct segment *)b)->id, sizeof(struct digest));
}

static bool add_segment(struct shelf *shelf, struct digest id, uint32_t *number)
{
    struct samples *samples = shelf->set->samples;
    struct segment *segment = samples->segment_count < ENTRY_SEGMENT_LIMIT ? malloc(sizeof *segment) : NULL;
    if (!segment)
        return false;
    *segment = (struct segment){id, shelf, -1, UINT64_MAX};
    struct segment **node = (struct segment **)tsearch(segment, &shelf->known, compare_segments);
    if (!node || *node != segment) {
        free(segment);
        return false;
    }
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
static void point_entry(_Atomic uint64_t *entry, uint64_t value, bool attached)
{
    if (attached)
        entry_replace(entry, ENTRY_EMPTY, value);
    else if (atomic_load_explicit(entry, memory_order_relaxed) == ENTRY_EMPTY)
        atomic_store_explicit(entry, value, memory_order_relaxed);
}

static void point_entries(const struct shelf *shelf, uint32_t number, const struct segment_row *rows,
                          uint32_t count)
{
    bool attached = shelf->set->attached;
    uint64_t offset = 0;
    for (uint32_t i = 0; i < count; offset += frame_bytes(rows[i++])) {
        const struct shelf_shard *found;
        if (i + PREFETCH_ROWS < count && (found = shelf_resolve(shelf, rows[i + PREFETCH_ROWS])))
            __builtin_prefetch((const void *)&found->shard->entries[rows[i + PREFETCH_ROWS].record], 1);
        if ((found = shelf_resolve(shelf, rows[i])))
            point_entry(&found->shard->entries[rows[i].record],
                        entry_on_disk(number, offset, row_size(rows[i])) | found->doubt, attached);
    }
}

/* The segments of one shelf, loaded by one thread or several. */
struct loading {
    struct shelf *shelf;
    int folder;
    struct names names;
    _Atomic size_t next;
    pthread_mutex_t lock; /* shares out the catalog's lock, which the first thread holds */
};

static void load_segment(struct loading *loading, const char *name)
{
    struct shelf *shelf = loading->shelf;
    struct segment key = {.id = digest_from_hex(name)};
    pthread_mutex_lock(&loading->lock);
    bool known = tfind(&key, &shelf->known, compare_segments) != NULL;
    pthread_mutex_unlock(&loading->lock);
    int fd = known ? -1 : folder_open_file(shelf->set->samples->store, shelf->name, name);
    if (fd < 0)
        return;
    struct segment_row *rows = NULL;
    uint32_t count = 0, number;
    enum segment_state state = segment_read_table(fd, shelf->roster, &rows, &count);
    close(fd);

    pthread_mutex_lock(&loading->lock);
    bool added = state != SEGMENT_UNREADABLE && add_segment(shelf, key.id, &number);
    pthread_mutex_unlock(&loading->lock);
    if (added)
        point_entries(shelf, number, rows, count);
    if (state == SEGMENT_DAMAGED) {
        shelf->set->samples->faults++;
        unlinkat(loading->folder, name, 0);
    }
    free(rows);
}

static void *load_segments(void *argument)
{
    struct loading *loading = argument;
    for (size_t i; (i = loading->next++) < loading->names.count;)
        load_segment(loading, loading->names.entries[i]->d_name);
    return NULL;
}

/* The first copy of a sample wins. Newest come first, since a damaged one has been written again later. */
static void load_shelf(struct loading *loading)
{
    const struct sample_set *set = loading->shelf->set;
    size_t wanted = set->attached ? 1 : min_u64(set->samples->threads, set->records / RECORDS_PER_LOADER);
    pthread_t helpers[MAX_LOADERS];
    size_t count = 0;
    while (count + 1 < min_u64(wanted, MAX_LOADERS) &&
           thread_start(&helpers[count], "feedfs-load", load_segments, loading) == 0)
        count++;
    load_segments(loading);
    while (count)
        pthread_join(helpers[--count], NULL);
}

static void scan_shelf(struct shelf *shelf)
{
    const struct sample_set *set = shelf->set;
    int folder = shelf->shards ? folder_open(set->samples->store, shelf->name) : -1;
    if (folder < 0)
        return;
    folder_enter(set->samples->store, shelf->name, &shelf->use);
    struct loading loading = {shelf, folder, names_list(folder, NAME_SEGMENT), 0, PTHREAD_MUTEX_INITIALIZER};
    if (!set->attached && shelf == set->own && loading.names.count &&
        !roster_is_stored(&set->roster, set->samples->store))
        roster_write(&set->roster, set->samples->store);
    load_shelf(&loading);
    names_free(&loading.names);
    close(folder);
}

static void meet_folder(struct sample_set *set, const char *name)
{
    struct shelf **link = &set->shelves;
    for (; *link; link = &(*link)->next)
        if (strcmp((*link)->name, name) == 0)
            return;
    struct roster roster;
    if (roster_read(&roster, set->samples->store, name))
        *link = shelf_new(set, &roster);
    roster_free(&roster);
}

void catalog_scan(struct sample_set *set)
{
    struct samples *samples = set->samples;
    int root = folder_open(samples->store, "");
    if (root < 0)
        return;
    struct names names = names_list(root, NAME_FOLDER);
    close(root);

    pthread_mutex_lock(&samples->catalog);
    for (size_t i = 0; i < names.count; i++)
        if (memcmp(names.entries[i]->d_name, set->own->name, DIGEST_HEX_SIZE) == 0)
            meet_folder(set, names.entries[i]->d_name);
    for (struct shelf *shelf = set->shelves; shelf; shelf = shelf->next)
        scan_shelf(shelf);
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
        char name[SEGMENT_NAME_SIZE], path[PATH_MAX];
        segment_name(segment->id, NAME_SEGMENT, name);
        folder_file_path(samples->store, segment->shelf->name, name, path);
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
    /* One of our own may be published between two tries. */
    static const enum name_kind kinds[] = {NAME_SEGMENT, NAME_TEMPORARY, NAME_SEGMENT};
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        char name[SEGMENT_NAME_SIZE];
        segment_name(segment->id, kinds[i], name);
        int fd = folder_open_file(samples->store, segment->shelf->name, name);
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
