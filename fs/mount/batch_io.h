/* Opening and reading batch files, by passthrough or by copy. A function given a request answers it. */
#ifndef FEEDFS_FS_MOUNT_BATCH_IO_H
#define FEEDFS_FS_MOUNT_BATCH_IO_H

#include "fs/mount/server.h"

/* NULL without memory. */
struct batch_io *batch_io_new(struct mount *mount);

/* Fails the opens that still wait, and releases every batch. No request may arrive any more. Accepts NULL. */
void batch_io_free(struct batch_io *io);

/* Returns at once; the answer follows when the batch is ready or the reader is interrupted. */
void batch_io_open(fuse_req_t req, fuse_ino_t node, struct place place);

void batch_io_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info);
void batch_io_release(fuse_req_t req, const struct fuse_file_info *info);

/* Members of stats.json, each after a comma. */
void batch_io_describe(struct batch_io *io, struct text *out);

#endif
