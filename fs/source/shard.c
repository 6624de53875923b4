#include "fs/source/shard.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "codec/bounds.h"
#include "fs/source/scan.h"

#define LARGEST_MAPPED_FRAME (32 << 10) /* on average */
#define LOCK_POLL_US 20000
#define SCAN_TRIES 3

static struct digest stamp_of(const struct stat *status)
{
    int64_t fields[] = {status->st_size, status->st_mtim.tv_sec, status->st_mtim.tv_nsec,
                        status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
    struct digest stamp = {0};
    digest_add(&stamp, fields, sizeof fields);
    return stamp;
}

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
    struct source *source = state->source;
    char path[PATH_MAX];
    store_key_path(source->options.store, STORE_INDEX, header->key, path);
    if (!lazy_file_init(&state->index, path, index_file_size(header), source->options.memory,
                        &source->mapped_indexes))
        return false;
    bool copied = state->shard.compressed;
    store_key_path(source->options.store, STORE_INFLATED, header->key, path);
    return lazy_file_init(&state->data, copied ? path : state->path,
                          copied ? header->copy_bytes : header->bytes, source->options.memory,
                          &source->mapped_shards);
}

static feedfs_status shard_new(struct shard **out, struct source *source, const char *name, const char *path,
                               const struct index_header *header, feedfs_error *err)
{
    struct shard_state *state = calloc(1, sizeof *state + strlen(path) + 1);
    if (!state)
        return error_nomem(err);
    feedfs_error *damage = header->damage ? malloc(sizeof *damage) : NULL;
    state->shard = (struct shard){.name = name,
                                  .records = header->records,
                                  .bytes = header->bytes,
                                  .contents = header->contents,
                                  .stamp = header->stamp,
                                  .sample_stamp = header->stamp,
                                  .compressed = header->compression != COMPRESSION_NONE,
                                  .damage = damage,
                                  .lost_bytes = header->lost_bytes,
                                  .state = state};
    state->mappable = shard_mean_frame(&state->shard) <= LARGEST_MAPPED_FRAME;
    state->header = *header;
    state->source = source;
    pthread_mutex_init(&state->repair_lock, NULL);
    memcpy(state->path, path, strlen(path) + 1);
    if ((header->damage && !damage) || !init_files(state)) {
        shard_free(&state->shard);
        return error_nomem(err);
    }
    if (damage)
        describe_damage(&state->shard, header, damage);
    source->index_bytes += lazy_file_footprint(&state->index);
    source->mappable_bytes += state->mappable ? lazy_file_footprint(&state->data) : 0;
    store_mark_used(source->options.store, header->key);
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
    pthread_mutex_destroy(&state->repair_lock);
    free((void *)shard->damage);
    free(state);
}

feedfs_status shard_load(struct shard **out, struct source *source, const char *name, const char *path,
                         const struct stat *status, feedfs_error *err)
{
    struct index_header header;
    *out = NULL;
    if (!index_load_header(source->options.store, index_key(path), &header) ||
        !digest_equal(header.stamp, stamp_of(status)))
        return FEEDFS_OK;
    return shard_new(out, source, name, path, &header, err);
}

/* File times advance in ticks, so a second write within the tick of the first leaves the stamp as it was.
 * Once that tick is over, every write shows. */
static void outwait_tick(const struct stat *status)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    double tick = status->st_ctim.tv_nsec ? 0.011 : 2;
    double age =
        difftime(now.tv_sec, status->st_ctim.tv_sec) + (double)(now.tv_nsec - status->st_ctim.tv_nsec) / 1e9;
    if (age >= 0 && age < tick)
        usleep((useconds_t)((tick - age) * 1e6));
}

/* Sets *steady unless the file changed meanwhile. */
static feedfs_status scan_once(const char *path, struct index_writer *writer, bool *steady,
                               struct progress *progress, feedfs_error *err)
{
    struct stat before, after;
    int fd = open_regular(path, &before);
    if (fd < 0)
        return error_sys(err, errno, "cannot open the shard");
    outwait_tick(&before);
    feedfs_status status = scan_shard(fd, (uint64_t)before.st_size, writer, progress, err);
    writer->header.stamp = stamp_of(&before);
    *steady = fstat(fd, &after) == 0 && digest_equal(stamp_of(&after), writer->header.stamp);
    close(fd);
    return status;
}

/* The caller frees *out, also on failure, and looks at its `failure`. */
static feedfs_status write_index(struct index_writer **out, struct source *source,
                                 const struct shard_order *order, bool in_memory, struct progress *progress,
                                 feedfs_error *err)
{
    bool steady = false;
    uint64_t began = clock_ns();
    for (int tries = 0; !steady; tries++) {
        if (tries == SCAN_TRIES)
            return error_set(err, FEEDFS_ERR_IO, "the shard keeps changing; wait until it has been written");
        index_writer_free(*out);
        *out = index_writer_new(in_memory ? NULL : source->options.store, source->options.memory,
                                order->compression);
        if (!*out)
            return error_nomem(err);
        TRY(scan_once(order->path, *out, &steady, progress, err));
    }
    index_writer_finish(*out, order->path);
    if (order->compression != COMPRESSION_NONE)
        source->inflate_ns += clock_ns() - began;
    return FEEDFS_OK;
}

