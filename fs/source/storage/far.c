#include "fs/source/storage/far.h"

#include <stdlib.h>
#include <unistd.h>

#include "fs/source/storage/state.h"

#define POLL_US 2000
#define FEWEST_SMALL_FETCHES 64 /* so many may be in flight before any has ended */
#define MOST_SMALL_FETCHES 16384

static feedfs_status fetch_object(const struct fetch *fetch, struct byte_range range, struct byte_sink sink,
                                  feedfs_error *err)
{
    const struct far_file *file = fetch->file;
    return remote_get(file->storage->remote, &file->object, range.offset, range.size, sink, fetch->progress,
                      err);
}

const struct far_type object_type = {.fetch = fetch_object,
                                     .piece = 4 << 20,
                                     .scattered_piece = 1 << 20,
                                     .bytes_for_small_fetch = 1 << 20,
                                     .has_parallel_pieces = true};

struct digest file_stamp(const struct stat *status)
{
    int64_t fields[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                        status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    struct digest stamp = {0};
    digest_add(&stamp, fields, sizeof fields);
    return stamp;
}

static char *put_string(char **place, const char *string)
{
    char *start = *place;
    *place = stpcpy(start, string) + 1;
    return start;
}

static feedfs_status add_file(struct far_file **out, struct far_file given, feedfs_error *err)
{
    struct storage *storage = given.storage;
    size_t size = strlen(given.path) + 1;
    if (given.object.version)
        size += strlen(given.object.address) + strlen(given.object.version) + 2;
    struct far_file *file = malloc(sizeof *file + size);
    if (!file)
        return error_nomem(err);
    char *strings = (char *)(file + 1);
    *file = given;
    file->path = put_string(&strings, given.path);
    if (given.object.version) {
        file->object.address = put_string(&strings, given.object.address);
        file->object.version = put_string(&strings, given.object.version);
    }
    file->stream = -1;
    storage->far_bytes += file->object.size;

    pthread_mutex_lock(&storage->lock);
    if (storage->store && !storage->knows_room) {
        copy_room_init(&storage->room, storage->store,
                       storage->has_local_copy ? storage->local_copy
                                               : copy_room_default_limit(storage->store));
        storage->knows_room = true;
    }
    file->next = storage->files;
    storage->files = file;
    pthread_mutex_unlock(&storage->lock);

    bool is_copied = storage->knows_room && storage->room.limit > 0;
    if (is_copied && !(file->copy = copy_new(&storage->room, file->path, file->stamp, file->object.size)))
        return error_nomem(err);
    *out = file;
    return FEEDFS_OK;
}

feedfs_status far_of_object(struct far_file **out, struct storage *storage, const char *path,
                            const struct remote_object *object, feedfs_error *err)
{
    /* A query may choose the file, and only a strong ETag would show that. */
    const char *name = object->version[0] == '"' ? path : object->address;
    struct far_file file = {.storage = storage,
                            .type = &object_type,
                            .path = path,
                            .object = *object,
                            .stamp = remote_identity(storage->remote, name)};
    digest_add_string(&file.stamp, object->version);
    digest_add_number(&file.stamp, object->size);
    *out = NULL;
    return add_file(out, file, err);
}

feedfs_status far_of_file(struct far_file **out, struct storage *storage, const char *path,
                          const struct stat *status, feedfs_error *err)
{
    struct far_file file = {.storage = storage,
                            .type = &mounted_type,
                            .path = path,
                            .object.size = (uint64_t)status->st_size,
                            .stamp = file_stamp(status)};
    *out = NULL;
    return storage->local_copy > 0 ? add_file(out, file, err) : FEEDFS_OK;
}

void far_free(struct far_file *file)
{
    mounted_drop_stream(file);
    copy_free(file->copy);
    free(file);
}

static feedfs_status run_fetch(void *context, struct byte_range range, struct byte_sink sink,
                               feedfs_error *err)
{
    const struct fetch *fetch = context;
    struct storage *storage = fetch->file->storage;
    storage->fetched_ns = clock_ns();
    TRY(fetch->file->type->fetch(fetch, range, sink, err));
    storage->fetches++;
    storage->fetched_bytes += range.size;
    storage->fetched_ns = clock_ns();
    return FEEDFS_OK;
}

static feedfs_status put_bytes(void *context, struct slice bytes, feedfs_error *err)
{
    (void)err;
    uint8_t **place = context;
    *place = mempcpy(*place, bytes.data, bytes.size);
    return FEEDFS_OK;
}

feedfs_status far_read(struct far_file *file, struct byte_range range, uint8_t *bytes, unsigned flags,
                       struct progress *progress, feedfs_error *err)
{
    struct fetch fetch = {file, progress, flags & FAR_GOES_ON};
    size_t done = 0;
    if (file->copy) {
        struct copy_fetcher fetcher = {flags & FAR_UNKEPT ? NULL : run_fetch, &fetch, progress};
        TRY(copy_fill(file->copy, range, range, true, &fetcher, err));
        done = copy_read(file->copy, range, bytes);
    }
    if (done == range.size)
        return FEEDFS_OK;
    bytes += done;
    return run_fetch(&fetch, (struct byte_range){range.offset + done, range.size - done},
                     (struct byte_sink){put_bytes, (void *)&bytes}, err);
}

/* A shuffled batch lies all over a large source, and would wait for much of it if the pieces were large. So
 * until a batch is ready, fetches take no more than their records. */
static uint64_t piece_around(const struct far_file *file)
{
    const struct storage *storage = file->storage;
    enum far_outlook outlook = file->outlook;
    if (outlook == OUTLOOK_ONWARDS)
        return file->type->piece;
    uint64_t small = min_u64(storage->far_bytes / file->type->bytes_for_small_fetch, MOST_SMALL_FETCHES);
    bool is_early = !storage->has_started && small >= FEWEST_SMALL_FETCHES && storage->fetches < small;
    return outlook == OUTLOOK_UNKNOWN || is_early ? 1 : file->type->scattered_piece;
}

static feedfs_status keep(struct fetch fetch, struct byte_range range, bool waits, feedfs_error *err)
{
    struct copy *copy = fetch.file->copy;
    if (!copy || copy_holds(copy, range))
        return FEEDFS_OK;
    uint64_t piece = piece_around(fetch.file), start = range.offset / piece * piece;
    struct byte_range around = {start, divide_up(range.offset + range.size, piece) * piece - start};
    return copy_fill(copy, range, around, waits, &(struct copy_fetcher){run_fetch, &fetch, fetch.progress},
                     err);
}

feedfs_status far_keep(struct far_file *file, struct byte_range range, struct progress *progress,
                       feedfs_error *err)
{
    /* On a mount, getting in before an announced fetch would add a jump and cut that fetch in two. */
    while (file->announced && !far_has_parallel_pieces(file) && !copy_holds(file->copy, range) &&
           !file->storage->stopping && progress_add(progress, 0))
        usleep(POLL_US);
    return keep((struct fetch){file, progress, true}, range, true, err);
}

bool far_keep_ahead(struct far_file *file, struct byte_range range)
{
    return keep((struct fetch){file, NULL, file->outlook == OUTLOOK_ONWARDS}, range, false, NULL) ==
           FEEDFS_OK;
}

uint64_t far_piece(const struct far_file *file)
{
    return file->type->piece;
}

bool far_has_parallel_pieces(const struct far_file *file)
{
    return file->type->has_parallel_pieces;
}
