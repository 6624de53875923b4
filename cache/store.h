/* The cache folder. Any number of threads and processes may use one at once. */
#ifndef FEEDFS_CACHE_STORE_H
#define FEEDFS_CACHE_STORE_H

#include <limits.h>

#include "codec/digest.h"
#include "codec/error.h"

struct store;

/* False for a user without a home. */
bool store_default_folder(char path[PATH_MAX]);

/* A NULL `folder` is the default one. One that overlaps `source` (NULL if there is none) is a usage error.
 * A folder that cannot be written is no error: nothing is then kept, and store_problem says why. */
feedfs_status store_open(struct store **out, const char *folder, const char *source, feedfs_error *err);

/* Accepts NULL. */
void store_close(struct store *store);

/* NULL if there is none. */
const char *store_problem(const struct store *store);

/* Tables are small results of indexing, kept whole under a key and read into private memory. A table that is
 * missing or damaged is a miss, and one that cannot be saved is dropped. The caller frees *bytes, which is
 * followed by READ_SLACK readable bytes. */
bool store_load_table(struct store *store, struct digest key, void **bytes, size_t *size);
void store_save_table(struct store *store, struct digest key, const void *bytes, size_t size);

/* Waits until no other thread or process holds `key`, so that its work is done once. The kernel releases the
 * lock of a process that dies. Where locks cannot be had this returns -1 at once, which store_unlock accepts.
 */
int store_lock(struct store *store, struct digest key);
void store_unlock(struct store *store, int lock);

/* As store_lock, but returns STORE_LOCK_BUSY instead of waiting. */
#define STORE_LOCK_BUSY (-2)
int store_try_lock(struct store *store, struct digest key);

#endif
