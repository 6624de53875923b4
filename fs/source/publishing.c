/* A source's part in making a portable index: what is to be said of each file, and which must be read for it.
 */
#include "fs/source/publishing.h"

#include <stdio.h>
#include <unistd.h>

#include "fs/source/finding/names.h"
#include "fs/source/matching.h"
#include "fs/source/portable/entries.h"

static bool was_found_stale(struct store *store, const char *path, struct digest stamp)
{
    return store_table_intact(store, shard_stale_key(path, stamp));
}

static bool had_other_stamp(struct store *store, const char *path, struct digest stamp)
{
    struct index_header header;
    return index_load_header(store, index_key(path), &header) && !digest_equal(header.stamp, stamp);
}

static bool is_newer_than_catalog(const struct portable *portable, const char *path)
{
    char catalog[PATH_MAX];
    struct stat file, index;
    return snprintf(catalog, sizeof catalog, "%s/" CATALOG_NAME, portable_folder(portable)) < PATH_MAX &&
           stat(catalog, &index) == 0 && stat(path, &file) == 0 &&
           timespec_to_ns(file.st_mtim) >= timespec_to_ns(index.st_mtim);
}

bool candidate_is_doubted(const struct candidate *candidate, const struct source *source, const char *path)
{
    struct store *store = source->options.store;
    char deferred[PATH_MAX];
    return was_found_stale(store, path, candidate->stamp) || had_other_stamp(store, path, candidate->stamp) ||
           (shard_deferred_path(path, deferred) && had_other_stamp(store, deferred, candidate->stamp)) ||
           is_newer_than_catalog(source->shared.portable, path);
}

static struct digest bad_records_key(const struct shard *shard)
{
    struct digest key = shard->state->header.key;
    digest_add_string(&key, "bad payloads 1");
    shard_add_to_key(&key, shard);
    return key;
}

static feedfs_status find_bad_records(struct candidate *candidate, struct source *source, record_numbers *bad,
                                      struct progress *progress, feedfs_error *err)
{
    struct store *store = source->options.store;
    struct shard *shard = candidate->shard;
    const char *path = shard->state->path;
    struct digest key = bad_records_key(shard);
    size_t size = 0;
    if (candidate->was_known && !was_found_stale(store, path, candidate->stamp) &&
        (bad->items = store_read_table(store, STORE_TABLE, key, &size))) {
        bad->count = size / sizeof *bad->items;
        return FEEDFS_OK;
    }
    /* `reindex` has just checked them all, and a bad one would have changed the stamp of the samples. */
    if (!source->options.reindex || !digest_equal(shard->sample_stamp, shard->state->header.stamp))
        TRY(shard_check_payloads(source, shard, &(struct payload_check){0}, bad, progress, err));
    if (bad->failed)
        return error_nomem(err);
    candidate->was_read = true;
    store_write_table(store, STORE_TABLE, key, bad->count ? (void *)bad->items : "",
                      bad->count * sizeof *bad->items);
    char mark[PATH_MAX];
    store_key_path(store, STORE_TABLE, shard_stale_key(path, candidate->stamp), mark);
    unlink(mark);
    return FEEDFS_OK;
}

static struct catalog_file *new_description(const struct candidate *candidate, const record_numbers *bad)
{
    const struct index_header *header = &candidate->shard->state->header;
    struct catalog_file *file = malloc(sizeof *file + bad->count * sizeof *bad->items);
    if (!file)
        return NULL;
    *file = (struct catalog_file){.facts = {.size = candidate->size,
                                            .contents = header->contents,
                                            .copy_digest = header->copy_digest,
                                            .records = header->records,
                                            .bytes = header->bytes,
                                            .largest = header->largest,
                                            .copy_bytes = header->copy_bytes,
                                            .bad_count = (uint32_t)bad->count,
                                            .compression = header->compression,
                                            .damage = header->damage},
                                  .name = candidate->file->name,
                                  .what = "",
                                  .bad = (const uint8_t *)(file + 1)};
    if (bad->count)
        memcpy(file + 1, bad->items, bad->count * sizeof *bad->items);
    return file;
}

