/* Shows a folder through FUSE and makes each read wait, as network storage does.
 *
 *     slow_source FOLDER MOUNTPOINT DELAY_MS cached|direct
 *
 * With `direct` there is no page cache, so every pread is slow. The attribute user.reads of any file gives
 * the number of reads, their bytes, and the most that were in flight at once. Setting it starts the count
 * again. */
#define FUSE_USE_VERSION 31
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNTS_NAME "user.reads"

static int folder;
static useconds_t delay_us;
static bool direct;
static _Atomic unsigned long reads, bytes_read, in_flight, most_in_flight;

static const char *relative(const char *path)
{
    return path[1] ? path + 1 : ".";
}

static void *slow_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    connection->max_background = connection->congestion_threshold = 128;
    config->direct_io = direct;
    config->kernel_cache = !direct;
    config->attr_timeout = config->entry_timeout = 3600;
    return NULL;
}

static int slow_getattr(const char *path, struct stat *status, struct fuse_file_info *file)
{
    (void)file;
    return fstatat(folder, relative(path), status, 0) == 0 ? 0 : -errno;
}

static int slow_readdir(const char *path, void *listing, fuse_fill_dir_t fill, off_t offset,
                        struct fuse_file_info *file, enum fuse_readdir_flags flags)
{
    (void)offset, (void)file, (void)flags;
    struct dirent **entries;
    int count = scandirat(folder, relative(path), &entries, NULL, NULL);
    if (count < 0)
        return -errno;
    for (int i = 0; i < count; i++) {
        fill(listing, entries[i]->d_name, NULL, 0, 0);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static int slow_open(const char *path, struct fuse_file_info *file)
{
    int fd = openat(folder, relative(path), O_RDONLY | O_CLOEXEC);
    file->fh = (uint64_t)fd;
    return fd < 0 ? -errno : 0;
}

static int slow_read(const char *path, char *bytes, size_t size, off_t offset, struct fuse_file_info *file)
{
    (void)path;
    unsigned long now = ++in_flight, most = most_in_flight;
    while (now > most && !atomic_compare_exchange_weak(&most_in_flight, &most, now))
        continue;
    usleep(delay_us);
    in_flight--;
    ssize_t got = pread((int)file->fh, bytes, size, offset);
    if (got < 0)
        return -errno;
    reads++;
    bytes_read += (unsigned long)got;
    return (int)got;
}

static int slow_release(const char *path, struct fuse_file_info *file)
{
    (void)path;
    close((int)file->fh);
    return 0;
}

static int slow_getxattr(const char *path, const char *name, char *value, size_t room)
{
    (void)path;
    char counts[80];
    if (strcmp(name, COUNTS_NAME) != 0)
        return -ENODATA;
    int size = snprintf(counts, sizeof counts, "%lu %lu %lu", (unsigned long)reads, (unsigned long)bytes_read,
                        (unsigned long)most_in_flight);
    if (room >= (size_t)size)
        memcpy(value, counts, (size_t)size);
    return room == 0 || room >= (size_t)size ? size : -ERANGE;
}

static int slow_setxattr(const char *path, const char *name, const char *value, size_t size, int flags)
{
    (void)path, (void)value, (void)size, (void)flags;
    if (strcmp(name, COUNTS_NAME) != 0)
        return -ENOTSUP;
    reads = bytes_read = most_in_flight = 0;
    return 0;
}

int main(int argc, char **argv)
{
    static const struct fuse_operations operations = {
        .init = slow_init,
        .getattr = slow_getattr,
        .readdir = slow_readdir,
        .open = slow_open,
        .read = slow_read,
        .release = slow_release,
        .getxattr = slow_getxattr,
        .setxattr = slow_setxattr,
    };
    if (argc != 5 || (folder = open(argv[1], O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0) {
        fputs("usage: slow_source FOLDER MOUNTPOINT DELAY_MS cached|direct\n", stderr);
        return 2;
    }
    delay_us = (useconds_t)(strtod(argv[3], NULL) * 1000);
    direct = strcmp(argv[4], "direct") == 0;
    char *threads =
        FUSE_MINOR_VERSION >= 12 ? "-omax_threads=128,max_idle_threads=128" : "-omax_idle_threads=128";
    char *arguments[] = {argv[0], argv[2], "-f", threads, NULL};
    return fuse_main(4, arguments, &operations, NULL);
}
