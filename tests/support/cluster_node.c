/* Preloaded, this makes a process act as if on a node of a cluster.
 *
 *     NODE_NAME=NAME       is the host name, and gives files other device and inode numbers
 *     NODE_LOCKS=local     grants every lock, as if each process were alone on a node with NFS's nolock
 *     NODE_PUBLISH=stop    stops the process before it publishes its first segment of samples
 *     NODE_PUBLISH=fail    fails each such publishing with EIO
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

static bool is_set(const char *variable, const char *value)
{
    const char *given = getenv(variable);
    return given && strcmp(given, value) == 0;
}

EXPORTED int gethostname(char *name, size_t len)
{
    struct utsname real;
    const char *given = getenv("NODE_NAME");
    uname(&real);
    snprintf(name, len, "%s", given ? given : real.nodename);
    return 0;
}

static int renumber(int result, struct stat *status)
{
    for (const char *letter = getenv("NODE_NAME"); result == 0 && letter && *letter; letter++) {
        status->st_dev += (unsigned char)*letter;
        status->st_ino += (unsigned char)*letter;
    }
    return result;
}

EXPORTED int stat(const char *file, struct stat *buf)
{
    return renumber(fstatat(AT_FDCWD, file, buf, 0), buf);
}

EXPORTED int fstat(int fd, struct stat *buf)
{
    return renumber(fstatat(fd, "", buf, AT_EMPTY_PATH), buf);
}

EXPORTED int flock(int fd, int operation)
{
    return is_set("NODE_LOCKS", "local") ? 0 : (int)syscall(SYS_flock, fd, operation);
}

EXPORTED int fcntl(int fd, int cmd, ...)
{
    va_list rest;
    va_start(rest, cmd);
    long argument = va_arg(rest, long);
    va_end(rest);
    return cmd == F_OFD_SETLK && is_set("NODE_LOCKS", "local") ? 0
                                                               : (int)syscall(SYS_fcntl, fd, cmd, argument);
}

EXPORTED int rename(const char *old, const char *new)
{
    static atomic_bool has_stopped;
    const char *ending = strrchr(new, '.');
    if (ending && strcmp(ending, ".seg") == 0) {
        if (is_set("NODE_PUBLISH", "stop") && !atomic_exchange(&has_stopped, true))
            raise(SIGSTOP);
        if (is_set("NODE_PUBLISH", "fail")) {
            errno = EIO;
            return -1;
        }
    }
    return renameat(AT_FDCWD, old, AT_FDCWD, new);
}
