/* The FUSE requests. Reading a batch takes three: lookup, open and release. */
#include <stdlib.h>

#include "fs/mount/batch_io.h"
#include "fs/mount/documents.h"
#include "fs/mount/passthrough.h"
#include "fs/mount/point.h"

#define FOREVER_SECONDS 1e7
#define BLOCK_BYTES (1 << 20)   /* stdio and cp size their reads by it */
#define BACKGROUND_REQUESTS 128 /* reads ahead and releases in flight */

static void on_init(void *data, struct fuse_conn_info *connection)
{
    struct mount *mount = data;
    connection->want |= connection->capable & FUSE_CAP_PARALLEL_DIROPS;
    connection->want &= ~FUSE_CAP_AUTO_INVAL_DATA;
    connection->max_background = BACKGROUND_REQUESTS;
    connection->congestion_threshold = BACKGROUND_REQUESTS;
    mount->has_passthrough = passthrough_negotiate(mount, connection);
}

static mode_t place_mode(struct place place)
{
    return place_is_folder(place) ? S_IFDIR | 0555 : S_IFREG | 0444;
}

static double attribute_timeout(struct place place)
{
    return place.kind == PLACE_ERRORS ? 0 : FOREVER_SECONDS;
}

static feedfs_status describe(struct mount *mount, struct place place, struct stat *out, feedfs_error *err)
{
    uint64_t bytes = 0;
    if (place.kind == PLACE_BATCH)
        TRY(batch_measure(place_batch(place), &bytes, err));
    else if (!place_is_folder(place))
        TRY(documents_measure(mount, place, &bytes, err));
    *out = mount->attributes;
    out->st_ino = place_serial(place);
    out->st_mode = place_mode(place);
    out->st_nlink = 1; /* for a folder: the number of subfolders is not known */
    out->st_size = (off_t)bytes;
    out->st_blocks = (blkcnt_t)divide_up(bytes, 512);
    out->st_blksize = place.kind == PLACE_BATCH ? BLOCK_BYTES : 4096;
    return FEEDFS_OK;
}

static void on_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
{
    struct mount *mount = mount_of(req);
    struct fuse_entry_param entry = {.entry_timeout = FOREVER_SECONDS};
    struct place place;
    feedfs_error err;
    feedfs_status status = tree_find(mount->engine, nodes_place(mount->nodes, parent), name, &place, &err);
    if (status == FEEDFS_OK)
        status = describe(mount, place, &entry.attr, &err);
    if (status != FEEDFS_OK) {
        if (status != FEEDFS_ERR_RANGE)
            engine_log_error(mount->engine, name, &err);
        fuse_reply_err(req, status == FEEDFS_ERR_RANGE ? ENOENT : error_errno(&err));
        return;
    }
    if (place.kind == PLACE_VIEW && variant_is_empty(place.view, &err))
        engine_log_error(mount->engine, name, &err);
    entry.attr_timeout = attribute_timeout(place);
    entry.ino = nodes_remember(mount->nodes, parent, name, place);
    if (!entry.ino)
        fuse_reply_err(req, ENOMEM);
    else if (fuse_reply_entry(req, &entry) != 0)
        nodes_forget(mount->nodes, entry.ino, 1);
}

static void on_forget(fuse_req_t req, fuse_ino_t node, uint64_t lookups)
{
    nodes_forget(mount_of(req)->nodes, node, lookups);
    fuse_reply_none(req);
}

static struct place place_of(fuse_req_t req, fuse_ino_t node)
{
    return nodes_place(mount_of(req)->nodes, node);
}

static void on_getattr(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *info)
{
    (void)info;
    struct place place = place_of(req, node);
    struct stat attributes;
    feedfs_status status = describe(mount_of(req), place, &attributes, NULL);
    if (status == FEEDFS_OK)
        fuse_reply_attr(req, &attributes, attribute_timeout(place));
    else
        fuse_reply_err(req, status_errno(status));
}

/* Entries have no attributes, so listing a folder measures no batch and makes no inode. */
static void on_readdir(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    (void)info;
    static const char *const dots[] = {".", ".."};
    char *buffer = malloc(size), name[NAME_MAX + 1];
    if (!buffer) {
        fuse_reply_err(req, ENOMEM);
        return;
    }
    struct place folder = place_of(req, node);
    size_t used = 0;
    for (uint64_t index = (uint64_t)offset;; index++) {
        struct place place = folder;
        bool is_dot = index < COUNT_OF(dots);
        if (!is_dot && !tree_list(mount_of(req)->engine, folder, index - COUNT_OF(dots), &place))
            break;
        if (!is_dot)
            tree_name(place, name);
        struct stat brief = {.st_ino = place_serial(place), .st_mode = place_mode(place)};
        size_t needed = fuse_add_direntry(req, buffer + used, size - used, is_dot ? dots[index] : name,
                                          &brief, (off_t)(index + 1));
        if (needed > size - used)
            break;
        used += needed;
    }
    fuse_reply_buf(req, buffer, used);
    free(buffer);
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
        batch_io_read(req, size, offset, info);
    else
        documents_read(req, size, offset, info);
}

static void on_release(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *info)
{
    if (place_of(req, node).kind == PLACE_BATCH)
        batch_io_release(req, info);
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
    .lookup = on_lookup,
    .forget = on_forget,
    .getattr = on_getattr,
    .readdir = on_readdir,
    .open = on_open,
    .read = on_read,
    .release = on_release,
    .getxattr = on_getxattr,
};
