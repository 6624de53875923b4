/* The objects under an address, listed as the files of a folder would be. */
#include "cache/system/path.h"
#include "fs/source/finding/listing.h"

struct bucket_search {
    struct listing *listing;
    struct remote *remote;
    const char *source;
    size_t objects; /* also those that are no files */
};

/* Keys that end in a slash stand for folders. */
bool listing_would_show(const char *name)
{
    const char *slash;
    for (; (slash = strchr(name, '/')); name = slash + 1)
        if (name[0] == '.' || string_starts_with(name, "lost+found/"))
            return false;
    return name[0];
}

static const char *keep(struct listing *listing, const char *string, size_t size)
{
    return arena_copy(&listing->strings, string, size);
}

static feedfs_status add_object(void *context, const struct remote_object *object, feedfs_error *err)
{
    struct bucket_search *search = context;
    struct listing *listing = search->listing;
    const char *name = object->address + strlen(listing->folder) + 1;
    search->objects++;
    if (!listing_would_show(name))
        return FEEDFS_OK;
    struct listed file = {.name = keep(listing, name, strlen(name)),
                          .size = object->size,
                          .version = keep(listing, object->version, strlen(object->version))};
    return file.name && file.version && vector_push(&listing->files, file) ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status list_one(struct bucket_search *search, struct progress *progress, feedfs_error *err)
{
    char version[REMOTE_VERSION_BYTES];
    struct remote_object object = {.address = search->source, .version = version};
    TRY(remote_look(search->remote, object.address, &object.size, version, progress, err));
    search->listing->single = true;
    search->listing->folder =
        keep(search->listing, object.address, (size_t)(strrchr(object.address, '/') - object.address));
    return search->listing->folder ? add_object(search, &object, err) : error_nomem(err);
}

static feedfs_status list_download(struct bucket_search *search, struct progress *progress, feedfs_error *err)
{
    struct listing *listing = search->listing;
    const char *source = search->source, *bare = keep(listing, source, address_bare_size(source));
    if (!bare)
        return error_nomem(err);
    const char *slash = strrchr(bare + strlen("https://"), '/');
    if (!slash || !slash[1] || strpbrk(slash, "*{"))
        return error_set(
            err, FEEDFS_ERR_USAGE,
            "%s is not one file, and a web server cannot be listed; name its files under `files` "
            "in a spec, and give the spec's folder as SOURCE",
            bare);
    char version[REMOTE_VERSION_BYTES];
    struct listed file = {.name = slash + 1, .address = keep(listing, source, strlen(source))};
    TRY(remote_look(search->remote, source, &file.size, version, progress, err));
    file.version = keep(listing, version, strlen(version));
    listing->single = true;
    listing->folder = keep(listing, bare, (size_t)(slash - bare));
    bool is_kept = listing->folder && file.address && file.version && vector_push(&listing->files, file);
    return is_kept ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status list_objects(void *context, size_t task, unsigned thread, struct progress *progress,
                                  feedfs_error *err)
{
    (void)task, (void)thread;
    struct bucket_search *search = context;
    struct listing *listing = search->listing;
    const char *source = search->source, *bucket = strstr(source, "://") + strlen("://");
    size_t size = strlen(source);
    while (source + size > bucket && source[size - 1] == '/')
        size--;
    bool may_be_object = !source[size] && strchr(bucket, '/');
    if (address_is_https(source))
        return list_download(search, progress, err);
    char *prefix = arena_copy(&listing->strings, source, size + 1);
    if (!prefix || !(listing->folder = keep(listing, source, size)))
        return error_nomem(err);
    prefix[size] = '/';
    feedfs_status status = remote_list(search->remote, prefix, add_object, search, progress, err);
    if (status != FEEDFS_OK) { /* one may be allowed to read an object, and not to list the bucket */
        bool is_object =
            may_be_object && err->sys_errno == EACCES && list_one(search, progress, NULL) == FEEDFS_OK;
        return is_object ? FEEDFS_OK : status;
    }
    bool is_whole_bucket = !memchr(bucket, '/', (size_t)(source + size - bucket));
    if (search->objects > 0 || is_whole_bucket)
        return FEEDFS_OK;
    if (may_be_object) {
        status = list_one(search, progress, err);
        if (status == FEEDFS_OK || err->sys_errno != ENOENT)
            return status;
    }
    return error_sys(err, ENOENT, "cannot read %s (%s)", source,
                     strpbrk(source, "*?") ? "SOURCE is a folder or an object; a glob goes in `files`"
                                           : "the bucket has no such object, and none under that prefix");
}

feedfs_status listing_read_bucket(struct listing *listing, struct remote *remote, const char *source,
                                  const struct reporter *reporter, feedfs_error *err)
{
    TRY(address_check(source, err));
    struct bucket_search search = {listing, remote, source, 0};
    return parallel_run(
        &(struct parallel_work){list_objects, &search, 1, 1, reporter, "listing the bucket", 1}, err);
}
