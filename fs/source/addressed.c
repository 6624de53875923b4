/* The files that patterns name by an https:// address. They lie outside the listing, so no other pattern
 * picks them. The name of each is its bare address. */
#include "codec/base/address.h"
#include "fs/source/finding/address_patterns.h"
#include "fs/source/state.h"

struct addressed {
    struct candidate candidate; /* first, so that the map's values serve as candidates */
    struct listed file;         /* it has a version once the server has answered */
    char version[REMOTE_VERSION_BYTES];
    char address[];
};

struct claiming {
    struct source *source;
    const char *query; /* of the pattern at hand, with its "?"; or "" */
    VECTOR(struct addressed *) unknown;
};

static feedfs_status claim(void *context, const char *name, feedfs_error *err)
{
    struct claiming *claiming = context;
    struct string_map *all = &claiming->source->addressed;
    struct addressed *addressed =
        string_map_add(all, slice_of(name), sizeof *addressed + strlen(name) + strlen(claiming->query) + 1);
    if (!addressed)
        return error_nomem(err);
    if (!addressed->candidate.file) {
        stpcpy(stpcpy(addressed->address, name), claiming->query);
        addressed->file = (struct listed){.name = (const char *)all->entries[all->count - 1].key.data,
                                          .address = addressed->address};
        addressed->candidate.file = &addressed->file;
    }
    if (strcmp(addressed->address + strlen(name), claiming->query) != 0)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "files: %s is named with two different queries; feedfs tells files apart by what "
                         "comes before the ?, so give it one query",
                         name);
    bool is_unknown = addressed->candidate.claim == CLAIM_NONE && !addressed->file.version;
    addressed->candidate.claim = CLAIM_NAMED;
    return !is_unknown || vector_push(&claiming->unknown, addressed) ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status look(void *context, size_t task, unsigned thread, struct progress *progress,
                          feedfs_error *err)
{
    (void)thread;
    const struct claiming *claiming = context;
    struct addressed *addressed = claiming->unknown.items[task];
    struct listed *file = &addressed->file;
    feedfs_status status = remote_look(storage_remote(source_storage(claiming->source)), file->address,
                                       &file->size, addressed->version, progress, err);
    progress_add(progress, 1);
    if (status == FEEDFS_OK)
        file->version = addressed->version;
    if (status != FEEDFS_ERR_IO || err->sys_errno != ENOENT)
        return status;
    const char *query = file->address + strlen(file->name);
    return error_set(
        err, FEEDFS_ERR_SPEC, "files: the server has no %s%s", file->name,
        *query && !strchr(query, '=') ? "; a ? in an address starts its query, and is no wildcard" : "");
}

static feedfs_status claim_and_look(struct claiming *claiming, const char *const *patterns,
                                    size_t pattern_count, feedfs_error *err)
{
    for (size_t i = 0; i < pattern_count; i++) {
        claiming->query = patterns[i] + address_bare_size(patterns[i]);
        if (address_is_https(patterns[i]))
            TRY(address_pattern_expand(patterns[i], claim, claiming, err));
    }
    return parallel_run(&(struct parallel_work){.task = look,
                                                .context = claiming,
                                                .tasks = claiming->unknown.count,
                                                .threads = remote_most_requests(),
                                                .reporter = claiming->source->options.reporter,
                                                .activity = "asking for files",
                                                .total = claiming->unknown.count},
                        err);
}

feedfs_status source_claim_addresses(struct source *source, const char *const *patterns, size_t pattern_count,
                                     feedfs_error *err)
{
    for (size_t i = 0; i < source->addressed.count; i++)
        ((struct candidate *)source->addressed.entries[i].value)->claim = CLAIM_NONE;
    struct claiming claiming = {.source = source};
    feedfs_status status = claim_and_look(&claiming, patterns, pattern_count, err);
    vector_free(&claiming.unknown);
    return status;
}
