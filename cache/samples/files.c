#include "cache/samples/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/owner.h"
#include "cache/store_state.h"
#include "cache/system/file.h"

#define HEX_SIZE (DIGEST_HEX_SIZE - 1)
#define LOCK_FILE "lock"
#define SEIZED_PATIENCE_US 1000000

int folder_open(const struct store *store, const char *name)
{
    char path[PATH_MAX];
    store_path(store, STORE_SAMPLES, name, path);
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

void folder_file_path(const struct store *store, const char *name, const char *file, char path[PATH_MAX])
{
    char relative[FOLDER_NAME_SIZE + SEGMENT_NAME_SIZE];
    snprintf(relative, sizeof relative, "%s/%s", name, file);
    store_path(store, STORE_SAMPLES, relative, path);
}

int folder_create_file(const struct store *store, const char *name, const char *file)
{
    char path[PATH_MAX];
    folder_file_path(store, name, file, path);
    return store_create(store, path, 0);
}

int folder_open_file(const struct store *store, const char *name, const char *file)
{
    char path[PATH_MAX];
    folder_file_path(store, name, file, path);
    return open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static const char *const endings[] = {
    [NAME_SEGMENT] = ".seg", [NAME_TEMPORARY] = ".tmp", [NAME_USER] = ".use"};

static bool is_of_kind(const char *name, enum name_kind kind)
{
    if (!digest_is_hex(name))
        return false;
    const char *rest = name + HEX_SIZE;
    if (kind == NAME_FOLDER)
        return rest[0] == '-' && digest_is_hex(rest + 1) && !rest[1 + HEX_SIZE];
    return strcmp(rest, endings[kind]) == 0;
}

static int last_first(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*b)->d_name, (*a)->d_name);
}

struct names names_list(int folder, enum name_kind kind)
{
    struct dirent **entries;
    int found = folder < 0 ? -1 : scandirat(folder, ".", &entries, NULL, last_first);
    if (found < 0)
        return (struct names){.shortage = errno_shortage()};
    size_t kept = 0;
    for (int i = 0; i < found; i++) {
        if (is_of_kind(entries[i]->d_name, kind))
            entries[kept++] = entries[i];
        else
            free(entries[i]);
    }
    return (struct names){entries, kept, 0};
}

struct names folder_list(const struct store *store, const char *name, enum name_kind kind)
{
    int folder = folder_open(store, name);
    struct names names = names_list(folder, kind);
    if (folder >= 0)
        close(folder);
    return names;
}

void names_free(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->entries[i]);
    free((void *)names->entries);
    *names = (struct names){0};
}

void segment_path(const struct store *store, const char *name, struct digest id, enum name_kind kind,
                  char path[PATH_MAX])
{
    char file[SEGMENT_NAME_SIZE];
    digest_hex(id, file);
    memcpy(file + HEX_SIZE, endings[kind], SEGMENT_NAME_SIZE - HEX_SIZE);
    folder_file_path(store, name, file, path);
}

static bool still_exists(int fd)
{
    struct stat file;
    return fd >= 0 && fstat(fd, &file) == 0 && file.st_nlink > 0;
}

void folder_enter(struct store *store, const char *name, struct folder_use *use)
{
    if (still_exists(use->lock) && (still_exists(use->mark) || store_problem(store)))
        return;
    folder_leave(store, name, use);
    use->lock = folder_create_file(store, name, LOCK_FILE);
    if (use->lock < 0)
        use->lock = folder_open_file(store, name, LOCK_FILE);
    if (use->lock < 0)
        return;
    /* A process that has seized the folder needs only a moment, unless it is suspended. */
    file_lock(use->lock, LOCK_SH, SEIZED_PATIENCE_US);
    futimens(use->lock, NULL);

    char path[PATH_MAX];
    use->id = store_new_id(store);
    segment_path(store, name, use->id, NAME_USER, path);
    use->mark = store_create(store, path, O_EXCL);
    if (use->mark >= 0)
        heartbeat_add(&store->heartbeat, use->mark);
}

void folder_leave(struct store *store, const char *name, struct folder_use *use)
{
    if (use->mark >= 0) {
        char path[PATH_MAX];
        segment_path(store, name, use->id, NAME_USER, path);
        heartbeat_remove(&store->heartbeat, use->mark);
        close(use->mark);
        unlink(path);
    }
    if (use->lock >= 0) {
        futimens(use->lock, NULL);
        flock(use->lock, LOCK_UN); /* a forked child may still have the descriptor */
        close(use->lock);
    }
    *use = FOLDER_UNUSED;
}

