/* Names and their attributes: lookups and listings. A function given a request answers it. */
#ifndef FEEDFS_FS_MOUNT_ENTRIES_H
#define FEEDFS_FS_MOUNT_ENTRIES_H

#include "fs/mount/server.h"

void entries_lookup(fuse_req_t req, fuse_ino_t parent, const char *name);
void entries_getattr(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *info);

/* The second also looks batch files up, which spares their reader a round trip for each. */
void entries_list(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset, struct fuse_file_info *info);
void entries_list_plus(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset,
                       struct fuse_file_info *info);

#endif
