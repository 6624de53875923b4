/* Inflates a compressed file, with every member, frame or block in it, a piece at a time. */
#ifndef FEEDFS_FS_SOURCE_FINDING_INFLATER_H
#define FEEDFS_FS_SOURCE_FINDING_INFLATER_H

#include "cache/index.h"
#include "codec/base/meter.h"
#include "fs/source/storage/input.h"

struct inflater;

/* By the first bytes of a file, of which 64 are enough; COMPRESSION_NONE if they fit none. ZLIB's header is
 * short, and Hadoop's and TensorFlow's Snappy have none, so other files pass for those now and then. */
enum compression compression_of(struct slice head);

/* "zstd", "Snappy" and so on. */
const char *compression_name(enum compression compression);

/* Borrows `input`, and reads it `read_size` bytes at a time. `meter`, which may be NULL, counts the memory
 * whose size the file decides: zstd's window and Snappy's chunks. NULL if out of memory. */
struct inflater *inflater_new(struct input *input, enum compression compression, size_t read_size,
                              struct meter *meter);

/* Accepts NULL. */
void inflater_free(struct inflater *inflater);

/* Gives fewer than `size` bytes only at the end of the data. -1 with errno if the file cannot be read, and
 * with ENOMEM if the meter or the system refuses memory. */
ssize_t inflater_read(struct inflater *inflater, uint8_t *bytes, size_t size);

/* Why the data ended: DAMAGE_NONE at a clean end. */
enum damage inflater_damage(const struct inflater *inflater);

/* How much of the file it has used. */
uint64_t inflater_position(const struct inflater *inflater);

#endif