static feedfs_status no_room(struct source *source, const struct shard_order *order, feedfs_error *err)
{
    return error_set(err, FEEDFS_ERR_NOMEM,
                     "its %s cannot be written to the cache folder %s (%s) and does not fit in memory; give "
                     "--cache-dir a writable folder with room, or raise --memory",
                     order->compression == COMPRESSION_NONE ? "index" : "inflated copy",
                     store_folder(source->options.store), strerror(source->store_failure));
}

/* New files take the place of the old, so the sizes must agree even where a header lies about its digests. */
static bool same_records(const struct index_header *a, const struct index_header *b)
{
    return digest_equal(a->contents, b->contents) && digest_equal(a->copy_digest, b->copy_digest) &&
           index_file_size(a) == index_file_size(b) && a->copy_bytes == b->copy_bytes;
}

/* Makes *shard if it is NULL, and otherwise gives it new files. */
static feedfs_status install(struct shard **shard, struct source *source, const struct shard_order *order,
                             struct index_writer *writer, feedfs_error *err)
{
    if (!*shard)
        TRY(shard_new(shard, source, order->name, order->path, &writer->header, err));
    struct shard_state *state = (*shard)->state;
    if (!same_records(&state->header, &writer->header)) {
        state->foreign_stamp = writer->header.stamp;
        return error_set(err, FEEDFS_ERR_IO, SHARD_CHANGED);
    }
    index_writer_publish(writer, &state->index, &state->data);
    return FEEDFS_OK;
}

/* Tries the store, and then memory. */
static feedfs_status build(struct shard **shard, struct source *source, const struct shard_order *order,
                           bool in_memory, struct progress *progress, feedfs_error *err)
{
    for (;; in_memory = true) {
        struct index_writer *writer = NULL;
        feedfs_status status = write_index(&writer, source, order, in_memory, progress, err);
        if (status == FEEDFS_OK && !writer->failure)
            status = install(shard, source, order, writer, err);
        int failure = status == FEEDFS_OK ? writer->failure : 0;
        index_writer_free(writer);
        if (!failure)
            return status;
        if (in_memory)
            return no_room(source, order, err);
        source->store_failure = failure;
    }
}

feedfs_status shard_index(struct shard **out, struct source *source, const struct shard_order *order,
                          struct progress *progress, feedfs_error *err)
{
    struct store *store = source->options.store;
    int lock;
    *out = NULL;
    while ((lock = store_try_lock(store, index_key(order->path))) == STORE_LOCK_BUSY) {
        if (!order->wait)
            return FEEDFS_OK;
        if (!progress_add(progress, 0))
            return error_set(err, FEEDFS_ERR_STOPPED, "indexing was interrupted");
        usleep(LOCK_POLL_US);
    }
    struct stat file;
    feedfs_status status = FEEDFS_OK;
    if (stat(order->path, &file) == 0)
        status = shard_load(out, source, order->name, order->path, &file, err);
    if (*out) {
        progress_add(progress, (uint64_t)file.st_size);
    } else if (status == FEEDFS_OK) {
        status = build(out, source, order, false, progress, err);
        source->shards_indexed += status == FEEDFS_OK;
    }
    store_unlock(store, lock);
    if (status != FEEDFS_OK) {
        shard_free(*out);
        *out = NULL;
        error_prefix(err, "%s", order->name);
    }
    return status;
}

feedfs_status shard_unchanged(const struct shard_state *state, feedfs_error *err)
{
    struct stat status;
    if (stat(state->path, &status) != 0)
        return error_sys(err, errno,
                         errno == ENOENT ? "the shard has vanished since it was indexed"
                                         : "the shard can no longer be reached");
    if (digest_equal(stamp_of(&status), state->header.stamp))
        return FEEDFS_OK;
    if (!state->shard.compressed && (uint64_t)status.st_size < state->header.bytes)
        return error_set(err, FEEDFS_ERR_IO,
                         "the shard has shrunk to %jd bytes since it was indexed; restore it, "
                         "or mount again to read it as it is now",
                         (intmax_t)status.st_size);
    return error_set(err, FEEDFS_ERR_IO, SHARD_CHANGED);
}

feedfs_status shard_rebuild(struct shard_state *state, bool in_memory, feedfs_error *err)
{
    struct stat file;
    if (stat(state->path, &file) != 0 || digest_equal(stamp_of(&file), state->foreign_stamp))
        TRY(shard_unchanged(state, err));
    struct shard *shard = &state->shard;
    struct shard_order order = {
        .name = shard->name, .path = state->path, .compression = state->header.compression};
    TRY(build(&shard, state->source, &order, in_memory, NULL, err));
    state->source->repairs++;
    return FEEDFS_OK;
}
