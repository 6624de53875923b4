/* What the inflaters of all formats share: a window on the file, and how the data ended. */
#ifndef FEEDFS_FS_SOURCE_FINDING_INFLATER_STATE_H
#define FEEDFS_FS_SOURCE_FINDING_INFLATER_STATE_H

#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "fs/source/finding/inflater.h"

struct chunk_buffer {
    uint8_t *bytes;
    size_t capacity;
};

struct snappy_state {
    struct chunk_buffer packed, plain;
    size_t size, given;    /* of the chunk in `plain` */
    uint32_t block_left;   /* Hadoop: what the block's further chunks must hold */
    unsigned empty_blocks; /* in a row */
};

struct inflater {
    struct input *input;
    int failure; /* an errno */
    enum compression compression;
    enum damage damage;
    bool in_stream, ended;
    struct meter *meter;
    uint64_t position, window_at;
    uint64_t sound_position; /* zstd and Snappy: where the last block or chunk that gave bytes ends */
    size_t window_size, read_size;
    struct inflate_state deflate;
    ZSTD_DCtx *zstd;
    struct snappy_state snappy;
    uint8_t window[];
};

/* Ends the data. Only the first call's `damage` counts. */
void inflater_stop(struct inflater *inflater, enum damage damage);

/* The bytes from `position` on that are in the window: none at the end of the file. */
struct slice inflater_peek(struct inflater *inflater);

/* At the end of the file these stop the inflater, and give zeros. The number is little-endian. */
void inflater_take_bytes(struct inflater *inflater, uint8_t *bytes, size_t size);
uint32_t inflater_take(struct inflater *inflater, unsigned size);

/* Whether the file has `size` more bytes. If not, it stops the inflater. */
bool inflater_expect(struct inflater *inflater, uint64_t size);

/* For each family of formats: which of them the bytes start, and a step that makes up to `size` bytes. A step
 * that makes none has moved on in the file, stopped or failed. */
enum compression deflate_form(struct slice head);
enum compression zstd_form(struct slice head);
enum compression snappy_form(struct slice head);
size_t deflate_step(struct inflater *inflater, uint8_t *bytes, size_t size);
size_t zstd_step(struct inflater *inflater, uint8_t *bytes, size_t size);
size_t snappy_step(struct inflater *inflater, uint8_t *bytes, size_t size);

#endif
