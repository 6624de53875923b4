/* Opens of batch files, for as long as they wait for the engine. */
#ifndef FEEDFS_FS_MOUNT_BATCH_IO_H
#define FEEDFS_FS_MOUNT_BATCH_IO_H

#include "fs/mount/server.h"

/* NULL without memory. */
struct batch_io *batch_io_new(struct mount *mount);

/* Fails the opens that still wait. No request may arrive any more. Accepts NULL. */
void batch_io_free(struct batch_io *io);

/* Returns at once; the answer follows when the batch is ready or the reader is interrupted. */
void batch_io_open(fuse_req_t req, fuse_ino_t node, struct place place);

/* Members of stats.json, each after a comma. */
void batch_io_describe(struct batch_io *io, struct text *out);

#endif
