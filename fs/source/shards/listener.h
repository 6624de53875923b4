/* Whoever wants to see a shard's records while it is scanned for its index, to save reading them again.
 * Listening only saves work: it may miss pieces or whole shards, and it never makes a scan fail. */
#ifndef FEEDFS_FS_SOURCE_SHARDS_LISTENER_H
#define FEEDFS_FS_SOURCE_SHARDS_LISTENER_H

#include "cache/system/parallel.h"
#include "codec/record/frame.h"
#include "fs/source/shards/shard.h"

/* Neighbouring records, at least one. */
struct scan_piece {
    uint64_t first, count;
    uint64_t offset;     /* in the shard, after inflating */
    struct slice frames; /* the checksum of each length is replaced: 1 if the payload fits its own, else 0 */
    const struct progress *progress;
};

/* Takes the next record off a copy of a piece's `frames`, and says whether it passed its checksum. The
 * payload is followed by READ_SLACK readable bytes. */
static inline bool scan_piece_next(struct slice *frames, struct slice *payload)
{
    const uint8_t *frame = frames->data;
    *payload = (struct slice){frame + FRAME_HEADER_BYTES, load_u64(frame)};
    frames->data += payload->size + FRAME_BYTES;
    frames->size -= payload->size + FRAME_BYTES;
    return load_u32(frame + 8);
}

/* Whether the user has interrupted the work. */
static inline bool scan_piece_is_stopped(const struct scan_piece *piece)
{
    return atomic_load_explicit(&piece->progress->stop, memory_order_relaxed);
}

/* The shards of one selection, with or without an index. */
struct scan_list {
    const char **names; /* in bytewise order; the strings live as long as the source */
    size_t count;
    uint64_t bytes; /* of their files */
};

struct scan_listener {
    /* Called on the selecting thread, and only if some shard has no index. False hears nothing. */
    bool (*prepare)(struct scan_listener *listener, struct scan_list shards);

    /* The others are called on any thread. This gives the state for one scan, or NULL to hear none of it. */
    void *(*begin)(struct scan_listener *listener, const char *name);

    /* Gets the first piece alone, and then several at once in any order. False hears no more of this scan.
     * It must not wait for the workspace, since the scan may have borrowed from it. */
    bool (*take)(void *state, const struct scan_piece *piece);

    /* Frees the state. `shard` is NULL if the pieces turned out to be of no use. Otherwise other processes
     * still wait for the shard, so they will find what this puts in the store. */
    void (*end)(void *state, struct shard *shard);
};

#endif
