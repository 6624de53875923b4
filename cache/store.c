#include "cache/store.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "cache/owner.h"
#include "cache/store_state.h"
#include "cache/system/file.h"
#include "cache/system/path.h"

#define HEARTBEAT_NS (60 * NS_PER_SECOND)
#define LOCK_POLL_US 10000
#define LOCK_POLLS 100

bool store_default_folder(char path[PATH_MAX])
{
    const char *base = getenv("XDG_CACHE_HOME");
    if (base && base[0] == '/')
        return snprintf(path, PATH_MAX, "%s/feedfs", base) < PATH_MAX;
    const char *home = getenv("HOME");
    struct passwd entry, *found = NULL;
    char strings[4096];
    if (!home || home[0] != '/') {
        if (getpwuid_r(geteuid(), &entry, strings, sizeof strings, &found) != 0 || !found)
            return false;
        home = found->pw_dir;
    }
    return snprintf(path, PATH_MAX, "%s/.cache/feedfs", home) < PATH_MAX;
}

static feedfs_status refuse_overlap(const char *folder, const char *source, feedfs_error *err)
{
    char resolved[PATH_MAX];
    if (!source || !realpath(source, resolved) ||
        !(path_within(folder, resolved) || path_within(resolved, folder)))
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_USAGE,
                     "the cache folder %s overlaps the source %s, which is never written to; choose another "
                     "with --cache-dir",
                     folder, resolved);
}

/* Tells backup programs to leave the folder out: https://bford.info/cachedir/ */
static void add_cache_tag(const struct store *store)
{
    static const char tag[] = "Signature: 8a477f597d28d172789f06886806bc55\n# feedfs can rebuild all this.\n";
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" STORE_VERSION "/CACHEDIR.TAG", store->folder);
    int fd = store_create(store, path, O_EXCL);
    if (fd < 0)
        return;
    if (write_fully(fd, tag, sizeof tag - 1, 0) != 0)
        unlink(path);
    close(fd);
}

static void prepare(struct store *store)
{
    struct stat status;
    store->shared =
        stat(store->folder, &status) == 0 && (status.st_mode & S_ISGID) && (status.st_mode & S_IWGRP);
    struct store_draft probe;
    int failure = store_draft_begin(store, &probe);
    if (failure) {
        store_note_failure(store, failure);
        error_format(&store->problem, FEEDFS_ERR_IO, failure, "cannot write to the cache folder %s",
                     store->folder);
        return;
    }
    if (fstat(probe.fd, &status) == 0)
        store->clock_ahead = status.st_mtime - time(NULL);
    store_draft_end(store, &probe);
    add_cache_tag(store);
    store_sweep(store);
}

feedfs_status store_open(struct store **out, const char *folder, const char *source, feedfs_error *err)
{
    char usual[PATH_MAX], resolved[PATH_MAX] = "";
    *out = NULL;
    if (folder && !folder[0])
        return error_set(err, FEEDFS_ERR_USAGE, "the name of the cache folder is empty");
    if (!folder && store_default_folder(usual))
        folder = usual;
    if (folder) {
        if (!path_make_real(folder, resolved) || strlen(resolved) >= sizeof(*out)->folder)
            return error_set(err, FEEDFS_ERR_USAGE,
                             "cannot use %s as the cache folder: its full path is too "
                             "long or cannot be found",
                             folder);
        TRY(refuse_overlap(resolved, source, err));
    }

    struct store *store = calloc(1, sizeof *store);
    if (!store)
        return error_nomem(err);
    memcpy(store->folder, resolved, strlen(resolved) + 1);
    pthread_mutex_init(&store->marks_lock, NULL);
    store->marks.fd = -1;
    store->owner = owner_of_this_process();
    heartbeat_init(&store->heartbeat, HEARTBEAT_NS);
    if (folder)
        prepare(store);
    else
        error_format(&store->problem, FEEDFS_ERR_IO, 0, "there is no home folder for the cache");
    *out = store;
    return FEEDFS_OK;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    heartbeat_end(&store->heartbeat);
    if (store->marks.fd >= 0) {
        char path[PATH_MAX];
        store_key_path(store, STORE_USER, store->marks.name, path);
        unlink(path);
        store_draft_end(store, &store->marks);
    }
    pthread_mutex_destroy(&store->marks_lock);
    free(store);
}

const char *store_problem(const struct store *store)
{
    return store->problem.status == FEEDFS_OK ? NULL : store->problem.message;
}

void store_note_failure(struct store *store, int failure)
{
    int none = 0;
    atomic_compare_exchange_strong(&store->failure, &none, failure);
}

int store_failure(const struct store *store)
{
    return store->failure;
}

/* An open file description lock, which unlike a POSIX one also keeps out other threads of this process. */
int store_try_lock(struct store *store, struct digest key)
{
    char path[PATH_MAX];
    if (store_problem(store))
        return -1;
    snprintf(path, sizeof path, "%s/" STORE_VERSION "/locks", store->folder);
    int fd = store_create(store, path, 0);
    if (fd < 0)
        return -1;
    struct flock range = {.l_type = F_WRLCK, .l_start = (off_t)(key.low >> 2), .l_len = 1};
    if (TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLK, &range)) == 0)
        return fd;
    bool busy = errno == EAGAIN || errno == EACCES;
    close(fd);
    return busy ? STORE_LOCK_BUSY : -1;
}

int store_lock(struct store *store, struct digest key)
{
    int lock;
    for (int polls = 0; (lock = store_try_lock(store, key)) == STORE_LOCK_BUSY && polls < LOCK_POLLS; polls++)
        usleep(LOCK_POLL_US);
    return lock;
}

void store_unlock(int lock)
{
    if (lock < 0)
        return;
    /* Closing is not enough once a fork has copied the descriptor. */
    fcntl(lock, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    close(lock);
}
