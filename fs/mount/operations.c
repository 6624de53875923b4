/* The FUSE requests. Reading a batch takes an open and a release, and a lookup unless it was listed. */
#include "fs/mount/batch_io.h"
#include "fs/mount/documents.h"
#include "fs/mount/entries.h"
#include "fs/mount/open_files.h"
#include "fs/mount/passthrough.h"
#include "fs/mount/point.h"

#define BACKGROUND_REQUESTS 128 /* reads ahead and releases in flight */

static void on_init(void *data, struct fuse_conn_info *connection)
{
    struct mount *mount = data;
    connection->want |= connection->capable & FUSE_CAP_PARALLEL_DIROPS;
    connection->want &= ~(FUSE_CAP_AUTO_INVAL_DATA | FUSE_CAP_READDIRPLUS_AUTO);
    connection->max_background = BACKGROUND_REQUESTS;
    connection->congestion_threshold = BACKGROUND_REQUESTS;
    mount->has_passthrough = passthrough_negotiate(mount, connection);
}

static void on_forget(fuse_req_t req, fuse_ino_t node, uint64_t lookups)
{
    nodes_forget(mount_of(req)->nodes, node, lookups);
    fuse_reply_none(req);
}

static void on_open(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *info)
{
    struct place place = place_of(req, node);
    /* Whoever mounted a descriptor for us may not have made it read-only. */
    if ((info->flags & O_ACCMODE) != O_RDONLY || (info->flags & O_TRUNC))
        fuse_reply_err(req, EROFS);
    else if (place.kind == PLACE_BATCH)
        batch_io_open(req, node, place);
    else
        documents_open(req, place);
}

static void on_read(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset, struct fuse_file_info *info)
{
    if (place_of(req, node).kind == PLACE_BATCH)
        open_files_read(req, size, offset, info);
    else
        documents_read(req, size, offset, info);
}

static void on_release(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *info)
{
    if (place_of(req, node).kind == PLACE_BATCH)
        open_files_release(req, info);
    else
        documents_release(req, info);
}

/* The attributes are not listed, so that cp and rsync leave them behind. */
static void on_getxattr(fuse_req_t req, fuse_ino_t node, const char *name, size_t size)
{
    struct handoff *handoff = mount_of(req)->handoff;
    struct place place = place_of(req, node);
    struct text value = {0};
    if (place.kind == PLACE_ROOT && strcmp(name, DAEMON_XATTR) == 0)
        point_describe_daemon(&value);
    else if (place.kind == PLACE_VIEW && handoff && strcmp(name, HANDOFF_XATTR) == 0)
        handoff_describe_view(handoff, place.view, &value);
    if (value.failed || value.size == 0)
        fuse_reply_err(req, value.failed ? ENOMEM : ENODATA);
    else if (size == 0)
        fuse_reply_xattr(req, value.size);
    else if (size < value.size)
        fuse_reply_err(req, ERANGE);
    else
        fuse_reply_buf(req, value.data, value.size);
    text_free(&value);
}

/* Flush is left out on purpose: after one ENOSYS, the kernel stops sending it at each close. */
const struct fuse_lowlevel_ops mount_operations = {
    .init = on_init,
    .lookup = entries_lookup,
    .forget = on_forget,
    .getattr = entries_getattr,
    .readdir = entries_list,
    .readdirplus = entries_list_plus,
    .open = on_open,
    .read = on_read,
    .release = on_release,
    .getxattr = on_getxattr,
};
