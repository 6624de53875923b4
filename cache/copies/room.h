/* The disk space of all local copies in a cache folder, whichever process made them. Copies that are in use
 * are never removed, so a room that is too small keeps what it has. Thread-safe. */
#ifndef FEEDFS_CACHE_COPIES_ROOM_H
#define FEEDFS_CACHE_COPIES_ROOM_H

#include <pthread.h>
#include <stdatomic.h>

#include "cache/folder.h"

struct copy_room {
    struct store *store;
    uint64_t limit;
    pthread_mutex_t lock;
    _Atomic uint64_t used;          /* when this process last looked */
    _Atomic uint64_t full_until_ns; /* it does not look for room before then */
    _Atomic bool was_full;
};

/* A quarter of the free space, counting copies as free. In a folder that cannot be written, what they have.
 */
uint64_t copy_room_default_limit(struct store *store);

/* Removes unused copies that are past the limit. */
void copy_room_init(struct copy_room *room, struct store *store, uint64_t limit);

/* False if taking room has lately failed. */
bool copy_room_is_open(const struct copy_room *room);

/* Whether it is open and was not full at the last look, so that one may plan on it. */
bool copy_room_seems_free(const struct copy_room *room);

/* For a while, after a write has failed. */
void copy_room_close(struct copy_room *room);

/* Allocates the start of a range of a copy's file: all of it, or else a multiple of `unit`. Returns how many
 * bytes. */
uint64_t copy_room_take(struct copy_room *room, int fd, uint64_t offset, uint64_t size, uint64_t unit);

#endif
