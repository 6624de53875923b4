/* What the files that speak FUSE share. */
#ifndef FEEDFS_FS_MOUNT_SERVER_H
#define FEEDFS_FS_MOUNT_SERVER_H

#define FUSE_USE_VERSION 312
#include <fuse_lowlevel.h>

#include "codec/base/list.h"
#include "fs/handoff/handoff.h"
#include "fs/mount/mount.h"
#include "fs/mount/nodes.h"

struct mount {
    struct mount_options options;
    struct fuse_session *session;
    struct engine *engine;
    struct handoff *handoff; /* NULL if it could not start: clients then open the files */
    struct nodes *nodes;
    struct batch_io *batch_io;
    struct open_files *files;
    struct copy_ahead *copy_ahead;
    struct link documents;                /* the text files that are open */
    pthread_mutex_t documents_lock;       /* over that list and the texts in it */
    struct stat attributes;               /* the owner and times of every entry */
    struct slice first_request;           /* while libfuse handles it */
    const struct copy_reason *why_copies; /* NULL if readers get passthrough */
    bool has_passthrough, catches_signals;
};

extern const struct fuse_lowlevel_ops mount_operations;

static inline struct mount *mount_of(fuse_req_t req)
{
    return fuse_req_userdata(req);
}

static inline struct place place_of(fuse_req_t req, fuse_ino_t node)
{
    return nodes_place(mount_of(req)->nodes, node);
}

/* The errno that a reader gets for a failure. */
static inline int status_errno(feedfs_status status)
{
    if (status == FEEDFS_ERR_RANGE)
        return ENOENT;
    return status == FEEDFS_ERR_NOMEM ? ENOMEM : EIO;
}

/* Likewise, but a limit on descriptors or file size keeps its errno, since EIO would suggest bad data. */
static inline int error_errno(const feedfs_error *err)
{
    return errno_is_limit(err->sys_errno) ? err->sys_errno : status_errno(err->status);
}

/* Answers a read of a file that holds `bytes`. */
static inline void reply_part(fuse_req_t req, struct slice bytes, size_t size, off_t offset)
{
    size_t start = min_u64((uint64_t)offset, bytes.size);
    fuse_reply_buf(req, (const char *)bytes.data + start, min_u64(size, bytes.size - start));
}

#endif
