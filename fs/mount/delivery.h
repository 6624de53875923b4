/* Opening and reading batch files, by passthrough or by copy. A function given a request answers it. */
#ifndef FEEDFS_FS_MOUNT_DELIVERY_H
#define FEEDFS_FS_MOUNT_DELIVERY_H

#include "fs/mount/server.h"

/* NULL without memory. */
struct delivery *delivery_new(struct mount *mount);

/* Fails the opens that still wait, and releases every batch. No request may arrive any more. Accepts NULL. */
void delivery_free(struct delivery *delivery);

/* Asks for passthrough, where libfuse and the kernel know it. */
void delivery_negotiate(struct delivery *delivery, struct fuse_conn_info *connection);

/* Returns at once; the answer follows when the batch is ready or the reader is interrupted. */
void delivery_open(struct delivery *delivery, fuse_req_t req, fuse_ino_t node, struct place place);

void delivery_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info);
void delivery_release(struct delivery *delivery, fuse_req_t req, const struct fuse_file_info *info);

/* Members of stats.json, each after a comma. */
void delivery_describe(struct delivery *delivery, struct text *out);

#endif
