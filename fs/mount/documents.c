#include "fs/mount/documents.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "fs/mount/batch_io.h"

struct document {
    struct place place;
    struct text text;
    LIST_ENTRY(document) link;
};

struct documents {
    struct mount *mount;
    pthread_mutex_t lock; /* over the list and the texts in it */
    LIST_HEAD(, document) open;
};

struct documents *documents_new(struct mount *mount)
{
    struct documents *documents = malloc(sizeof *documents);
    if (documents)
        *documents = (struct documents){.mount = mount, .lock = PTHREAD_MUTEX_INITIALIZER};
    return documents;
}

static void free_document(struct document *document)
{
    text_free(&document->text);
    free(document);
}

void documents_free(struct documents *documents)
{
    if (!documents)
        return;
    for (struct document *document = LIST_FIRST(&documents->open), *next; document; document = next) {
        next = LIST_NEXT(document, link);
        free_document(document);
    }
    free(documents);
}

static void describe_stats(struct mount *mount, struct text *out)
{
    text_add(out, "{\n");
    engine_describe_stats(mount->engine, out);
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

feedfs_status documents_measure(struct documents *documents, struct place place, uint64_t *bytes,
                                feedfs_error *err)
{
    /* The counters would outgrow any size given, and a reader that trusted it would get JSON cut short. Size
     * 0, as in /proc, makes readers go on to the end. */
    struct text text = {0};
    feedfs_status status =
        place.kind == PLACE_STATS ? FEEDFS_OK : render(documents->mount, place, &text, err);
    *bytes = text.size;
    text_free(&text);
    return status;
}

static void close_document(struct documents *documents, struct document *document)
{
    pthread_mutex_lock(&documents->lock);
    LIST_REMOVE(document, link);
    pthread_mutex_unlock(&documents->lock);
    free_document(document);
}

void documents_open(struct documents *documents, fuse_req_t req, struct place place)
{
    struct document *document = calloc(1, sizeof *document);
    if (!document) {
        fuse_reply_err(req, ENOMEM);
        return;
    }
    document->place = place;
    feedfs_status status = render(documents->mount, place, &document->text, NULL);
    if (status != FEEDFS_OK) {
        free_document(document);
        fuse_reply_err(req, status_errno(status));
        return;
    }
    pthread_mutex_lock(&documents->lock);
    LIST_INSERT_HEAD(&documents->open, document, link);
    pthread_mutex_unlock(&documents->lock);
    bool is_live = document_is_live(place);
    struct fuse_file_info info = {.fh = (uintptr_t)document, .direct_io = is_live, .keep_cache = !is_live};
    if (fuse_reply_open(req, &info) != 0)
        close_document(documents, document);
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

void documents_read(struct documents *documents, fuse_req_t req, size_t size, off_t offset,
                    const struct fuse_file_info *info)
{
    struct document *document = document_of(info);
    feedfs_status status = FEEDFS_OK;
    pthread_mutex_lock(&documents->lock);
    if (is_stale(document, (uint64_t)offset))
        status = render(documents->mount, document->place, &document->text, NULL);
    if (status == FEEDFS_OK)
        reply_part(req, text_slice(&document->text), size, offset);
    else
        fuse_reply_err(req, status_errno(status));
    pthread_mutex_unlock(&documents->lock);
}

void documents_release(struct documents *documents, fuse_req_t req, const struct fuse_file_info *info)
{
    close_document(documents, document_of(info));
    fuse_reply_err(req, 0);
}
