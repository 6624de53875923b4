/* The cache folder. Any number of threads and processes may use one at once. */
#ifndef FEEDFS_CACHE_STORE_H
#define FEEDFS_CACHE_STORE_H

#include <limits.h>

#include "codec/base/digest.h"
#include "codec/base/error.h"

struct store;

/* False for a user without a home. */
bool store_default_folder(char path[PATH_MAX]);

/* A NULL `folder` is the default one. One that overlaps `source` (NULL if there is none) is a usage error.
 * A folder that cannot be written is no error: nothing is then kept, and store_problem says why. */
feedfs_status store_open(struct store **out, const char *folder, const char *source, feedfs_error *err);

/* Accepts NULL. */
void store_close(struct store *store);

/* Why the folder cannot be written, or NULL. */
const char *store_problem(const struct store *store);

/* The errno of the first index, table or sample that this process failed to save, or 0. */
int store_failure(const struct store *store);
void store_note_failure(struct store *store, int failure);

/* Tables are small results of indexing, kept whole under a key and read into private memory. A table that is
 * missing or damaged is a miss, and one that cannot be saved is dropped. The caller frees *bytes, which is
 * followed by READ_SLACK readable bytes. */
bool store_load_table(struct store *store, struct digest key, void **bytes, size_t *size);
void store_save_table(struct store *store, struct digest key, const void *bytes, size_t size);

/* A second place for tables. `load` is asked for those that the folder lacks, and gives NULL or what
 * store_load_table would. `note` gets those of store_note_table. Both are called on any thread. */
struct table_annex {
    void *(*load)(void *context, struct digest key, size_t *size);
    void (*note)(void *context, struct digest key, struct slice bytes);
    void *context;
};

/* {0} is none. No table may be in use meanwhile. */
void store_set_annex(struct store *store, struct table_annex annex);

/* Names a table that opening needs, for a portable index that is being made. Its bytes must follow from its
 * key alone. A table that only helps to make others is not named. */
void store_note_table(struct store *store, struct digest key, const void *bytes, size_t size);

/* Keeps other threads and processes from `key`, so that its work is done once. That only saves work: the lock
 * may not reach other machines, and where none can be had this returns -1. store_unlock accepts any result.
 * To wait for as long as it takes, see fs/source/lock_wait.h. */
#define STORE_LOCK_BUSY (-2)
int store_try_lock(struct store *store, struct digest key);
void store_unlock(int lock);

/* store_try_lock, repeated for about a second. It is for work that the user cannot interrupt. */
int store_lock(struct store *store, struct digest key);

#endif