feedfs_status candidate_describe(struct candidate *candidate, struct source *source,
                                 struct progress *progress, feedfs_error *err)
{
    if (!digest_equal(candidate->shard->state->header.stamp, candidate->stamp))
        return error_set(err, FEEDFS_ERR_IO, "the shard is changing; wait until it has been written");
    record_numbers bad = {0};
    feedfs_status status = find_bad_records(candidate, source, &bad, progress, err);
    if (status == FEEDFS_OK && !(candidate->made = new_description(candidate, &bad)))
        status = error_nomem(err);
    vector_free(&bad);
    TRY(status);
    shard_describe(candidate->shard, candidate->made);
    candidate->standing = STANDING_FITS;
    return FEEDFS_OK;
}

/* Called with the repair lock held. */
static feedfs_status print_entries(struct shard_state *state, struct text *out, feedfs_error *err)
{
    const struct file_facts *facts = &state->described->facts;
    TRY(shard_complete(state, NULL, NULL, err));
    feedfs_status status = entries_print(facts, &state->index, out, err);
    if (status != FEEDFS_ERR_DATA)
        return status;
    text_clear(out);
    TRY(shard_rebuild(state, false, NULL, NULL, err));
    return entries_print(facts, &state->index, out, err);
}

static feedfs_status add_entries(void *context, size_t task, unsigned thread, struct progress *progress,
                                 feedfs_error *err)
{
    (void)thread;
    struct source *source = context;
    const struct candidate *candidate = source_candidate(source, task);
    if (!progress_add(progress, 1))
        return FEEDFS_ERR_STOPPED;
    if (candidate->standing != STANDING_FITS ||
        !facts_have_entries(&candidate->shard->state->described->facts))
        return FEEDFS_OK;
    struct shard_state *state = candidate->shard->state;
    struct text bytes = {0};
    pthread_mutex_lock(&state->repair_lock);
    feedfs_status status = print_entries(state, &bytes, err);
    pthread_mutex_unlock(&state->repair_lock);
    if (status == FEEDFS_OK)
        status = draft_add_entries(source->options.draft, state->shard.contents, text_slice(&bytes), err);
    else
        error_prefix(err, "%s", candidate->file->name);
    text_free(&bytes);
    return status;
}

/* Only a file that is named as another kind is vouched for: any other might yet be written over by a shard.
 */
static bool is_surely_other(const struct candidate *candidate)
{
    bool is_regular = !digest_equal(candidate->stamp, (struct digest){0});
    return is_regular && !candidate->unreadable && candidate->passed_over &&
           candidate->passed_over == candidate->sniffed.what && candidate->sniffed.likeness == NO_TFRECORD &&
           name_is_foreign(candidate->file->name);
}

static void list_files(const struct source *source, struct catalog *catalog, struct published *totals)
{
    for (size_t i = 0; i < source_candidate_count(source); i++) {
        const struct candidate *candidate = source_candidate(source, i);
        if (candidate->standing == STANDING_FITS) {
            vector_push(&catalog->files, *candidate->shard->state->described);
            totals->shards++;
            totals->shards_read += candidate->was_read;
            totals->records += candidate->shard->records;
        } else if (is_surely_other(candidate)) {
            vector_push(&catalog->files, (struct catalog_file){.facts.size = candidate->size,
                                                               .name = candidate->file->name,
                                                               .what = candidate->sniffed.what});
        }
    }
}

/* A file that is no TFRecord, and that the spec keeps clear of, must not stand in the way. */
static feedfs_status add_other_shards(struct source *source, feedfs_error *err)
{
    struct shard_list all;
    feedfs_status status = source_select_all(source, &all, err);
    free((void *)all.shards);
    if (status != FEEDFS_ERR_DATA && !(status == FEEDFS_ERR_IO && err->sys_errno == EACCES))
        return status;
    reporter_notice(source->options.reporter, "warning: only the spec's shards are in the index: %s",
                    err->message);
    return FEEDFS_OK;
}

feedfs_status source_publish(struct source *source, struct published *totals, feedfs_error *err)
{
    *totals = (struct published){0};
    TRY(add_other_shards(source, err));
    TRY(parallel_run(&(struct parallel_work){.task = add_entries,
                                             .context = source,
                                             .tasks = source_candidate_count(source),
                                             .threads = source->options.threads,
                                             .reporter = source->options.reporter,
                                             .activity = "writing the index",
                                             .total = source_candidate_count(source)},
                     err));
    struct catalog catalog = {0};
    list_files(source, &catalog, totals);
    catalog_sort_files(&catalog);
    feedfs_status status = catalog.files.failed
                               ? error_nomem(err)
                               : draft_finish(source->options.draft, &catalog, &totals->files, err);
    catalog_free(&catalog);
    return status;
}
