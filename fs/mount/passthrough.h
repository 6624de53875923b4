/* The kernel's passthrough, with any libfuse: a mapping of an open file is then a mapping of a backing file.
 */
#ifndef FEEDFS_FS_MOUNT_PASSTHROUGH_H
#define FEEDFS_FS_MOUNT_PASSTHROUGH_H

#include "fs/mount/server.h"

/* Why readers get copies, and what the user can do about it. */
struct copy_reason {
    const char *cause, *remedy;
};

/* Answers the first request of a new mount, before any other thread reads one. NULL if passthrough works. */
const struct copy_reason *passthrough_start(struct mount *mount);

/* For libfuse's `init`. True if the kernel has passthrough, and was asked for it. */
bool passthrough_negotiate(const struct mount *mount, struct fuse_conn_info *connection);

/* Makes `fd` a backing file, and closes it. Returns the kernel's number for it, or 0. */
int passthrough_open(const struct mount *mount, int fd);

/* Accepts 0. Files that are open keep their backing file. */
void passthrough_close(const struct mount *mount, int backing);

/* As fuse_reply_open. */
int passthrough_reply_open(fuse_req_t req, uint64_t handle, int backing);

#endif
