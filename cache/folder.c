#include "cache/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/random.h>
#include <unistd.h>

#include "cache/owner.h"
#include "cache/store_state.h"
#include "cache/system/file.h"
#include "codec/base/string_map.h"

static const char *const kind_folders[] = {
    [STORE_INDEX] = "index",     [STORE_INFLATED] = "inflated", [STORE_TABLE] = "tables",
    [STORE_SAMPLES] = "samples", [STORE_DRAFT] = "tmp",         [STORE_USER] = "users",
    [STORE_SEEN] = "seen",       [STORE_JPEG] = "jpeg",         [STORE_COPY] = "copies",
};

const char *store_folder(const struct store *store)
{
    return store->folder;
}

void store_path(const struct store *store, enum store_kind kind, const char *name, char path[PATH_MAX])
{
    if (!store->folder[0] || snprintf(path, PATH_MAX, "%s/" STORE_VERSION "/%s/%s", store->folder,
                                      kind_folders[kind], name) >= PATH_MAX)
        path[0] = '\0';
}

void store_key_path(const struct store *store, enum store_kind kind, struct digest key, char path[PATH_MAX])
{
    char hex[DIGEST_HEX_SIZE];
    digest_hex(key, hex);
    store_path(store, kind, hex, path);
}

static bool make_parents(const struct store *store, const char *path)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    int failure = 0;
    for (char *slash = strchr(parent, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (parent[0] && mkdir(parent, 0700) == 0) {
            failure = 0;
            if (store->shared)
                chmod(parent, 02770);
        } else if (parent[0] && (errno != ENOENT || !failure)) {
            failure = errno == EEXIST ? 0 : errno;
        }
        *slash = '/';
    }
    errno = failure;
    return !failure;
}

int store_create(const struct store *store, const char *path, int flags)
{
    flags |= O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int fd = open(path, flags, 0600);
    if (fd < 0 && errno == ENOENT && path[0] && make_parents(store, path))
        fd = open(path, flags, 0600);
    if (fd >= 0 && store->shared)
        fchmod(fd, 0660);
    return fd;
}

struct digest store_new_id(const struct store *store)
{
    static _Atomic uint64_t latest; /* so that no two of a process are the same */
    uint64_t now = clock_read_ns(CLOCK_REALTIME), seen = latest, time;
    do
        time = max_u64(now, seen + 1);
    while (!atomic_compare_exchange_weak(&latest, &seen, time));
    return (struct digest){.high = time, .low = store->owner};
}

int store_draft_begin(struct store *store, struct store_draft *draft)
{
    for (int tries = 0; tries < 8; tries++) {
        char path[PATH_MAX];
        draft->name = store_new_id(store);
        /* Containers without /proc can have equal owners. Where this call fails, the time has to do. */
        (void)!getrandom(&draft->name.high, sizeof draft->name.high, GRND_NONBLOCK);
        store_key_path(store, STORE_DRAFT, draft->name, path);
        draft->fd = store_create(store, path, O_EXCL);
        if (draft->fd < 0)
            return errno;
        /* Another process may have swept the file away before it was locked. */
        struct stat status;
        if (file_lock(draft->fd, LOCK_SH, 0) && stat(path, &status) == 0)
            return 0;
        store_draft_end(store, draft);
    }
    return EAGAIN;
}

int store_draft_publish(struct store *store, struct store_draft *draft, const char *path)
{
    char from[PATH_MAX];
    store_key_path(store, STORE_DRAFT, draft->name, from);
    if (rename(from, path) == 0 || (errno == ENOENT && make_parents(store, path) && rename(from, path) == 0))
        return 0;
    return errno;
}

void store_draft_end(struct store *store, struct store_draft *draft)
{
    char path[PATH_MAX];
    if (draft->fd < 0)
        return;
    store_key_path(store, STORE_DRAFT, draft->name, path);
    unlink(path);
    close(draft->fd);
    draft->fd = -1;
}

