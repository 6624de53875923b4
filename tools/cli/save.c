#include "tools/cli/save.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* Closes `fd` too. Returns an errno. */
static int write_whole(int fd, struct slice bytes)
{
    int number = 0;
    for (size_t at = 0; at < bytes.size && !number;) {
        ssize_t size = write(fd, bytes.data + at, bytes.size - at);
        if (size >= 0)
            at += (size_t)size;
        else if (errno != EINTR)
            number = errno;
    }
    return close(fd) != 0 && !number ? errno : number;
}

/* A link, a device or a pipe must not be replaced. */
static feedfs_status write_through(const char *path, struct slice bytes, feedfs_error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    int number = fd < 0 ? errno : write_whole(fd, bytes);
    return number ? error_sys(err, number, "cannot write %s", path) : FEEDFS_OK;
}

feedfs_status cli_save(const char *path, struct slice bytes, feedfs_error *err)
{
    struct stat facts;
    if (lstat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return write_through(path, bytes, err);
    char partial[PATH_MAX];
    const char *slash = strrchr(path, '/');
    unsigned long long tag;
    if (getrandom(&tag, sizeof tag, GRND_NONBLOCK) < 0)
        tag = (unsigned long long)getpid();
    int size =
        snprintf(partial, sizeof partial, "%.*s.feedfs-%llx", slash ? (int)(slash + 1 - path) : 0, path, tag);
    if ((size_t)size >= sizeof partial)
        return error_sys(err, ENAMETOOLONG, "cannot write %s", path);
    int fd = open(partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return error_sys(err, errno, "cannot write %s", path);
    int number = write_whole(fd, bytes);
    if (!number && rename(partial, path) != 0)
        number = errno;
    if (!number)
        return FEEDFS_OK;
    unlink(partial);
    return error_sys(err, number, "cannot write %s", path);
}
