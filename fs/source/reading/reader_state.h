/* What the quick path in reader.c and the careful one in recover.c share. */
#ifndef FEEDFS_FS_SOURCE_READING_READER_STATE_H
#define FEEDFS_FS_SOURCE_READING_READER_STATE_H

#include "fs/source/reading/ahead.h"
#include "fs/source/reading/reader.h"
#include "fs/source/shards/state.h"

#define MOST_RUN_RECORDS 8192

struct reader {
    struct ahead *ahead;
    const struct kernels *kernels;
    const struct pace *pace;
    uint8_t *buffer;
    size_t capacity;
    struct meter *meter;
    unsigned untimed; /* reads from mappings until the next is timed */
    struct read_timer timer;
    struct progress *progress;
    feedfs_error fetch_failure; /* of the read in progress */

    /* Of passes through shards on slow storage. */
    uint64_t passed_bytes;
    struct record_run announced;

    /* The neighbours that the buffer holds, and their entries. */
    const struct shard *run_shard;
    uint64_t run_first, run_count, run_offset, run_size;
    uint8_t entries[MOST_RUN_RECORDS * INDEX_ENTRY_BYTES + 8];
};

/* Makes the buffer hold `size` bytes, and forgets what it held. */
bool reader_reserve(struct reader *reader, size_t size);

enum verdict {
    FRAME_GOOD,
    FRAME_BAD_PAYLOAD, /* all else agrees with the index */
    FRAME_MISMATCH,
    FRAME_UNREADABLE,
};

static inline enum verdict check_frame(const struct kernels *kernels, const uint8_t *frame,
                                       struct frame_place place)
{
    uint64_t length = place.size - FRAME_BYTES;
    if (load_u64(frame) != length || load_u32(frame + FRAME_HEADER_BYTES + length) != place.checksum ||
        !frame_header_valid(kernels, frame))
        return FRAME_MISMATCH;
    return frame_checksum(kernels, frame + FRAME_HEADER_BYTES, length) == place.checksum ? FRAME_GOOD
                                                                                         : FRAME_BAD_PAYLOAD;
}

static inline struct slice payload_of(const uint8_t *frame, struct frame_place place)
{
    return (struct slice){frame + FRAME_HEADER_BYTES, place.size - FRAME_BYTES};
}

/* reader_read for a record that the quick path could not read, for whatever reason. */
__attribute__((cold)) feedfs_status reader_recover(struct reader *reader, struct shard_state *state,
                                                   uint64_t record, struct slice *payload, feedfs_error *err);

#endif
