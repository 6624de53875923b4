/* remote_look and remote_get. */
#include "fs/source/remote/call.h"

static feedfs_status parse_object(struct address *address, const char *text, feedfs_error *err)
{
    TRY(address_parse(address, text, err));
    if (address->scheme == SCHEME_WEB || *address->key)
        return FEEDFS_OK;
    error_format(err, FEEDFS_ERR_IO, ENOENT, "it names a bucket and no object");
    return FEEDFS_ERR_IO;
}

/* The whole object's, if the head says it. */
static uint64_t object_size(const struct answer *answer)
{
    return answer->status == HTTP_PARTIAL ? answer->total : answer->length;
}

struct look {
    struct call call;
    char *version;
    uint64_t size;
    bool counts_body;
};

static bool look_begin(struct call *call, const struct answer *answer)
{
    struct look *look = (struct look *)call;
    if (!version_make(look->version, answer_marks(answer))) {
        failure_set(&call->failure, REMEDY_NONE, 0,
                    "the server gives neither an ETag nor a Last-Modified time, so a change of the object "
                    "would go unnoticed; download it, and use the file");
        return false;
    }
    if (answer->status == HTTP_PARTIAL && object_size(answer) == SIZE_UNKNOWN) {
        failure_set(&call->failure, call->size ? REMEDY_RETRY : REMEDY_NONE, 0,
                    "the server does not give the object's size");
        call->size = 0;
        return false;
    }
    look->counts_body = object_size(answer) == SIZE_UNKNOWN;
    look->size = look->counts_body ? 0 : object_size(answer);
    call->is_done = !look->counts_body;
    return look->counts_body || answer->length <= 1; /* reading a short body keeps the connection */
}

static bool look_take(struct call *call, struct slice bytes)
{
    struct look *look = (struct look *)call;
    look->size += look->counts_body ? bytes.size : 0;
    return true;
}

static void look_end(struct call *call)
{
    call->is_done = true;
}

/* It asks for the first byte. A HEAD would fail without a reason, and always on a presigned address. */
feedfs_status remote_look(struct remote *remote, const char *address, uint64_t *size,
                          char version[REMOTE_VERSION_BYTES], struct progress *progress, feedfs_error *err)
{
    struct look look = {.call = {.remote = remote,
                                 .progress = progress,
                                 .size = 1,
                                 .begin = look_begin,
                                 .take = look_take,
                                 .end = look_end},
                        .version = version};
    feedfs_error failure;
    feedfs_status status = parse_object(&look.call.address, address, &failure);
    if (status == FEEDFS_OK)
        status = call_run(&look.call, &failure);
    if (status == FEEDFS_ERR_IO &&
        look.call.last_status == HTTP_BAD_RANGE) { /* an empty one has no first byte */
        look.call.size = 0;
        status = call_run(&look.call, &failure);
    }
    if (status != FEEDFS_OK && err)
        *err = failure;
    *size = look.size;
    return call_name_address(status, address, err);
}

/* The call's range is what the sink has yet to get. */
struct get {
    struct call call;
    const struct remote_object *object;
    struct byte_sink sink;
    uint64_t at, end; /* the places in the object of the body's next byte, and of its end */
};

static bool get_begin(struct call *call, const struct answer *answer)
{
    struct get *get = (struct get *)call;
    bool is_part = answer->status == HTTP_PARTIAL;
    uint64_t size = object_size(answer);
    enum version_verdict verdict = version_compare(get->object->version, answer_marks(answer));
    get->at = is_part ? answer->first : 0; /* a server may ignore Range */
    get->end = is_part ? answer->last + 1 : get->object->size;
    bool is_sound = answer->has_range && get->end <= get->object->size &&
                    (answer->length == SIZE_UNKNOWN || answer->length == get->end - get->at);
    if (verdict == VERSION_OTHER || (is_part && size != SIZE_UNKNOWN && size != get->object->size))
        failure_set_changed(&call->failure);
    else if (!is_part && size != SIZE_UNKNOWN && size != get->object->size)
        failure_set(&call->failure, version_is_etag(get->object->version) ? REMEDY_RETRY : REMEDY_NONE,
                    ESTALE, "the object has changed its size since it was opened");
    else if (verdict == VERSION_UNKNOWN)
        failure_set(&call->failure, REMEDY_NONE, 0,
                    "the server does not say which version of the object it sends");
    else if ((is_part && !is_sound) || (!is_part && answer->has_range && answer->first != 0) ||
             get->at > call->offset || get->end <= call->offset)
        failure_set(&call->failure, REMEDY_RETRY, 0, "the server sends another range than it was asked for");
    return call->failure.error.status == FEEDFS_OK;
}

static bool get_take(struct call *call, struct slice bytes)
{
    struct get *get = (struct get *)call;
    if (bytes.size > get->end - get->at) {
        call->is_done = false;
        failure_set(&call->failure, REMEDY_NONE, 0, "the server sends more bytes than it announced");
        return false;
    }
    uint64_t skipped = min_u64(saturating_difference(call->offset, get->at), bytes.size);
    struct slice wanted = {bytes.data + skipped, min_u64(bytes.size - skipped, call->size)};
    get->at += bytes.size;
    feedfs_status status =
        wanted.size > 0 ? get->sink.take(get->sink.context, wanted, &call->failure.error) : FEEDFS_OK;
    if (status != FEEDFS_OK) {
        call->failure.error.status = status;
        call->failure.remedy = REMEDY_NONE;
        return false;
    }
    call->offset += wanted.size;
    call->size -= wanted.size;
    call->is_done = call->size == 0;
    return !call->is_done || get->at == get->end;
}

static void get_end(struct call *call)
{
    (void)call;
}

feedfs_status remote_get(struct remote *remote, const struct remote_object *object, uint64_t offset,
                         uint64_t size, struct byte_sink sink, struct progress *progress, feedfs_error *err)
{
    struct get get = {.call = {.remote = remote,
                               .progress = progress,
                               .offset = offset,
                               .size = size,
                               .etag = version_is_etag(object->version) ? object->version : NULL,
                               .begin = get_begin,
                               .take = get_take,
                               .end = get_end},
                      .object = object,
                      .sink = sink};
    TRY(parse_object(&get.call.address, object->address, err));
    return size > 0 ? call_run(&get.call, err) : FEEDFS_OK;
}
