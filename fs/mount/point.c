#include "fs/mount/point.h"

#include <fcntl.h>
#include <mntent.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#define FUSE_DEVICE "/dev/fuse"
#define NOTICE_WAIT_NS UINT64_C(5000000000) /* for a daemon to see that it was unmounted */

int point_descriptor(const char *point)
{
    static const char prefix[] = "/dev/fd/";
    if (strncmp(point, prefix, sizeof prefix - 1) != 0)
        return -1;
    const char *digits = point + sizeof prefix - 1;
    size_t count = strspn(digits, "0123456789");
    return count > 0 && count < 10 && !digits[count] ? (int)strtol(digits, NULL, 10) : -1;
}

/* Works on a dead mount too, since O_PATH sends no request to the file system. Returns an errno. */
static int resolve_existing(const char *path, char resolved[PATH_MAX])
{
    int fd = open(path, O_PATH | O_CLOEXEC);
    if (fd < 0)
        return errno;
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, resolved, PATH_MAX - 1);
    close(fd);
    if (size < 0)
        return realpath(path, resolved) ? 0 : errno;
    resolved[size] = '\0';
    return 0;
}

feedfs_status path_resolve(const char *path, char resolved[PATH_MAX], feedfs_error *err)
{
    char head[PATH_MAX];
    size_t size = strlen(path);
    int number = size == 0 ? ENOENT : ENAMETOOLONG;
    /* Drops parts from the end until what is left exists. */
    while (path[0] && size < PATH_MAX) {
        snprintf(head, sizeof head, "%.*s", (int)size, path);
        number = resolve_existing(size ? head : ".", resolved);
        if (number != ENOENT || size == 0)
            break;
        for (size--; size > 0 && path[size - 1] != '/';)
            size--;
    }
    if (number)
        return point_explain(path, number, err);
    size_t used = strlen(resolved);
    if (path[size] && (size_t)snprintf(resolved + used, PATH_MAX - used, "%s%s", used > 1 ? "/" : "",
                                       path + size) >= PATH_MAX - used)
        return error_sys(err, ENAMETOOLONG, "%s", path);
    return FEEDFS_OK;
}

enum occupant { OCCUPANT_NONE, OCCUPANT_FEEDFS, OCCUPANT_OTHER_FUSE, OCCUPANT_OTHER };

static enum occupant occupant_by_type(const char *type)
{
    if (strcmp(type, "fuse." MOUNT_SUBTYPE) == 0)
        return OCCUPANT_FEEDFS;
    return strncmp(type, "fuse", 4) == 0 ? OCCUPANT_OTHER_FUSE : OCCUPANT_OTHER;
}

/* What is mounted uppermost on a resolved path. */
static enum occupant occupant_of(const char *point)
{
    enum occupant occupant = OCCUPANT_NONE;
    char line[4 * PATH_MAX];
    struct mntent entry;
    FILE *table = setmntent("/proc/self/mounts", "re");
    while (table && getmntent_r(table, &entry, line, sizeof line))
        if (strcmp(entry.mnt_dir, point) == 0)
            occupant = occupant_by_type(entry.mnt_type);
    if (table)
        endmntent(table);
    /* One that was mounted for us, as /dev/fd/N, need not carry our name. */
    if (occupant == OCCUPANT_OTHER_FUSE && getxattr(point, DAEMON_XATTR, NULL, 0) > 0)
        return OCCUPANT_FEEDFS;
    return occupant;
}

/* Unlike stat, statfs is never answered from a cache. */
static bool is_dead(const char *point)
{
    struct statfs facts;
    return statfs(point, &facts) != 0 && (errno == ENOTCONN || errno == ECONNABORTED);
}

feedfs_status point_explain(const char *path, int number, feedfs_error *err)
{
    if (number == ENOTCONN)
        return error_set(
            err, FEEDFS_ERR_IO,
            "%s: the mount is dead, since its daemon has ended; clear it with `feedfs unmount` and "
            "mount again",
            path);
    return error_sys(err, number, "%s", path);
}

static feedfs_status check_device(feedfs_error *err)
{
    int fd = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC), number = errno;
    if (fd >= 0) {
        close(fd);
        return FEEDFS_OK;
    }
    if (number == EACCES || number == EPERM)
        return error_set(err, FEEDFS_ERR_IO,
                         "this user may not open " FUSE_DEVICE
                         ": it should have mode 666, and a container needs "
                         "`--device /dev/fuse`. " WITHOUT_FUSE_ADVICE);
    if (number == ENOENT || number == ENODEV || number == ENXIO)
        return error_set(err, FEEDFS_ERR_IO,
                         FUSE_DEVICE " is missing: run `sudo modprobe fuse`, or start the container with "
                                     "`--device /dev/fuse --cap-add SYS_ADMIN`. " WITHOUT_FUSE_ADVICE);
    return error_sys(err, number, FUSE_DEVICE);
}

feedfs_status point_check(const char *point, feedfs_error *err)
{
    struct stat facts;
    int fd = point_descriptor(point);
    if (fd >= 0) {
        if (fstat(fd, &facts) != 0 || !S_ISCHR(facts.st_mode))
            return error_set(err, FEEDFS_ERR_USAGE, "%s is not an open descriptor of " FUSE_DEVICE, point);
        return FEEDFS_OK;
    }
    enum occupant occupant = occupant_of(point);
    if (occupant == OCCUPANT_FEEDFS && is_dead(point))
        return point_explain(point, ENOTCONN, err);
    if (occupant == OCCUPANT_FEEDFS)
        return error_set(
            err, FEEDFS_ERR_IO,
            "%s is busy: feedfs is mounted there already; use `feedfs unmount` or another folder", point);
    if (occupant == OCCUPANT_OTHER_FUSE)
        return error_set(err, FEEDFS_ERR_IO,
                         "%s is busy: another file system is mounted there; use another folder", point);
    if (stat(point, &facts) != 0)
        return errno == ENOENT ? error_set(err, FEEDFS_ERR_IO,
                                           "the mount point %s does not exist; make it with mkdir", point)
                               : point_explain(point, errno, err);
    if (!S_ISDIR(facts.st_mode))
        return error_set(err, FEEDFS_ERR_IO, "the mount point %s is not a folder", point);
    return check_device(err);
}

