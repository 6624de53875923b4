/* The bytes of a segment file: frames, each one sample, then a table of them and a footer. docs/formats.md
 * has the fields. */
#ifndef FEEDFS_CACHE_SAMPLES_SEGMENT_H
#define FEEDFS_CACHE_SAMPLES_SEGMENT_H

#include "codec/base/digest.h"

#define SEGMENT_VERSION 1
#define SEGMENT_BYTES (UINT64_C(256) << 20) /* no frame starts past this */
#define SEGMENT_MAX_ROWS (UINT32_C(1) << 20)
#define FRAME_COMPRESSED (UINT32_C(1) << 31)
#define MAX_SAMPLE_ON_DISK (FRAME_COMPRESSED - 1)

struct segment_row {
    uint32_t shard; /* its place in the folder's manifest */
    uint32_t record;
    uint32_t stored; /* the payload's size, with FRAME_COMPRESSED if it is a zstd frame */
};

/* Followed by the payload, and by zeros up to a multiple of 8. */
struct frame {
    uint32_t checksum;
    struct segment_row row;
};

struct segment_footer {
    char magic[8];
    uint32_t version, rows;
    struct digest manifest;
    uint64_t table_checksum;
};

static inline uint32_t row_size(struct segment_row row)
{
    return row.stored & ~FRAME_COMPRESSED;
}

static inline uint64_t frame_bytes(struct segment_row row)
{
    return sizeof(struct frame) + round_up(row_size(row), 8);
}

static inline uint64_t segment_tail_bytes(uint64_t rows)
{
    return rows * sizeof(struct segment_row) + sizeof(struct segment_footer);
}

/* Starts the checksums of one shard's frames, so that a frame is good in no other shard or recipe. */
uint32_t frame_seed(struct digest recipe, struct digest contents);

uint32_t segment_frame_checksum(const struct frame *frame, const void *payload, uint32_t seed);

/* Whether `bytes`, aligned to 8, start with a whole frame whose checksum holds. */
bool frame_is_sound(struct slice bytes, uint32_t seed);

/* Writes the table and the footer, which must end the file. Returns an errno. */
int segment_write_tail(int fd, uint64_t offset, const struct segment_row *rows, uint32_t count,
                       struct digest manifest);

enum segment_state {
    SEGMENT_SOUND,
    SEGMENT_DAMAGED,
    SEGMENT_UNREADABLE, /* by this process, just now: the file may be fine */
};

/* The table of a published segment, whose frames lie end to end from offset 0. The caller frees *rows. */
enum segment_state segment_read_table(int fd, struct digest manifest, struct segment_row **rows,
                                      uint32_t *count);

/* How many rows the footer claims, or 0. */
uint32_t segment_count_rows(int fd);

#endif
