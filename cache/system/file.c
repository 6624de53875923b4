#include "cache/system/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#define USUAL_DESCRIPTOR_LIMIT 1024

ssize_t read_fully(int fd, void *bytes, size_t size, uint64_t offset)
{
    size_t done = 0;
    while (done < size) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            break;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return -1;
    }
    return (ssize_t)done;
}

uint64_t file_size_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

uint64_t descriptor_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : USUAL_DESCRIPTOR_LIMIT;
}

int resize_file(int fd, uint64_t size)
{
    if (size > file_size_limit())
        return EFBIG;
    return TEMP_FAILURE_RETRY(ftruncate(fd, (off_t)size)) == 0 ? 0 : errno;
}

int write_fully(int fd, const void *bytes, size_t size, uint64_t offset)
{
    if (size && offset + size > file_size_limit())
        return EFBIG;
    size_t done = 0;
    while (done < size) {
        ssize_t put = pwrite(fd, (const char *)bytes + done, size - done, (off_t)(offset + done));
        if (put == 0)
            return ENOSPC;
        if (put > 0)
            done += (size_t)put;
        else if (errno != EINTR)
            return errno;
    }
    return 0;
}

bool file_lock(int fd, int operation, unsigned patience_us)
{
    for (unsigned waited = 0; flock(fd, operation | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK && errno != EINTR)
            return true;
        if (waited >= patience_us) {
            errno = EWOULDBLOCK;
            return false;
        }
        unsigned pause = 50 + waited / 8;
        usleep(pause);
        waited += pause;
    }
    return true;
}

int open_regular(const char *path, struct stat *status)
{
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
    if (fd < 0)
        return -1;
    int failure = fstat(fd, status) != 0 ? errno : 0;
    if (!failure && S_ISREG(status->st_mode))
        return fd;
    close(fd);
    errno = failure ? failure : EINVAL;
    return -1;
}
