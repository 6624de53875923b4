#include "cache/samples/files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define HEX_SIZE (DIGEST_HEX_SIZE - 1)
#define LOCK_FILE "lock"

/* Where the file system has no locks, what has not been touched for this long counts as abandoned. */
#define ABANDONED_SECONDS 86400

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

int folder_create_file(const struct store *store, const char *name, const char *file, int flags)
{
    char path[PATH_MAX];
    folder_file_path(store, name, file, path);
    return store_create(store, path, flags);
}

int folder_open_file(const struct store *store, const char *name, const char *file)
{
    char path[PATH_MAX];
    folder_file_path(store, name, file, path);
    return open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
}

static bool is_digest_then(const char *name, const char *rest)
{
    return digest_is_hex(name) && strncmp(name + HEX_SIZE, rest, strlen(rest)) == 0;
}

static int is_folder(const struct dirent *entry)
{
    const char *name = entry->d_name;
    return is_digest_then(name, "-") && is_digest_then(name + HEX_SIZE + 1, "") &&
           !name[FOLDER_NAME_SIZE - 1];
}

static int is_segment(const struct dirent *entry)
{
    return is_digest_then(entry->d_name, ".seg") && !entry->d_name[SEGMENT_NAME_SIZE - 1];
}

static int is_temporary(const struct dirent *entry)
{
    return is_digest_then(entry->d_name, ".tmp") && !entry->d_name[SEGMENT_NAME_SIZE - 1];
}

static int last_first(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*b)->d_name, (*a)->d_name);
}

struct names names_list(int folder, enum name_kind kind)
{
    static int (*const filters[])(const struct dirent *) = {is_folder, is_segment, is_temporary};
    struct dirent **entries;
    int count = folder < 0 ? -1 : scandirat(folder, ".", &entries, filters[kind], last_first);
    return count < 0 ? (struct names){0} : (struct names){entries, (size_t)count};
}

void names_free(struct names *names)
{
    for (size_t i = 0; i < names->count; i++)
        free(names->entries[i]);
    free((void *)names->entries);
    *names = (struct names){0};
}

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

struct digest segment_new_id(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    struct digest id = {.high = (uint64_t)nanoseconds(now)};
    if (getrandom(&id.low, sizeof id.low, GRND_NONBLOCK) != sizeof id.low)
        id.low = (uint64_t)getpid();
    return id;
}

void segment_name(struct digest id, enum name_kind kind, char name[SEGMENT_NAME_SIZE])
{
    digest_hex(id, name);
    memcpy(name + HEX_SIZE, kind == NAME_SEGMENT ? ".seg" : ".tmp", 5);
}

int folder_enter(const struct store *store, const char *name)
{
    int lock = folder_create_file(store, name, LOCK_FILE, 0);
    if (lock < 0)
        lock = folder_open_file(store, name, LOCK_FILE);
    if (lock < 0)
        return -1;
    /* Whoever has seized the folder is done in a moment, and is not waited for if stopped. */
    for (int tries = 0; flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK && tries < 200; tries++)
        usleep(5000);
    futimens(lock, NULL);
    return lock;
}

void folder_leave(int lock)
{
    if (lock < 0)
        return;
    futimens(lock, NULL);
    flock(lock, LOCK_UN); /* a forked child may still have the descriptor */
    close(lock);
}

static bool lock_if_abandoned(int fd)
{
    struct stat file;
    return flock(fd, LOCK_EX | LOCK_NB) == 0 ||
           (errno != EWOULDBLOCK && fstat(fd, &file) == 0 && file.st_mtime < time(NULL) - ABANDONED_SECONDS);
}

int folder_seize(const struct store *store, const char *name)
{
    int lock = folder_create_file(store, name, LOCK_FILE, 0);
    if (lock >= 0 && !lock_if_abandoned(lock)) {
        close(lock);
        return -1;
    }
    return lock;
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

static uint64_t sweep_temporaries(int folder)
{
    uint64_t removed = 0;
    struct names names = names_list(folder, NAME_TEMPORARY);
    for (size_t i = 0; i < names.count; i++) {
        int fd = openat(folder, names.entries[i]->d_name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            continue;
        bool abandoned = lock_if_abandoned(fd);
        close(fd);
        if (abandoned)
            removed += remove_file(folder, names.entries[i]->d_name);
    }
    names_free(&names);
    return removed;
}

static uint64_t size_of_all(int folder, enum name_kind kind)
{
    uint64_t bytes = 0;
    struct names names = names_list(folder, kind);
    for (size_t i = 0; i < names.count; i++)
        bytes += size_of(folder, names.entries[i]->d_name);
    names_free(&names);
    return bytes;
}

struct folder_size folder_measure(int folder, bool sweep)
{
    if (sweep)
        sweep_temporaries(folder);
    struct stat lock;
    /* In this order, a segment that is published meanwhile is not missed. */
    uint64_t bytes = size_of_all(folder, NAME_TEMPORARY);
    bytes += size_of_all(folder, NAME_SEGMENT) + size_of(folder, ROSTER_FILE);
    return (struct folder_size){
        .bytes = bytes,
        .last_use_ns = fstatat(folder, LOCK_FILE, &lock, 0) == 0 ? nanoseconds(lock.st_mtim) : 0,
    };
}

uint64_t folder_shrink(int root, const char *name, int folder, uint64_t bytes)
{
    uint64_t removed = sweep_temporaries(folder);
    struct names names = names_list(folder, NAME_SEGMENT);
    size_t done = 0;
    while (done < names.count && removed < bytes)
        removed += remove_file(folder, names.entries[done++]->d_name);
    if (done == names.count) {
        removed += remove_file(folder, ROSTER_FILE);
        remove_file(folder, LOCK_FILE);
        unlinkat(root, name, AT_REMOVEDIR);
    }
    names_free(&names);
    return removed;
}
