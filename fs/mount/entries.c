#include "fs/mount/entries.h"

#include <stdlib.h>

#include "fs/mount/documents.h"

#define FOREVER_SECONDS 1e7
#define BLOCK_BYTES (1 << 20) /* stdio and cp size their reads by it */

/* Of a folder's batches, how many a listing looks up. The kernel keeps about 1 KiB for each. */
#define MOST_LOOKED_UP 65536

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

void entries_lookup(fuse_req_t req, fuse_ino_t parent, const char *name)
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

void entries_getattr(fuse_req_t req, fuse_ino_t node, struct fuse_file_info *info)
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

/* A reply to a listing. */
struct listing {
    fuse_req_t req;
    fuse_ino_t folder;
    bool is_plus;
    char *buffer;
    size_t size, used;
    uint64_t lookups;
};

/* False if it does not fit. An entry with no node is a name alone, which the kernel looks up when needed. */
static bool add_entry(struct listing *listing, struct place place, const char *name, off_t next)
{
    struct mount *mount = mount_of(listing->req);
    struct fuse_entry_param entry = {.attr = {.st_ino = place_serial(place), .st_mode = place_mode(place)},
                                     .attr_timeout = FOREVER_SECONDS,
                                     .entry_timeout = FOREVER_SECONDS};
    char *end = listing->buffer + listing->used;
    size_t room = listing->size - listing->used;
    size_t needed = listing->is_plus ? fuse_add_direntry_plus(listing->req, NULL, 0, name, &entry, next)
                                     : fuse_add_direntry(listing->req, end, room, name, &entry.attr, next);
    if (needed > room)
        return false;
    listing->used += needed;
    if (!listing->is_plus)
        return true;
    if (place.kind == PLACE_BATCH &&
        place.step < min_u64(MOST_LOOKED_UP, view_quickly_measured(place.view)) &&
        describe(mount, place, &entry.attr, NULL) == FEEDFS_OK)
        entry.ino = nodes_remember(mount->nodes, listing->folder, name, place);
    listing->lookups += entry.ino != 0;
    fuse_add_direntry_plus(listing->req, end, room, name, &entry, next);
    return true;
}

static void list(struct listing listing, uint64_t first)
{
    static const char *const dots[] = {".", ".."};
    struct mount *mount = mount_of(listing.req);
    listing.buffer = malloc(listing.size);
    if (!listing.buffer) {
        fuse_reply_err(listing.req, ENOMEM);
        return;
    }
    struct place folder = place_of(listing.req, listing.folder);
    char name[NAME_MAX + 1];
    for (uint64_t index = first;; index++) {
        struct place place = folder;
        bool is_dot = index < COUNT_OF(dots);
        if (!is_dot && !tree_list(mount->engine, folder, index - COUNT_OF(dots), &place))
            break;
        if (!is_dot)
            tree_name(place, name);
        if (!add_entry(&listing, place, is_dot ? dots[index] : name, (off_t)(index + 1)))
            break;
    }
    /* A file's lookups are counted with its folder's. */
    if (fuse_reply_buf(listing.req, listing.buffer, listing.used) != 0 && listing.lookups > 0)
        nodes_forget(mount->nodes, listing.folder, listing.lookups);
    free(listing.buffer);
}

void entries_list(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset, struct fuse_file_info *info)
{
    (void)info;
    list((struct listing){.req = req, .folder = node, .size = size}, (uint64_t)offset);
}

void entries_list_plus(fuse_req_t req, fuse_ino_t node, size_t size, off_t offset,
                       struct fuse_file_info *info)
{
    (void)info;
    list((struct listing){.req = req, .folder = node, .is_plus = true, .size = size}, (uint64_t)offset);
}
