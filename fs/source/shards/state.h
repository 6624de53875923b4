/* The inside of a shard: its files, and indexing and repairing it. */
#ifndef FEEDFS_FS_SOURCE_SHARDS_STATE_H
#define FEEDFS_FS_SOURCE_SHARDS_STATE_H

#include "cache/entry_points.h"
#include "cache/index_writer.h"
#include "cache/system/file.h"
#include "cache/system/parallel.h"
#include "codec/record/frame.h"
#include "fs/source/finding/listing.h"
#include "fs/source/shards/relay.h"
#include "fs/source/shards/shard.h"
#include "fs/source/shards/span.h"
#include "fs/source/storage/input.h"

#define SHARD_CHANGED                                                                                        \
    "the shard has changed since it was indexed; restore it, or mount again to read it as it is now"

/* What the shards of one source share. */
struct shard_context {
    struct store *store; /* this and the next two are as in source_options */
    struct budget *memory;
    bool reindex;
    bool on_store_mount;
    struct storage *storage;
    struct portable *portable;                    /* NULL without a portable index */
    struct budget mapped_indexes, mapped_shards;  /* shards get what the indexes leave of the map limit */
    _Atomic uint64_t index_bytes, mappable_bytes; /* of all shards opened, in whole pages */
    struct ahead *ahead;                          /* used only by fs/source/reading */
    _Atomic uint64_t shards_indexed, repairs, inflate_ns;
    struct progress closing;   /* stopped by source_stop */
    _Atomic int store_failure; /* the errno that last sent an index to memory */
};

struct shard_state {
    struct shard shard;
    struct lazy_file data;    /* the shard, its local copy or its inflated copy */
    struct far_file *far;     /* NULL unless the shard is far */
    struct far_file *fetched; /* the same, unless its records are read from an inflated copy */
    struct lazy_file index;
    struct entry_file entry_points;
    bool mappable; /* its records are small enough for a mapping to beat pread */
    struct span_set spans;
    uint64_t turns_given, turns_over; /* of reading ahead on a mount of a store */
    struct index_header header;
    struct shard_context *shared;
    pthread_mutex_t repair_lock;
    struct digest foreign_stamp;          /* of a later file at this path, found to hold other records */
    uint64_t inode;                       /* of the file when it was opened; 0 if that means nothing */
    const struct catalog_file *described; /* NULL unless it fits a portable index */
    bool is_deferred, import_failed;      /* see deferred.c */
    _Atomic bool is_pending;              /* it is deferred, and its index has not been made yet */
    char path[];
};

struct shard_file {
    const char *name, *path;
    enum compression compression;
    struct meter *meter;  /* of the thread that inflates it; may be NULL */
    struct far_file *far; /* NULL unless it is far */
    _Atomic int *held;    /* see input_place */
    unsigned ways;        /* how many of its pieces may be fetched at once */
    struct tap *tap;      /* for its records; may be NULL */
    bool is_deferred;
};

static inline struct input_place place_of_file(const struct shard_file *file)
{
    return (struct input_place){file->path, file->far, file->held};
}

/* Gives `writer` the records, the damage and, for a compressed shard, the inflated bytes. It ends early, with
 * FEEDFS_OK, when the writer fails. Progress counts bytes of the file. `tap` may be NULL. */
feedfs_status scan_shard(struct input *input, struct index_writer *writer, struct tap *tap,
                         struct meter *meter, struct progress *progress, feedfs_error *err);

/* shard_new uses the store's index, and shard_build scans the file. *out starts as NULL, and the
 * caller frees it also on failure. */
feedfs_status shard_new(struct shard **out, struct shard_context *shared, const struct shard_file *origin,
                        const struct index_header *header, feedfs_error *err);
feedfs_status shard_build(struct shard **out, struct shard_context *shared, const struct shard_file *origin,
                          struct progress *progress, feedfs_error *err);

/* Removes the stored index, after a change of the shard that its stamp does not show. */
void shard_discard_index(const struct shard_state *state);

/* Builds the index and any copy again and switches to them, unless the shard no longer holds the same
 * records. Called with the repair lock held. Its messages leave out the shard's name. Without `progress`,
 * only the source's end stops it. */
feedfs_status shard_rebuild(struct shard_state *state, bool in_memory, struct meter *meter,
                            struct progress *progress, feedfs_error *err);

/* Says how the file differs from the one that was indexed; FEEDFS_OK if its stamp and inode do not. */
feedfs_status shard_unchanged(const struct shard_state *state, feedfs_error *err);

/* The error for a shard that no longer has the records that were indexed, by a portable index or here. */
feedfs_status shard_changed(const struct shard_state *state, feedfs_error *err);

/* The key of the table which notes that the file disagreed with a portable index. */
struct digest shard_stale_key(const char *path, struct digest stamp);

/* Holds a shard to what a portable index says of it, and gives it the stamp of that index's tables. */
void shard_describe(struct shard *shard, const struct catalog_file *file);

/* shard_new for a deferred shard. The path under which its index is stored may be too long: then the first is
 * false, and the second leaves *out NULL. */
bool shard_deferred_path(const char *path, char deferred[PATH_MAX]);
feedfs_status shard_defer(struct shard **out, struct shard_context *shared, const struct shard_file *origin,
                          struct digest stamp, const struct catalog_file *file, feedfs_error *err);

/* Makes a pending shard's index, unless that takes reading the shard. */
bool shard_complete_quickly(struct shard_state *state);

/* These two need the repair lock. The first makes a pending shard's index by any means. The second makes a
 * deferred shard's from its entries in the portable index, if they can be had. */
feedfs_status shard_complete(struct shard_state *state, struct meter *meter, struct progress *progress,
                             feedfs_error *err);
bool shard_import(struct shard_state *state, bool in_memory);

/* Accepts NULL. */
void shard_free(struct shard *shard);

/* Where a record lies, according to an entry that may be damaged. */
struct frame_place {
    uint64_t offset, size; /* of its frame */
    uint32_t checksum;
};

static inline struct frame_place place_of(const uint8_t *entry, uint64_t record)
{
    uint64_t offset = load_u64(entry);
    return (struct frame_place){offset, load_u64(entry + INDEX_ENTRY_BYTES) - offset,
                                index_check_word(load_u32(entry + 8), record)};
}

/* Whether the place lies within the shard and has a possible size. */
static inline bool place_possible(const struct shard_state *state, struct frame_place place)
{
    return place.size >= FRAME_BYTES && place.size <= state->header.largest &&
           place.offset <= state->data.size && place.size <= state->data.size - place.offset;
}

/* Copies `size` bytes of entries, from that of `record` on. */
static inline bool shard_read_entries(struct shard_state *state, uint64_t record, uint8_t *entries,
                                      size_t size)
{
    const uint8_t *index = lazy_file_map(&state->index);
    if (UNLIKELY(!index))
        return (!state->is_pending || shard_complete_quickly(state)) &&
               lazy_file_read(&state->index, entries, size, index_entry_at(record)) == (ssize_t)size;
    memcpy(entries, index + index_entry_at(record), size);
    return true;
}

/* Whether some of its records may have to be fetched. */
static inline bool shard_is_away(const struct shard_state *state)
{
    return state->fetched && !(state->fetched->copy && copy_is_whole(state->fetched->copy));
}

static inline uint64_t shard_mean_frame(const struct shard *shard)
{
    return shard->records ? shard->bytes / shard->records : FRAME_BYTES;
}

#endif
