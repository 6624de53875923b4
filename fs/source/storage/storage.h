/* Where a source's files lie: in a file system, or in a store. A file is *far* if it is fetched, not opened:
 * an object of a store, or any file of which there is to be a local copy. Thread-safe. */
#ifndef FEEDFS_FS_SOURCE_STORAGE_STORAGE_H
#define FEEDFS_FS_SOURCE_STORAGE_STORAGE_H

#include "cache/store.h"
#include "codec/base/text.h"
#include "fs/source/remote/remote.h"

struct storage;

struct storage_options {
    struct remote_options remote;
    uint64_t local_copy; /* bytes */
    bool has_local_copy;
};

/* Contacts nothing. Without a `store` it keeps no copies. */
feedfs_status storage_open(struct storage **out, const struct storage_options *options, struct store *store,
                           feedfs_error *err);

/* Makes all fetches, now and later, fail soon with FEEDFS_ERR_STOPPED. Accepts NULL. */
void storage_stop(struct storage *storage);

/* Frees its far files too. Accepts NULL. */
void storage_close(struct storage *storage);

struct remote *storage_remote(const struct storage *storage);

/* Says that a first batch is ready, so that from now on throughput counts for more than delay. */
void storage_note_start(struct storage *storage);

/* Whether anything was fetched in the last seconds. */
bool storage_is_fetching(const struct storage *storage);

/* Whether what is fetched now is likely to be kept. */
bool storage_has_room(const struct storage *storage);

/* Appends a file or an object, past the local copy. One that is missing fails with ENOENT, and one of more
 * than `limit` bytes with EFBIG. The message names it. */
feedfs_status storage_read_whole(struct storage *storage, const char *path, uint64_t limit, struct text *out,
                                 feedfs_error *err);

/* The same for an object. It is looked at first if it has no `version`. `progress` may be NULL. */
feedfs_status storage_read_object(struct storage *storage, struct remote_object object, uint64_t limit,
                                  struct text *out, struct progress *progress, feedfs_error *err);

struct storage_usage {
    struct remote_usage remote;
    uint64_t fetched_bytes; /* of far files */
    uint64_t copy_bytes, copy_limit;
    bool copy_is_full;
};

struct storage_usage storage_usage(const struct storage *storage);

#endif
