/* Mount points, seen from outside: whether one can be used, whose it is, and taking it down. */
#ifndef FEEDFS_FS_MOUNT_POINT_H
#define FEEDFS_FS_MOUNT_POINT_H

#include <limits.h>

#include "cache/system/parallel.h"
#include "codec/base/text.h"

#define MOUNT_SUBTYPE "feedfs"
#define DAEMON_XATTR "user.feedfs.daemon" /* on the root */
#define CLOSING_NAME "feedfs-closing"     /* the daemon's name once it has stopped serving */
#define WITHOUT_FUSE_ADVICE "`feedfs export` and Python's Loader.from_source work without FUSE"

/* The value of DAEMON_XATTR for this process. */
void point_describe_daemon(struct text *out);

/* N for "/dev/fd/N", else -1. */
int point_descriptor(const char *point);

/* Like realpath, but it works on a dead mount, and the path's last parts need not exist. */
feedfs_status path_resolve(const char *path, char resolved[PATH_MAX], feedfs_error *err);

/* Explains what stands in the way of mounting on a resolved path or on /dev/fd/N. */
feedfs_status point_check(const char *point, feedfs_error *err);

/* The error for a system call that failed on `path`, with advice if that is because its mount is dead. */
feedfs_status point_explain(const char *path, int number, feedfs_error *err);

/* Unmounts a feedfs mount, dead or alive, and waits for its daemon to exit. With `lazy`, one that is in use
 * is detached, and its daemon serves the remaining readers. */
feedfs_status point_unmount(const char *path, bool lazy, const struct reporter *reporter, feedfs_error *err);

#endif
