/* The mount's text files. Each open has its own copy of the text. A function given a request answers it. */
#ifndef FEEDFS_FS_MOUNT_DOCUMENTS_H
#define FEEDFS_FS_MOUNT_DOCUMENTS_H

#include "fs/mount/server.h"

/* Frees those that are still open. */
void documents_free(struct mount *mount);

/* Whether the text changes, so that the kernel must cache neither it nor its size. */
static inline bool document_is_live(struct place place)
{
    return place.kind == PLACE_STATS || place.kind == PLACE_ERRORS;
}

feedfs_status documents_measure(struct mount *mount, struct place place, uint64_t *bytes, feedfs_error *err);

void documents_open(fuse_req_t req, struct place place);
void documents_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info);
void documents_release(fuse_req_t req, const struct fuse_file_info *info);

#endif
