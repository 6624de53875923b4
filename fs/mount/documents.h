/* The mount's text files. Each open has its own copy of the text. A function given a request answers it. */
#ifndef FEEDFS_FS_MOUNT_DOCUMENTS_H
#define FEEDFS_FS_MOUNT_DOCUMENTS_H

#include "fs/mount/server.h"

/* NULL without memory. */
struct documents *documents_new(struct mount *mount);

/* Also frees those that are still open. Accepts NULL. */
void documents_free(struct documents *documents);

/* Whether the text changes, so that the kernel must cache neither it nor its size. */
static inline bool document_is_live(struct place place)
{
    return place.kind == PLACE_STATS || place.kind == PLACE_ERRORS;
}

feedfs_status documents_measure(struct documents *documents, struct place place, uint64_t *bytes,
                                feedfs_error *err);

void documents_open(struct documents *documents, fuse_req_t req, struct place place);
void documents_read(struct documents *documents, fuse_req_t req, size_t size, off_t offset,
                    const struct fuse_file_info *info);
void documents_release(struct documents *documents, fuse_req_t req, const struct fuse_file_info *info);

#endif
