/* remote_list: the pages of ListObjectsV2. */
#include "codec/base/string_map.h"
#include "fs/source/remote/call.h"
#include "fs/source/remote/documents.h"
#include "fs/source/remote/timestamp.h"

#define PAGE_LIMIT (32 << 20)
#define IDLE_PAGE_LIMIT 10000 /* a run of deleted objects gives empty pages, but not without end */

struct pages {
    struct call call;
    remote_visitor *visit;
    void *context;
    struct text body, address;
    struct document page;
    struct string_map keys, tokens; /* those seen */
    unsigned idle_pages;
};

static bool page_begin(struct call *call, const struct answer *answer)
{
    (void)answer;
    text_clear(&((struct pages *)call)->body);
    return true;
}

static bool page_take(struct call *call, struct slice bytes)
{
    struct text *body = &((struct pages *)call)->body;
    text_append(body, bytes.data, bytes.size);
    if (body->failed)
        (void)error_nomem(&call->failure.error);
    else if (body->size > PAGE_LIMIT)
        failure_set(&call->failure, REMEDY_NONE, 0, "a page of the listing has more than %d bytes",
                    PAGE_LIMIT);
    return call->failure.error.status == FEEDFS_OK;
}

static void page_end(struct call *call)
{
    struct pages *pages = (struct pages *)call;
    document_free(&pages->page);
    if (document_parse(&pages->page, text_slice(&pages->body), &call->failure.error) != FEEDFS_OK)
        return;
    switch (pages->page.kind) {
    case DOCUMENT_LISTING:
        call->is_done = true;
        break;
    case DOCUMENT_CUT:
    case DOCUMENT_ERROR:
        failure_set(&call->failure, REMEDY_RETRY, 0, "the server's listing breaks off");
        break;
    case DOCUMENT_BROKEN_LISTING:
        failure_set(&call->failure, REMEDY_NONE, 0, "the server's listing is malformed");
        break;
    case DOCUMENT_OTHER:
        failure_set(
            &call->failure, REMEDY_NONE, 0,
            "the server's answer is not a listing; check that the endpoint is that of its S3 interface");
    }
}

static feedfs_status visit_object(struct pages *pages, const struct document_object *listed,
                                  feedfs_error *err)
{
    const struct address *prefix = &pages->call.address;
    if (!slice_starts_with(slice_of(listed->key), prefix->key))
        return FEEDFS_OK;
    struct digest key = {0};
    digest_add_string(&key, listed->key);
    bool *was_seen = string_map_add(&pages->keys, digest_slice(&key), sizeof *was_seen);
    if (!was_seen)
        return error_nomem(err);
    if (*was_seen)
        return FEEDFS_OK;
    *was_seen = true;
    pages->idle_pages = 0;

    text_clear(&pages->address);
    text_printf(&pages->address, "%.5s%.*s/%s", prefix->whole, (int)prefix->site.size, prefix->site.data,
                listed->key);
    if (pages->address.failed)
        return error_nomem(err);
    struct version_marks marks = {listed->etag, listed->generation, 0};
    if (listed->modified)
        timestamp_parse(listed->modified, &marks.modified);
    char version[REMOTE_VERSION_BYTES];
    if (!version_make(version, marks))
        return error_set(err, FEEDFS_ERR_IO, "%s: the listing gives it neither an ETag nor a time",
                         pages->address.data);
    return pages->visit(pages->context, &(struct remote_object){pages->address.data, listed->size, version},
                        err);
}

static feedfs_status turn_page(struct pages *pages, feedfs_error *err)
{
    const char *token = pages->page.next_token;
    if (!token)
        return error_set(
            err, FEEDFS_ERR_IO,
            "the server cuts the listing short and gives no token to go on with; it must support "
            "ListObjectsV2");
    if (string_map_find(&pages->tokens, slice_of(token)) || ++pages->idle_pages > IDLE_PAGE_LIMIT)
        return error_set(err, FEEDFS_ERR_IO, "the server's listing never ends: its pages repeat");
    if (!string_map_add(&pages->tokens, slice_of(token), 1))
        return error_nomem(err);
    pages->call.token = (const char *)pages->tokens.entries[pages->tokens.count - 1].key.data;
    return FEEDFS_OK;
}

static feedfs_status fetch_page(struct pages *pages, feedfs_error *err)
{
    feedfs_status status = call_run(&pages->call, err);
    if (status == FEEDFS_ERR_IO && pages->call.last_status == HTTP_NOT_FOUND &&
        pages->call.failure.error.sys_errno == ENOENT)
        return error_set(err, FEEDFS_ERR_IO,
                         "the bucket does not exist (HTTP 404); check its name and the endpoint");
    return status;
}

static feedfs_status list(struct pages *pages, const char *prefix, feedfs_error *err)
{
    TRY(call_name_address(address_parse(&pages->call.address, prefix, err), prefix, err));
    if (pages->call.address.scheme == SCHEME_WEB)
        return call_name_address(
            error_set(err, FEEDFS_ERR_USAGE, "an https:// address cannot be listed; name each file"), prefix,
            err);
    for (;;) {
        TRY(call_name_address(fetch_page(pages, err), prefix, err));
        for (const struct document_object *object = pages->page.objects; object; object = object->next)
            TRY(visit_object(pages, object, err));
        if (!pages->page.is_truncated)
            return FEEDFS_OK;
        TRY(call_name_address(turn_page(pages, err), prefix, err));
    }
}

feedfs_status remote_list(struct remote *remote, const char *prefix, remote_visitor *visit, void *context,
                          struct progress *progress, feedfs_error *err)
{
    struct pages pages = {.call = {.remote = remote,
                                   .progress = progress,
                                   .is_listing = true,
                                   .begin = page_begin,
                                   .take = page_take,
                                   .end = page_end},
                          .visit = visit,
                          .context = context};
    feedfs_status status = list(&pages, prefix, err);
    text_free(&pages.body);
    text_free(&pages.address);
    document_free(&pages.page);
    string_map_free(&pages.keys);
    string_map_free(&pages.tokens);
    return status;
}
