/* Preloaded, or loaded by ctypes. ODD_FLOATS=1 sets an odd floating-point mode on loading, as a library built
 * with -ffast-math does. ODD_KERNEL=4.18.0 gives that version, and refuses what it lacks. ODD_SEALS=1 refuses
 * the newest seal whatever the version. ODD_NO_PAGEMAP=1 hides /proc/self/pagemap, as sandboxes do. */
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "tests/support/odd_floats.h"

#define EXPORTED __attribute__((visibility("default")))

__attribute__((constructor)) static void on_load(void)
{
    if (getenv("ODD_FLOATS"))
        set_odd_floats(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
}

static bool is_before(const char *version)
{
    const char *kernel = getenv("ODD_KERNEL");
    return kernel && strverscmp(kernel, version) < 0;
}

static int refuse(int number)
{
    errno = number;
    return -1;
}

EXPORTED int uname(struct utsname *name)
{
    int result = (int)syscall(SYS_uname, name);
    const char *kernel = getenv("ODD_KERNEL");
    if (kernel)
        snprintf(name->release, sizeof name->release, "%s", kernel);
    return result;
}

EXPORTED int fcntl(int fd, int cmd, ...)
{
    va_list rest;
    va_start(rest, cmd);
    long argument = va_arg(rest, long);
    va_end(rest);
    if (cmd == F_ADD_SEALS && (argument & F_SEAL_FUTURE_WRITE) && (is_before("5.1") || getenv("ODD_SEALS")))
        return refuse(EINVAL);
    if (cmd == F_SETLEASE && (int)argument == F_WRLCK && is_before("5.3"))
        return refuse(EAGAIN); /* any other open of the file was a conflict */
    return (int)syscall(SYS_fcntl, fd, cmd, argument);
}

EXPORTED int open(const char *file, int oflag, ...)
{
    va_list rest;
    va_start(rest, oflag);
    mode_t mode = oflag & (O_CREAT | O_TMPFILE) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (getenv("ODD_NO_PAGEMAP") && strcmp(file, "/proc/self/pagemap") == 0)
        return refuse(ENOENT);
    return (int)syscall(SYS_openat, AT_FDCWD, file, oflag, mode);
}

EXPORTED int madvise(void *addr, size_t len, int advice)
{
    const int populate_write = 23, collapse = 25;
    if ((advice == populate_write && is_before("5.14")) || (advice == collapse && is_before("6.1")))
        return refuse(EINVAL);
    return (int)syscall(SYS_madvise, addr, len, advice);
}

EXPORTED int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *buf)
{
    return is_before("4.11") ? refuse(ENOSYS) : (int)syscall(SYS_statx, dirfd, path, flags, mask, buf);
}
