#include "fs/source/storage/storage.h"

#include <fcntl.h>
#include <stdlib.h>

#include "cache/system/path.h"
#include "codec/base/text_file.h"
#include "fs/source/storage/state.h"

#define FETCHING_NS (10 * NS_PER_SECOND)

feedfs_status storage_open(struct storage **out, const struct storage_options *options, struct store *store,
                           feedfs_error *err)
{
    struct storage *storage = *out = malloc(sizeof *storage);
    if (!storage)
        return error_nomem(err);
    *storage = (struct storage){.store = store,
                                .local_copy = options->local_copy,
                                .has_local_copy = options->has_local_copy,
                                .lock = PTHREAD_MUTEX_INITIALIZER};
    feedfs_status status = remote_open(&storage->remote, &options->remote, err);
    if (status != FEEDFS_OK) {
        free(storage);
        *out = NULL;
    }
    return status;
}

void storage_stop(struct storage *storage)
{
    if (!storage)
        return;
    storage->stopping = true;
    remote_stop(storage->remote);
}

void storage_close(struct storage *storage)
{
    if (!storage)
        return;
    for (struct far_file *file = storage->files, *next; file; file = next) {
        next = file->next;
        far_free(file);
    }
    remote_close(storage->remote);
    free(storage);
}

struct remote *storage_remote(const struct storage *storage)
{
    return storage->remote;
}

void storage_note_start(struct storage *storage)
{
    if (!storage->has_started)
        storage->has_started = true;
}

bool storage_is_fetching(const struct storage *storage)
{
    uint64_t last = atomic_load_explicit(&storage->fetched_ns, memory_order_relaxed);
    return last && clock_ns() < last + FETCHING_NS;
}

bool storage_has_room(const struct storage *storage)
{
    return storage->knows_room && copy_room_seems_free(&storage->room);
}

static feedfs_status too_large(const char *path, uint64_t limit, feedfs_error *err)
{
    error_format(err, FEEDFS_ERR_IO, 0, "cannot read %.*s: it has more than %llu bytes", BARE(path),
                 (unsigned long long)limit);
    if (err)
        err->sys_errno = EFBIG;
    return FEEDFS_ERR_IO;
}

feedfs_status storage_read_object(struct storage *storage, struct remote_object object, uint64_t limit,
                                  struct text *out, struct progress *progress, feedfs_error *err)
{
    char version[REMOTE_VERSION_BYTES];
    if (!object.version) {
        TRY(remote_look(storage->remote, object.address, &object.size, version, progress, err));
        object.version = version;
    }
    if (object.size > limit)
        return too_large(object.address, limit, err);
    struct byte_sink sink = byte_sink_to_text(out);
    feedfs_status status =
        object.size ? remote_get(storage->remote, &object, 0, object.size, sink, progress, err) : FEEDFS_OK;
    if (status != FEEDFS_OK)
        error_prefix(err, "cannot read %.*s", BARE(object.address));
    return status;
}

feedfs_status storage_read_whole(struct storage *storage, const char *path, uint64_t limit, struct text *out,
                                 feedfs_error *err)
{
    if (path_is_address(path))
        return storage_read_object(storage, (struct remote_object){.address = path}, limit, out, NULL, err);
    int failure = text_file_read_fd(out, open_regular(path, &(struct stat){0}), limit);
    if (failure == EFBIG)
        return too_large(path, limit, err);
    if (failure == ENOMEM)
        return error_nomem(err);
    return failure ? error_sys(err, failure, "cannot read %s", path) : FEEDFS_OK;
}

struct storage_usage storage_usage(const struct storage *storage)
{
    struct storage_usage usage = {.remote = remote_usage(storage->remote),
                                  .fetched_bytes = storage->fetched_bytes};
    if (storage->knows_room) {
        usage.copy_bytes = storage->room.used;
        usage.copy_limit = storage->room.limit;
        usage.copy_is_full = storage->room.was_full;
    }
    return usage;
}
