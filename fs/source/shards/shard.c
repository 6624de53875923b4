#include "fs/source/shards/state.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "codec/base/bounds.h"

#define LARGEST_MAPPED_FRAME (32 << 10) /* on average */
#define SCAN_TRIES 3
#define KERNEL_TICK_NS UINT64_C(11000000)
#define COARSE_TICK_NS (2 * NS_PER_SECOND) /* of a file system that keeps whole seconds */

static void describe_damage(const struct shard *shard, const struct index_header *header, feedfs_error *err)
{
    static const char *const causes[DAMAGE_KINDS] = {
        [DAMAGE_LENGTH] = "the record's length fails its checksum, so no later record can be found",
        [DAMAGE_CUT] = "the file is cut short (truncated) in this record; was it written to its end?",
        [DAMAGE_TOO_MANY] = "a shard may hold at most 4294967295 records; split it",
        [DAMAGE_STREAM_CUT] = "the compressed data is cut short (truncated); was it written to its end?",
        [DAMAGE_STREAM_INVALID] = "the compressed data is damaged and cannot be inflated past here",
        [DAMAGE_STREAM_CHECKSUM] = "the compressed data before here fails its checksum",
        [DAMAGE_STREAM_TAIL] = "the compressed data ends here and is followed by other bytes",
        [DAMAGE_STREAM_DICTIONARY] =
            "the zstd data needs a dictionary; decompress it first, with `zstd -d -D`",
    };
    if (header->damage == DAMAGE_TOO_LONG)
        error_format(err, FEEDFS_ERR_DATA, 0, "its length is %" PRIu64 " bytes, past the limit of %" PRIu64,
                     header->claimed_length, MAX_RECORD_BYTES);
    else
        error_format(err, FEEDFS_ERR_DATA, 0, "%s", causes[header->damage]);
    error_prefix(err, "%s: record %" PRIu64 " at byte %" PRIu64, shard->name, header->records, header->bytes);
}

static bool init_files(struct shard_state *state)
{
    const struct index_header *header = &state->header;
    struct shard_context *shared = state->shared;
    char path[PATH_MAX];
    store_key_path(shared->store, STORE_INDEX, header->key, path);
    if (!lazy_file_init(&state->index, path, index_file_size(header), shared->memory,
                        &shared->mapped_indexes))
        return false;
    /* Refuse an index of other contents: the records of a replaced shard would pass its checks. */
    state->index.label_at = offsetof(struct index_header, contents);
    state->index.label = header->contents;
    bool inflated = state->shard.compressed;
    const struct copy *copy = state->fetched ? state->fetched->copy : NULL;
    store_key_path(shared->store, copy ? STORE_COPY : STORE_INFLATED, copy ? copy->key : header->key, path);
    return lazy_file_init(&state->data, inflated || copy ? path : state->path,
                          inflated ? header->copy_bytes : header->bytes, shared->memory,
                          &shared->mapped_shards);
}

feedfs_status shard_new(struct shard **out, struct shard_context *shared, const struct shard_file *origin,
                        const struct index_header *header, feedfs_error *err)
{
    const char *path = origin->path;
    struct shard_state *state = calloc(1, sizeof *state + strlen(path) + 1);
    if (!state)
        return error_nomem(err);
    feedfs_error *damage = header->damage ? malloc(sizeof *damage) : NULL;
    state->shard = (struct shard){.name = origin->name,
                                  .records = header->records,
                                  .bytes = header->bytes,
                                  .contents = header->contents,
                                  .stamp = header->stamp,
                                  .sample_stamp = header->stamp,
                                  .compressed = header->compression != COMPRESSION_NONE,
                                  .damage = damage,
                                  .lost_bytes = header->lost_bytes,
                                  .entry_points = &state->entry_points,
                                  .state = state};
    entry_file_init(&state->entry_points, shared->store, header->key, header->contents);
    state->mappable = shard_mean_frame(&state->shard) <= LARGEST_MAPPED_FRAME;
    state->header = *header;
    state->shared = shared;
    state->far = origin->far;
    state->fetched = state->shard.compressed ? NULL : origin->far;
    pthread_mutex_init(&state->repair_lock, NULL);
    memcpy(state->path, path, strlen(path) + 1);
    if ((header->damage && !damage) || !init_files(state)) {
        shard_free(&state->shard);
        return error_nomem(err);
    }
    if (origin->held && !state->shard.compressed)
        state->data.fd = atomic_exchange(origin->held, -1);
    if (damage)
        describe_damage(&state->shard, header, damage);
    shared->index_bytes += lazy_file_footprint(&state->index);
    shared->mappable_bytes += state->mappable ? lazy_file_footprint(&state->data) : 0;
    store_mark_used(shared->store, header->key);
    *out = &state->shard;
    return FEEDFS_OK;
}