static uint64_t size_of(int folder, const char *name)
{
    struct stat file;
    bool ours = fstatat(folder, name, &file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(file.st_mode);
    return ours ? (uint64_t)file.st_size : 0;
}

static uint64_t remove_file(int folder, const char *name)
{
    uint64_t size = size_of(folder, name);
    return unlinkat(folder, name, 0) == 0 ? size : 0;
}

struct sweep {
    uint64_t removed_bytes;
    bool any_left;
};

/* Removes the files of a kind whose owners have ended. */
static struct sweep sweep_abandoned(const struct store *store, int folder, enum name_kind kind)
{
    struct names names = names_list(folder, kind);
    struct sweep sweep = {.any_left = names.shortage != 0};
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.entries[i]->d_name;
        int fd = openat(folder, name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0) {
            sweep.any_left |= errno_is_shortage(errno);
            continue;
        }
        bool abandoned = owner_has_abandoned(store, digest_from_hex(name).low, fd);
        close(fd);
        if (abandoned)
            sweep.removed_bytes += remove_file(folder, name);
        sweep.any_left |= !abandoned;
    }
    names_free(&names);
    return sweep;
}

/* Keeps users out until the result is closed. -1 with EWOULDBLOCK if the folder is in use. */
static int seize(const struct store *store, const char *name, int folder)
{
    int lock = folder_create_file(store, name, LOCK_FILE);
    if (lock < 0 || (file_lock(lock, LOCK_EX, 0) && !sweep_abandoned(store, folder, NAME_USER).any_left))
        return lock;
    close(lock);
    errno = EWOULDBLOCK;
    return -1;
}

bool folder_is_in_use(const struct store *store, const char *name)
{
    int folder = folder_open(store, name);
    if (folder < 0)
        return errno_is_shortage(errno);
    int lock = seize(store, name, folder);
    bool in_use = lock < 0 && errno == EWOULDBLOCK;
    if (lock >= 0)
        close(lock);
    close(folder);
    return in_use;
}

static void add_sizes(struct folder_size *size, int folder, enum name_kind kind)
{
    struct names names = names_list(folder, kind);
    for (size_t i = 0; i < names.count; i++)
        size->bytes += size_of(folder, names.entries[i]->d_name);
    if (names.shortage)
        size->shortage = names.shortage;
    names_free(&names);
}

struct folder_size folder_measure(const struct store *store, const char *name, bool sweep)
{
    int folder = folder_open(store, name);
    if (folder < 0)
        return (struct folder_size){.shortage = errno_shortage()};
    if (sweep) {
        sweep_abandoned(store, folder, NAME_TEMPORARY);
        sweep_abandoned(store, folder, NAME_USER);
    }
    struct stat lock;
    struct folder_size size = {
        .bytes = size_of(folder, MANIFEST_FILE),
        .last_use_ns = fstatat(folder, LOCK_FILE, &lock, 0) == 0 ? (int64_t)timespec_to_ns(lock.st_mtim) : 0,
    };
    /* In this order, a segment that is published meanwhile is not missed. */
    add_sizes(&size, folder, NAME_TEMPORARY);
    add_sizes(&size, folder, NAME_SEGMENT);
    close(folder);
    return size;
}

static uint64_t shrink_seized(const struct store *store, const char *name, int folder, uint64_t bytes)
{
    struct sweep sweep = sweep_abandoned(store, folder, NAME_TEMPORARY);
    uint64_t removed = sweep.removed_bytes;
    struct names names = names_list(folder, NAME_SEGMENT);
    size_t done = 0;
    while (done < names.count && removed < bytes)
        removed += remove_file(folder, names.entries[done++]->d_name);
    if (done == names.count && !names.shortage && !sweep.any_left) {
        removed += remove_file(folder, MANIFEST_FILE);
        remove_file(folder, LOCK_FILE);
        char path[PATH_MAX];
        store_path(store, STORE_SAMPLES, name, path);
        rmdir(path);
    }
    names_free(&names);
    return removed;
}

uint64_t folder_shrink(const struct store *store, const char *name, uint64_t bytes)
{
    int folder = folder_open(store, name);
    if (folder < 0)
        return 0;
    int lock = seize(store, name, folder);
    uint64_t removed = lock >= 0 ? shrink_seized(store, name, folder, bytes) : 0;
    if (lock >= 0)
        close(lock);
    close(folder);
    return removed;
}
