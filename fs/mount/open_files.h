/* The batch files that are open, and their pages in the kernel's page cache. Thread-safe. */
#ifndef FEEDFS_FS_MOUNT_OPEN_FILES_H
#define FEEDFS_FS_MOUNT_OPEN_FILES_H

#include "fs/mount/server.h"

/* NULL without memory. */
struct open_files *open_files_new(struct mount *mount);

/* Releases every batch. No request may arrive any more. Accepts NULL. */
void open_files_free(struct open_files *files);

/* Answers an open, by passthrough or for copies, and takes over the batch. */
void open_files_reply(fuse_req_t req, fuse_ino_t node, struct batch *batch);

/* These answer their requests. */
void open_files_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info);
void open_files_release(fuse_req_t req, const struct fuse_file_info *info);

/* Copies a file into the page cache, unless it is open or the kernel has not looked it up. The caller keeps
 * the node from being forgotten, since its number could then go to another file. */
void open_files_fill(struct open_files *files, fuse_ino_t node, struct slice bytes);

/* Members of stats.json, each after a comma. */
void open_files_describe(struct open_files *files, struct text *out);

#endif
