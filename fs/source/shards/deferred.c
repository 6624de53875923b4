/* Shards that are opened on the word of a portable index. Their index is *deferred*: it is made when a record
 * is first wanted, under a key of its own, so that a run without the portable index never meets it. */
#include <stdio.h>

#include "fs/source/portable/entries.h"
#include "fs/source/shards/state.h"

bool shard_deferred_path(const char *path, char deferred[PATH_MAX])
{
    return snprintf(deferred, PATH_MAX, "%s" INDEX_DEFERRED_SUFFIX, path) < PATH_MAX;
}

struct digest shard_stale_key(const char *path, struct digest stamp)
{
    struct digest key = index_key(path);
    digest_add_string(&key, "disagrees with a portable index");
    digest_add(&key, &stamp, sizeof stamp);
    return key;
}

feedfs_status shard_changed(const struct shard_state *state, feedfs_error *err)
{
    struct shard_context *shared = state->shared;
    if (!state->described || !shared->portable)
        return error_set(err, FEEDFS_ERR_IO, SHARD_CHANGED);
    store_write_table(shared->store, STORE_TABLE, shard_stale_key(state->path, state->header.stamp), "", 1);
    return error_set(err, FEEDFS_ERR_IO,
                     "the portable index %s is stale: the shard has changed, though not in size. Rebuild the "
                     "index with `feedfs index` (on another machine, with --reindex), or bypass it with "
                     "--reindex",
                     portable_folder(shared->portable));
}

void shard_describe(struct shard *shard, const struct catalog_file *file)
{
    const struct file_facts *facts = &file->facts;
    shard->state->described = file;
    shard->stamp = facts->copy_digest;
    digest_add_string(&shard->stamp, "portable index");
    DIGEST_ADD_NUMBERS(&shard->stamp, facts->size, facts->compression, facts->damage);
    if (facts->bad_count)
        digest_add(&shard->stamp, file->bad, facts->bad_count * sizeof(uint32_t));
}

feedfs_status shard_defer(struct shard **out, struct shard_context *shared, const struct shard_file *origin,
                          struct digest stamp, const struct catalog_file *file, feedfs_error *err)
{
    const struct file_facts *facts = &file->facts;
    char path[PATH_MAX];
    if (!shard_deferred_path(origin->path, path))
        return FEEDFS_OK;
    struct index_header header = {.key = index_key(path),
                                  .stamp = stamp,
                                  .contents = facts->contents,
                                  .copy_digest = facts->copy_digest,
                                  .records = facts->records,
                                  .bytes = facts->bytes,
                                  .largest = facts->largest,
                                  .copy_bytes = facts->copy_bytes,
                                  .compression = facts->compression,
                                  .path_size = (uint32_t)strlen(path)};
    memcpy(header.magic, INDEX_MAGIC, sizeof header.magic);
    header.checksum = index_header_checksum(&header);
    TRY(shard_new(out, shared, origin, &header, err));
    struct shard_state *state = (*out)->state;
    state->is_deferred = true;
    state->is_pending = true;
    lazy_file_hold_back(&state->index, true);
    lazy_file_hold_back(&state->data, state->shard.compressed);
    shard_describe(*out, file);
    return FEEDFS_OK;
}

/* Sets *failure to that of the place where the index was to go. */
static bool import_once(struct shard_state *state, struct store *store, int *failure)
{
    struct shard_context *shared = state->shared;
    struct index_writer *writer = index_writer_new(store, shared->memory, COMPRESSION_NONE);
    if (!writer)
        return false;
    char path[PATH_MAX];
    feedfs_error ignored;
    bool fits = !writer->failure &&
                entries_fetch(shared->portable, &state->described->facts, writer, &ignored) == FEEDFS_OK;
    if (fits) {
        writer->header.stamp = state->header.stamp;
        shard_deferred_path(state->path, path);
        index_writer_finish(writer, path);
        fits = writer->header.checksum == state->header.checksum;
    }
    if (fits)
        index_writer_publish(writer, &state->index, &state->data);
    *failure = writer->failure;
    index_writer_free(writer);
    return fits && !*failure;
}

bool shard_import(struct shard_state *state, bool in_memory)
{
    struct shard_context *shared = state->shared;
    if (!state->is_deferred || state->import_failed || !facts_have_entries(&state->described->facts))
        return false;
    int failure = 0;
    bool imported = import_once(state, in_memory ? NULL : shared->store, &failure);
    if (failure && !in_memory) {
        store_note_failure(shared->store, failure);
        imported = import_once(state, NULL, &failure);
    }
    state->import_failed = !imported;
    return imported;
}

/* The stamp is part of the header, so an inflated copy of an earlier file is not taken. */
static bool is_stored(const struct shard_state *state)
{
    struct index_header stored;
    return index_load_header(state->shared->store, state->header.key, &stored) &&
           stored.checksum == state->header.checksum;
}

static void end_pending(struct shard_state *state)
{
    lazy_file_hold_back(&state->index, false);
    if (state->shard.compressed)
        lazy_file_hold_back(&state->data, false);
    state->is_pending = false;
}

bool shard_complete_quickly(struct shard_state *state)
{
    pthread_mutex_lock(&state->repair_lock);
    if (state->is_pending && (is_stored(state) || shard_import(state, false)))
        end_pending(state);
    pthread_mutex_unlock(&state->repair_lock);
    return !state->is_pending;
}

feedfs_status shard_complete(struct shard_state *state, struct meter *meter, struct progress *progress,
                             feedfs_error *err)
{
    if (!state->is_pending)
        return FEEDFS_OK;
    if (digest_equal(state->foreign_stamp, state->header.stamp) && shard_unchanged(state, NULL) == FEEDFS_OK)
        return shard_changed(state, err);
    int lock = store_lock(state->shared->store, state->header.key);
    feedfs_status status = is_stored(state) ? FEEDFS_OK : shard_rebuild(state, false, meter, progress, err);
    store_unlock(lock);
    if (status == FEEDFS_OK)
        end_pending(state);
    return status;
}
