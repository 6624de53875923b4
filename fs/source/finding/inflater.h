/* Inflates a GZIP or ZLIB file, with every member or stream in it, a piece at a time. */
#ifndef FEEDFS_FS_SOURCE_FINDING_INFLATER_H
#define FEEDFS_FS_SOURCE_FINDING_INFLATER_H

#include "cache/index.h"

struct inflater;

/* By the first three bytes; COMPRESSION_NONE if they are neither. */
enum compression compression_of(const uint8_t *head);

/* Borrows `fd`, and reads it `read_size` bytes at a time. It is one block from malloc, or NULL. */
struct inflater *inflater_new(int fd, enum compression compression, size_t read_size);

/* Gives fewer than `size` bytes only at the end of the data. -1 with errno if the file cannot be read. */
ssize_t inflater_read(struct inflater *inflater, uint8_t *bytes, size_t size);

/* Why the data ended: DAMAGE_NONE at a clean end. */
enum damage inflater_damage(const struct inflater *inflater);

/* How much of the file it has used. */
uint64_t inflater_position(const struct inflater *inflater);

#endif
