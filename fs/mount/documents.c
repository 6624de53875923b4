#include "fs/mount/documents.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fs/mount/batch_io.h"
#include "fs/mount/open_files.h"

struct document {
    struct place place;
    struct text text;
    struct link link;
};

static void close_document(struct mount *mount, struct document *document)
{
    pthread_mutex_lock(&mount->documents_lock);
    link_remove(&document->link);
    pthread_mutex_unlock(&mount->documents_lock);
    text_free(&document->text);
    free(document);
}

void documents_free(struct mount *mount)
{
    while (!link_is_alone(&mount->documents))
        close_document(mount, LINK_OWNER(mount->documents.next, struct document, link));
}

static void describe_stats(struct mount *mount, struct text *out)
{
    text_add(out, "{\n");
    engine_describe_stats(mount->engine, out);
    open_files_describe(mount->files, out);
    batch_io_describe(mount->batch_io, out);
    text_printf(out, ",\n  \"handoffs\": %" PRIu64, mount->handoff ? handoff_count(mount->handoff) : 0);
    text_printf(out, ",\n  \"known_folders\": %zu", nodes_folder_count(mount->nodes));
    text_add(out, "\n}\n");
}

/* Replaces what `out` held. */
static feedfs_status render(struct mount *mount, struct place place, struct text *out, feedfs_error *err)
{
    text_free(out);
    if (place.kind == PLACE_SPEC)
        engine_describe_spec(mount->engine, out);
    else if (place.kind == PLACE_STATS)
        describe_stats(mount, out);
    else if (place.kind == PLACE_ERRORS)
        engine_describe_errors(mount->engine, out);
    else if (place.kind == PLACE_INFO)
        view_describe(place.view, out);
    else
        TRY(batch_describe_origins(place_batch(place), out, err));
    return out->failed ? error_nomem(err) : FEEDFS_OK;
}

feedfs_status documents_measure(struct mount *mount, struct place place, uint64_t *bytes, feedfs_error *err)
{
    /* stats.json grows as its counters do, so a reader that trusted a size would get JSON cut short. Size 0,
     * as in /proc, makes readers go on to the end. */
    struct text text = {0};
    feedfs_status status = place.kind == PLACE_STATS ? FEEDFS_OK : render(mount, place, &text, err);
    *bytes = text.size;
    text_free(&text);
    return status;
}

void documents_open(fuse_req_t req, struct place place)
{
    struct mount *mount = mount_of(req);
    struct document *document = calloc(1, sizeof *document);
    if (!document) {
        fuse_reply_err(req, ENOMEM);
        return;
    }
    document->place = place;
    feedfs_status status = render(mount, place, &document->text, NULL);
    pthread_mutex_lock(&mount->documents_lock);
    link_insert_before(&mount->documents, &document->link);
    pthread_mutex_unlock(&mount->documents_lock);
    bool is_live = document_is_live(place);
    struct fuse_file_info info = {.fh = (uintptr_t)document, .direct_io = is_live, .keep_cache = !is_live};
    if (status != FEEDFS_OK)
        fuse_reply_err(req, status_errno(status));
    if (status != FEEDFS_OK || fuse_reply_open(req, &info) != 0)
        close_document(mount, document); /* no release will follow */
}

static struct document *document_of(const struct fuse_file_info *info)
{
    return (struct document *)(uintptr_t)info->fh;
}

/* One pass through a file sees one text, but a reader may start over, or follow the log past its end. */
static bool is_stale(const struct document *document, uint64_t offset)
{
    return (document_is_live(document->place) && offset == 0) ||
           (document->place.kind == PLACE_ERRORS && offset >= document->text.size);
}

void documents_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info)
{
    struct mount *mount = mount_of(req);
    struct document *document = document_of(info);
    feedfs_status status = FEEDFS_OK;
    pthread_mutex_lock(&mount->documents_lock);
    if (is_stale(document, (uint64_t)offset))
        status = render(mount, document->place, &document->text, NULL);
    if (status == FEEDFS_OK)
        reply_part(req, text_slice(&document->text), size, offset);
    else
        fuse_reply_err(req, status_errno(status));
    pthread_mutex_unlock(&mount->documents_lock);
}

void documents_release(fuse_req_t req, const struct fuse_file_info *info)
{
    close_document(mount_of(req), document_of(info));
    fuse_reply_err(req, 0);
}