void shard_free(struct shard *shard)
{
    if (!shard)
        return;
    struct shard_state *state = shard->state;
    lazy_file_close(&state->data);
    lazy_file_close(&state->index);
    entry_file_close(&state->entry_points);
    pthread_mutex_destroy(&state->repair_lock);
    free((void *)shard->damage);
    free(state);
}

/* File times advance in ticks, so a second write within the tick of the first leaves the stamp as it was.
 * This waits until that tick is over, after which every write shows. */
static void outwait_tick(const struct stat *status)
{
    uint64_t tick_ns = status->st_ctim.tv_nsec ? KERNEL_TICK_NS : COARSE_TICK_NS;
    uint64_t now = clock_read_ns(CLOCK_REALTIME), changed = timespec_to_ns(status->st_ctim);
    if (now >= changed && now - changed < tick_ns)
        usleep((useconds_t)((changed + tick_ns - now) / 1000));
}

/* Sets *steady unless the file changed meanwhile. */
static feedfs_status scan_once(struct shard_context *shared, const struct shard_file *origin,
                               struct index_writer *writer, bool *steady, struct progress *progress,
                               feedfs_error *err)
{
    struct input input;
    if (!input_open(&input, place_of_file(origin), progress))
        return error_sys(err, errno, "cannot open the shard");
    if (!origin->far)
        outwait_tick(&input.status);
    /* A compressed shard is not read again, so only its inflated copy is kept. */
    input_read_through(&input, origin->ways, shared->memory, origin->compression == COMPRESSION_NONE);
    feedfs_status status = scan_shard(&input, writer, origin->tap, origin->meter, progress, err);
    writer->header.stamp = input.stamp;
    *steady = input_is_steady(&input);
    input_close(&input);
    return status;
}

/* The caller frees *out, also on failure, and looks at its `failure`. */
static feedfs_status write_index(struct index_writer **out, struct shard_context *shared,
                                 const struct shard_file *origin, bool in_memory, struct progress *progress,
                                 feedfs_error *err)
{
    bool steady = false;
    uint64_t began = clock_ns();
    for (int tries = 0; !steady; tries++) {
        if (tries == SCAN_TRIES)
            return error_set(err, FEEDFS_ERR_IO, "the shard keeps changing; wait until it has been written");
        index_writer_free(*out);
        *out = index_writer_new(in_memory ? NULL : shared->store, shared->memory, origin->compression);
        if (!*out)
            return error_nomem(err);
        TRY(scan_once(shared, origin, *out, &steady, progress, err));
    }
    char deferred[PATH_MAX];
    bool is_deferred = origin->is_deferred && shard_deferred_path(origin->path, deferred);
    index_writer_finish(*out, is_deferred ? deferred : origin->path);
    if (origin->compression != COMPRESSION_NONE)
        shared->inflate_ns += clock_ns() - began;
    return FEEDFS_OK;
}

static feedfs_status no_room(struct shard_context *shared, const struct shard_file *origin, feedfs_error *err)
{
    const char *file = origin->compression == COMPRESSION_NONE ? "index" : "inflated copy";
    if (errno_is_limit(shared->store_failure))
        return error_sys(err, shared->store_failure,
                         "its %s does not fit in --memory, and cannot be written to the cache folder %s",
                         file, store_folder(shared->store));
    return error_set(err, FEEDFS_ERR_NOMEM,
                     "its %s cannot be written to the cache folder %s (%s) and does not fit in memory; give "
                     "--cache-dir a writable folder with room, or raise --memory",
                     file, store_folder(shared->store), strerror(shared->store_failure));
}

/* New files take the place of the old, so the sizes must agree even where a header lies about its digests. */
static bool same_records(const struct index_header *a, const struct index_header *b)
{
    return digest_equal(a->contents, b->contents) && digest_equal(a->copy_digest, b->copy_digest) &&
           index_file_size(a) == index_file_size(b) && a->copy_bytes == b->copy_bytes;
}

static bool is_stored(const struct shard_context *shared, const struct index_header *header)
{
    struct index_header stored;
    return index_load_header(shared->store, header->key, &stored) && stored.checksum == header->checksum;
}

void shard_discard_index(const struct shard_state *state)
{
    if (is_stored(state->shared, &state->header))
        unlink(state->index.path);
}