/* A process number means something only within its namespace. */
static unsigned long long pid_namespace(void)
{
    struct stat facts;
    return stat("/proc/self/ns/pid", &facts) == 0 ? facts.st_ino : 0;
}

void point_describe_daemon(struct text *out)
{
    text_printf(out, "%d %llu", (int)getpid(), pid_namespace());
}

/* Opens the daemon's /proc/PID/stat, which stays tied to that process even if its number is reused. -1 if the
 * daemon is in another PID namespace. */
static int open_daemon(const char *point)
{
    char value[64] = "", path[64], *rest;
    if (getxattr(point, DAEMON_XATTR, value, sizeof value - 1) <= 0)
        return -1;
    snprintf(path, sizeof path, "/proc/%ld/stat", strtol(value, &rest, 10));
    return strtoull(rest, NULL, 10) == pid_namespace() ? open(path, O_RDONLY | O_CLOEXEC) : -1;
}

/* False if it goes on serving, as it does while a bind mount or a container still has the file system. */
static bool await_exit(int daemon)
{
    uint64_t deadline = clock_ns() + NOTICE_WAIT_NS;
    for (useconds_t pause = 500;; pause = min_u64(pause + pause / 4, 50000)) {
        char line[128] = "";
        if (pread(daemon, line, sizeof line - 1, 0) <= 0 || strstr(line, ") Z "))
            return true;
        if (!strstr(line, "(" CLOSING_NAME ")") && clock_ns() > deadline)
            return false;
        usleep(pause);
    }
}

/* Without privilege, unmounting goes through libfuse's setuid helper. A failure has EBUSY as its sys_errno if
 * that was the cause. */
static feedfs_status run_fusermount(const char *point, bool lazy, feedfs_error *err)
{
    int ends[2], status = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_sys(err, errno, "cannot unmount %s", point);
    char *words[] = {"fusermount3", lazy ? "-uz" : "-u", "--", (char *)point, NULL};
    char *environment[] = {"LC_ALL=C", NULL};
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    posix_spawn_file_actions_init(&actions);
    int number = posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    if (!number)
        number = posix_spawnp(&child, words[0], &actions, NULL, words, environment);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    char said[PATH_MAX + 256] = "";
    size_t used = 0;
    for (ssize_t size; (size = read(ends[0], said + used, sizeof said - 1 - used)) > 0;)
        used += (size_t)size;
    close(ends[0]);
    if (number)
        return error_sys(err, number, "cannot unmount %s: cannot run fusermount3, of the fuse3 package",
                         point);
    waitpid(child, &status, 0);
    if (status == 0)
        return FEEDFS_OK;
    if (strstr(said, "resource busy"))
        return error_sys(err, EBUSY, "cannot unmount %s", point);
    return error_set(err, FEEDFS_ERR_IO, "%.*s", (int)strcspn(said, "\n"), said);
}

static feedfs_status detach(const char *point, bool lazy, feedfs_error *err)
{
    if (umount2(point, UMOUNT_NOFOLLOW | (lazy ? MNT_DETACH : 0)) == 0)
        return FEEDFS_OK;
    return errno == EPERM ? run_fusermount(point, lazy, err)
                          : error_sys(err, errno, "cannot unmount %s", point);
}

static feedfs_status unmount_live(const char *point, int daemon, bool lazy, const struct reporter *reporter,
                                  feedfs_error *err)
{
    feedfs_status status = detach(point, false, err);
    /* A reader that is just ending, or `feedfs stats --watch`, keeps it busy only for a moment. */
    for (int tries = 0; tries < 10 && status != FEEDFS_OK && err->sys_errno == EBUSY; tries++) {
        usleep(20000);
        status = detach(point, false, err);
    }
    bool is_busy = status != FEEDFS_OK && err->sys_errno == EBUSY;
    if (is_busy && lazy)
        return detach(point, true, err);
    if (is_busy)
        return error_set(err, FEEDFS_ERR_IO,
                         "%s is busy: a program has a file open or mapped there, or works in it (`fuser -vm` "
                         "names it); end that program, or add --lazy",
                         point);
    if (status == FEEDFS_OK && daemon >= 0 && !await_exit(daemon))
        reporter_notice(reporter, "%s is unmounted, but its daemon still serves a bind mount or a container",
                        point);
    return status;
}

feedfs_status point_unmount(const char *path, bool lazy, const struct reporter *reporter, feedfs_error *err)
{
    char point[PATH_MAX];
    TRY(path_resolve(path, point, err));
    enum occupant occupant = occupant_of(point);
    if (occupant == OCCUPANT_NONE)
        return error_set(err, FEEDFS_ERR_IO, "%s is not mounted", path);
    if (occupant != OCCUPANT_FEEDFS)
        return error_set(err, FEEDFS_ERR_IO, "%s is not a feedfs mount; use umount for it", path);
    if (is_dead(point))
        return detach(point, true, err);
    int daemon = open_daemon(point);
    feedfs_error failure;
    feedfs_status status = unmount_live(point, daemon, lazy, reporter, err ? err : &failure);
    if (daemon >= 0)
        close(daemon);
    return status;
}
