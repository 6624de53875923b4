/* Fetching from a slow mount of a store. For the reasons in store_mounts.h, a fetch has a descriptor to
 * itself, a *stream*, which the next goes on with. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "fs/source/storage/state.h"

#define READ_BYTES ((uint64_t)1 << 20)
#define MOST_IDLE_STREAMS 32 /* the mount has a buffer and a connection for each */

/* -1 if there is none. */
static int take_stream(struct far_file *file)
{
    int fd = atomic_exchange(&file->stream, -1);
    file->storage->idle_streams -= fd >= 0;
    return fd;
}

void mounted_drop_stream(struct far_file *file)
{
    int fd = take_stream(file);
    if (fd >= 0)
        close(fd);
}

static bool leave_stream(struct far_file *file, int fd)
{
    bool is_left = file->storage->idle_streams++ < MOST_IDLE_STREAMS &&
                   atomic_compare_exchange_strong(&file->stream, &(int){-1}, fd);
    file->storage->idle_streams -= !is_left;
    return is_left;
}

static feedfs_status pass_on(const struct fetch *fetch, int fd, struct byte_range range, uint8_t *buffer,
                             struct byte_sink sink, feedfs_error *err)
{
    const struct far_file *file = fetch->file;
    for (uint64_t done = 0, size; done < range.size; done += size) {
        struct stat status;
        if (file->storage->stopping || !progress_add(fetch->progress, 0))
            return error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
        size = min_u64(range.size - done, READ_BYTES);
        ssize_t got = read_fully(fd, buffer, size, range.offset + done);
        if (got < 0 || fstat(fd, &status) != 0)
            return error_sys(err, errno, "cannot read the shard");
        if (got != (ssize_t)size || !digest_equal(file_stamp(&status), file->stamp))
            return error_set(
                err, FEEDFS_ERR_IO,
                "the shard has changed since it was opened; mount again to read it as it is now");
        TRY(sink.take(sink.context, (struct slice){buffer, size}, err));
    }
    return FEEDFS_OK;
}

static feedfs_status fetch_mounted(const struct fetch *fetch, struct byte_range range, struct byte_sink sink,
                                   feedfs_error *err)
{
    struct far_file *file = fetch->file;
    uint64_t end = range.offset + range.size;
    int fd = take_stream(file);
    if (fd < 0 && (fd = open_regular(file->path, &(struct stat){0})) < 0)
        return error_sys(err, errno, "cannot open the shard");
    /* What the kernel reads ahead is lost when the file is opened again, and the stream must then go back. */
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    uint8_t *buffer = malloc(min_u64(range.size, READ_BYTES));
    feedfs_status status = buffer ? pass_on(fetch, fd, range, buffer, sink, err) : error_nomem(err);
    free(buffer);
    if (status != FEEDFS_OK || !fetch->goes_on || end == file->object.size || !leave_stream(file, fd))
        close(fd);
    return status;
}

const struct far_type mounted_type = {.fetch = fetch_mounted,
                                      .piece = 128 << 20,
                                      .scattered_piece = 128 << 20,
                                      .bytes_for_small_fetch = 64 << 20};