/* Makes *shard if it is NULL, and otherwise gives it new files. */
static feedfs_status install(struct shard **shard, struct shard_context *shared,
                             const struct shard_file *origin, struct index_writer *writer, feedfs_error *err)
{
    bool is_new = !*shard;
    if (is_new)
        TRY(shard_new(shard, shared, origin, &writer->header, err));
    if (is_new && !shared->reindex && is_stored(shared, &writer->header))
        return FEEDFS_OK; /* the stored index has turned out to fit the file */
    struct shard_state *state = (*shard)->state;
    if (!same_records(&state->header, &writer->header) || (state->is_deferred && writer->header.damage)) {
        state->foreign_stamp = writer->header.stamp;
        if (digest_equal(writer->header.stamp, state->header.stamp))
            shard_discard_index(state);
        return shard_changed(state, err);
    }
    shared->shards_indexed += is_new;
    index_writer_publish(writer, &state->index, &state->data);
    return FEEDFS_OK;
}

/* Tries the store, and then memory. */
static feedfs_status build(struct shard **shard, struct shard_context *shared,
                           const struct shard_file *origin, bool in_memory, struct progress *progress,
                           feedfs_error *err)
{
    for (;; in_memory = true) {
        struct index_writer *writer = NULL;
        feedfs_status status = write_index(&writer, shared, origin, in_memory, progress, err);
        if (status == FEEDFS_OK && !writer->failure)
            status = install(shard, shared, origin, writer, err);
        int failure = status == FEEDFS_OK ? writer->failure : 0;
        if (status == FEEDFS_ERR_IO && !in_memory && err && errno_is_limit(err->sys_errno))
            failure = err->sys_errno; /* the drafts may have taken the last descriptors */
        index_writer_free(writer);
        if (!failure)
            return status;
        if (in_memory)
            return no_room(shared, origin, err);
        shared->store_failure = failure;
        store_note_failure(shared->store, failure);
    }
}

feedfs_status shard_build(struct shard **out, struct shard_context *shared, const struct shard_file *origin,
                          struct progress *progress, feedfs_error *err)
{
    TRY(build(out, shared, origin, false, progress, err));
    /* An earlier file's index that could not be replaced must not serve the next mount. */
    const struct shard_state *state = (*out)->state;
    struct index_header stored;
    if (state->index.in_memory && index_load_header(shared->store, state->header.key, &stored) &&
        stored.checksum != state->header.checksum)
        unlink(state->index.path);
    return FEEDFS_OK;
}

feedfs_status shard_unchanged(const struct shard_state *state, feedfs_error *err)
{
    struct stat status;
    if (far_is_object(state->far))
        return FEEDFS_OK; /* every fetch is of the version that was indexed */
    if (stat(state->path, &status) != 0)
        return error_sys(err, errno,
                         errno == ENOENT ? "the shard has vanished since it was indexed"
                                         : "the shard can no longer be reached");
    if (digest_equal(file_stamp(&status), state->header.stamp) &&
        (!state->inode || status.st_ino == state->inode))
        return FEEDFS_OK;
    if (!state->shard.compressed && (uint64_t)status.st_size < state->header.bytes)
        return error_set(err, FEEDFS_ERR_IO,
                         "the shard has shrunk to %jd bytes since it was indexed; restore it, "
                         "or mount again to read it as it is now",
                         (intmax_t)status.st_size);
    return error_set(err, FEEDFS_ERR_IO, SHARD_CHANGED);
}

feedfs_status shard_rebuild(struct shard_state *state, bool in_memory, struct meter *meter,
                            struct progress *progress, feedfs_error *err)
{
    struct stat file;
    if (stat(state->path, &file) != 0 || digest_equal(file_stamp(&file), state->foreign_stamp))
        TRY(shard_unchanged(state, err));
    struct shard *shard = &state->shard;
    struct shard_file origin = {.name = shard->name,
                                .path = state->path,
                                .compression = state->header.compression,
                                .meter = meter,
                                .far = state->far,
                                .is_deferred = state->is_deferred};
    feedfs_status status = FEEDFS_OK;
    if (!shard_import(state, in_memory))
        status = build(&shard, state->shared, &origin, in_memory, progress ?: &state->shared->closing, err);
    if (status != FEEDFS_OK)
        return status == FEEDFS_ERR_STOPPED ? error_set(err, status, "interrupted") : status;
    state->shared->repairs += !state->is_pending || state->import_failed;
    return FEEDFS_OK;
}
