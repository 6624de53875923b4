#include "fs/source/source.h"

#include <assert.h>
#include <stdlib.h>

#include "cache/system/kept_descriptor.h"
#include "cache/system/path.h"
#include "fs/source/matching.h"
#include "fs/source/storage/store_mounts.h"

feedfs_status source_open(struct source **out, const struct source_options *options, feedfs_error *err)
{
    struct source *source = calloc(1, sizeof *source);
    *out = NULL;
    if (!source)
        return error_nomem(err);
    source->options = *options;
    source->options.path = source->options.index = NULL; /* the caller's to free */
    source->shared = (struct shard_context){.store = options->store,
                                            .memory = options->memory,
                                            .reindex = options->reindex,
                                            .mapped_indexes.limit = options->map_limit};
    feedfs_status status = storage_open(&source->shared.storage, &options->storage, options->store, err);
    if (status == FEEDFS_OK)
        status =
            listing_read(&source->listing, source->shared.storage, options->path, options->reporter, err);
    source->shared.on_store_mount =
        status == FEEDFS_OK && !path_is_address(options->path) && is_on_store_mount(source->listing.folder);
    if (source->shared.on_store_mount && !options->storage.has_local_copy)
        reporter_notice(options->reporter, "SOURCE is on a mount of a bucket, where shuffling is slow; give "
                                           "--local-copy SIZE, or the bucket's address as SOURCE");
    if (status == FEEDFS_OK)
        status = matching_open(source, options->index, err);
    if (status == FEEDFS_OK) {
        source->candidates = calloc(source->listing.files.count + 1, sizeof *source->candidates);
        source->shared.ahead = ahead_new(&source->shared);
        if (!source->candidates || !source->shared.ahead)
            status = error_nomem(err);
    }
    for (size_t i = 0; status == FEEDFS_OK && i < source->listing.files.count; i++)
        source->candidates[i].file = &source->listing.files.items[i];
    if (status == FEEDFS_OK)
        *out = source;
    else
        source_close(source);
    return status;
}

void source_stop(struct source *source)
{
    if (!source)
        return;
    source->shared.closing.stop = true;
    storage_stop(source->shared.storage);
}

void source_close(struct source *source)
{
    if (!source)
        return;
    source_stop(source);
    ahead_free(source->shared.ahead);
    for (size_t i = 0; source->candidates && i < source->listing.files.count; i++) {
        shard_free(source->candidates[i].shard);
        if (source->candidates[i].has_held)
            descriptor_drop(&source->candidates[i].held);
    }
    matching_close(source);
    for (size_t i = 0; i < source->addressed.count; i++)
        shard_free(((struct candidate *)source->addressed.entries[i].value)->shard);
    string_map_free(&source->addressed);
    free(source->candidates);
    listing_free(&source->listing);
    storage_close(source->shared.storage);
    free(source);
}

const struct source_options *source_settings(const struct source *source)
{
    return &source->options;
}

struct storage *source_storage(const struct source *source)
{
    return source->shared.storage;
}

struct workspace *source_workspace(const struct source *source)
{
    return source->options.workspace;
}

const char *source_folder(const struct source *source)
{
    return source->listing.folder;
}

bool source_next_passed_over(const struct source *source, size_t *cursor, struct passed_over *out)
{
    while (*cursor < source->listing.files.count) {
        const struct candidate *candidate = &source->candidates[(*cursor)++];
        *out = (struct passed_over){candidate->file->name, candidate->passed_over, candidate->file->original};
        if (out->reason)
            return true;
    }
    return false;
}

struct source_usage source_usage(const struct source *source)
{
    uint64_t mappable =
        min_u64(source->shared.index_bytes + source->shared.mappable_bytes, source->options.map_limit);
    return (struct source_usage){.shards_indexed = source->shared.shards_indexed,
                                 .repairs = source->shared.repairs,
                                 .inflate_ns = source->shared.inflate_ns,
                                 .mapped_bytes =
                                     source->shared.mapped_shards.used + source->shared.mapped_indexes.used,
                                 .mappable_bytes = mappable,
                                 .storage = storage_usage(source->shared.storage)};
}

struct reader *source_new_reader(struct source *source, struct meter *meter)
{
    return reader_new(source->shared.ahead, meter);
}

struct reader *source_reader_on_loan(struct source *source, struct loan *loan, struct progress *progress)
{
    struct reader *reader = source_new_reader(source, &loan->meter);
    if (reader) {
        loan_open(loan, source->options.workspace, reader_shed, reader);
        reader_watch(reader, progress);
    }
    return reader;
}

bool source_is_slow(const struct source *source)
{
    return ahead_is_slow(source->shared.ahead);
}

bool source_wants_announcements(const struct source *source)
{
    return source_is_slow(source) && ahead_wants_more(source->shared.ahead);
}

bool source_wants_long_runs(const struct source *source)
{
    return source->shared.on_store_mount && storage_has_room(source->shared.storage);
}

void source_read_ahead(struct source *source, struct shard *shard, uint64_t first, uint64_t count,
                       enum announcement kind)
{
    assert(first <= shard->records && count <= shard->records - first);
    ahead_announce(source->shared.ahead, (struct record_run){shard, first, count}, kind);
}