static void begin_marks(struct store *store)
{
    char path[PATH_MAX];
    if (store_problem(store) || store_draft_begin(store, &store->marks) != 0)
        return;
    store_key_path(store, STORE_USER, store->marks.name, path);
    if (store_draft_publish(store, &store->marks, path) == 0)
        heartbeat_add(&store->heartbeat, store->marks.fd);
    else
        store_draft_end(store, &store->marks);
}

void store_mark_used(struct store *store, struct digest key)
{
    pthread_mutex_lock(&store->marks_lock);
    if (store->marks.fd < 0)
        begin_marks(store);
    /* A file that is pruned for lack of its mark is rebuilt. */
    if (store->marks.fd >= 0 && write_fully(store->marks.fd, &key, sizeof key, store->marks_size) == 0)
        store->marks_size += sizeof key;
    pthread_mutex_unlock(&store->marks_lock);
}

typedef void visitor(void *context, const struct store_entry *entry);

/* `marks` holds the keys in use, or is NULL. Returns an errno. */
static int walk(struct store *store, enum store_kind kind, const struct string_map *marks, visitor *visit,
                void *context)
{
    char path[PATH_MAX];
    store_path(store, kind, "", path);
    DIR *folder = opendir(path);
    if (!folder)
        return errno == ENOENT ? 0 : errno;
    for (const struct dirent *found; (found = readdir(folder));) {
        const char *name = found->d_name;
        struct stat status;
        store_path(store, kind, name, path);
        if (!digest_is_hex(name) || name[DIGEST_HEX_SIZE - 1] || lstat(path, &status) != 0)
            continue;
        uint64_t bytes = S_ISREG(status.st_mode) ? store_file_bytes(kind, &status) : 0;
        struct store_entry entry = {kind, digest_from_hex(name), path, bytes, status.st_mtime, false};
        entry.in_use = marks && string_map_find(marks, digest_slice(&entry.key));
        if (S_ISREG(status.st_mode) || (S_ISDIR(status.st_mode) && kind == STORE_SAMPLES))
            visit(context, &entry);
    }
    closedir(folder);
    return 0;
}

static void remove_if_abandoned(void *context, const struct store_entry *entry)
{
    const struct store *store = context;
    int fd = open(entry->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return;
    if (owner_has_abandoned(store, entry->key.low, fd))
        unlink(entry->path);
    close(fd);
}

void store_sweep(struct store *store)
{
    walk(store, STORE_DRAFT, NULL, remove_if_abandoned, store);
    walk(store, STORE_USER, NULL, remove_if_abandoned, store);
}

struct store_listing {
    struct string_map marks; /* the keys in use */
    int failure;             /* a shortage that hid some of them */
};

static void collect_marks(void *context, const struct store_entry *user)
{
    struct store_listing *listing = context;
    struct digest keys[256];
    struct stat status;
    int fd = open_regular(user->path, &status);
    if (fd < 0 && errno_is_shortage(errno))
        listing->failure = errno;
    if (fd < 0)
        return;
    ssize_t got;
    for (uint64_t at = 0; (got = read_fully(fd, keys, sizeof keys, at)) > 0; at += sizeof keys)
        for (size_t i = 0; i < (size_t)got / sizeof *keys; i++)
            if (!string_map_add(&listing->marks, digest_slice(&keys[i]), 0))
                listing->failure = ENOMEM;
    close(fd);
}

feedfs_status store_list(struct store *store, enum store_kind kind, visitor *visit, void *context,
                         feedfs_error *err)
{
    struct store_listing listing = {0};
    store_sweep(store);
    int failure = walk(store, STORE_USER, NULL, collect_marks, &listing);
    if (!failure)
        failure = listing.failure;
    if (!failure)
        failure = walk(store, kind, &listing.marks, visit, context);
    string_map_free(&listing.marks);
    return failure ? error_sys(err, failure, "cannot list the cache folder %s", store->folder) : FEEDFS_OK;
}
