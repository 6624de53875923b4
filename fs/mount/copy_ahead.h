/* On the copy route, fills the page cache with a reader's next files while it works on this one. */
#ifndef FEEDFS_FS_MOUNT_COPY_AHEAD_H
#define FEEDFS_FS_MOUNT_COPY_AHEAD_H

#include "fs/mount/server.h"

/* NULL without memory. */
struct copy_ahead *copy_ahead_new(struct mount *mount);

/* Waits for the copies under way, and cancels the rest. Accepts NULL. */
void copy_ahead_free(struct copy_ahead *ahead);

/* A reader has `opened` the file at `place`, and moves by `stride` batches. The copy is made by this thread
 * if its batch is ready, and otherwise by the worker that finishes it. */
void copy_ahead_follow(struct copy_ahead *ahead, fuse_ino_t opened, struct place place, uint64_t stride);

#endif
