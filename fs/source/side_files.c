#include "fs/source/side_files.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "fs/source/state.h"

#define DEFAULT_SPEC "feedfs.yaml"

struct side_read {
    struct storage *storage;
    struct remote_object object; /* it has no version if the listing does not tell */
    uint64_t limit;
    struct text *out;
};

/* The object's name in the listing, or NULL if that would not have it anyway. */
static const char *listed_name(const struct listing *listing, const char *address)
{
    size_t size = strlen(listing->folder);
    if (listing->single || strncmp(address, listing->folder, size) != 0 || address[size] != '/')
        return NULL;
    return listing_would_show(address + size + 1) ? address + size + 1 : NULL;
}

static feedfs_status read_object(void *context, size_t task, unsigned thread, struct progress *progress,
                                 feedfs_error *err)
{
    (void)task, (void)thread;
    const struct side_read *read = context;
    feedfs_status status =
        storage_read_object(read->storage, read->object, read->limit, read->out, progress, err);
    if (status == FEEDFS_ERR_IO && err->sys_errno == EFBIG)
        return error_set(err, FEEDFS_ERR_SPEC, "%.*s is larger than the limit of %" PRIu64 " MiB",
                         BARE(read->object.address), read->limit >> 20);
    return status;
}

static feedfs_status fetch(void *context, const char *address, uint64_t limit, struct text *out,
                           feedfs_error *err)
{
    const struct source *source = context;
    const struct listing *listing = &source->listing;
    struct side_read read = {source_storage(source), {.address = address}, limit, out};
    const char *name = listed_name(listing, address);
    if (name) {
        size_t place = listing_find(listing, name);
        if (place == listing->files.count)
            return error_sys(err, ENOENT, "cannot read %s", address);
        read.object.size = listing->files.items[place].size;
        read.object.version = listing->files.items[place].version;
    }
    return parallel_run(&(struct parallel_work){.task = read_object,
                                                .context = &read,
                                                .tasks = 1,
                                                .reporter = source->options.reporter,
                                                .activity = "fetching a file",
                                                .total = 1},
                        err);
}

struct fetcher source_fetcher(struct source *source)
{
    return (struct fetcher){.fetch = fetch, .context = source};
}

bool source_find_spec(const struct source *source, const char *given, struct text *path)
{
    if (!path_is_address(given)) {
        text_printf(path, "%s/" DEFAULT_SPEC, given);
        return lstat(text_string(path), &(struct stat){0}) == 0;
    }
    const struct listing *listing = &source->listing;
    text_printf(path, "%s/" DEFAULT_SPEC, listing->folder);
    return !listing->single && listing_find(listing, DEFAULT_SPEC) < listing->files.count;
}
