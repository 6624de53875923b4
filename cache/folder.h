/* The files of a store, for the code that keeps things in it:
 *
 *     FOLDER/v1/index/KEY      a shard's record index
 *     FOLDER/v1/inflated/KEY   a compressed shard's plain copy
 *     FOLDER/v1/copies/KEY     what has been fetched of a file in a store
 *     FOLDER/v1/seen/KEY       a table of the files that an index was found to fit
 *     FOLDER/v1/jpeg/KEY       the entry points of a shard's JPEGs
 *     FOLDER/v1/tables/KEY     a table
 *     FOLDER/v1/samples/...    decoded samples
 *     FOLDER/v1/tmp/KEY        a draft, locked by its writer
 *     FOLDER/v1/users/KEY      the keys that one process has in use, locked by it
 *     FOLDER/v1/locks          an empty file with a lockable byte for each store_lock
 *
 * KEY is a digest in hex; in tmp/ and users/ its low half is the owner (cache/owner.h). Nothing with another
 * name is ever listed or removed. Any of it may vanish at any time, so files are reached by path, and folders
 * are made again when they are needed. */
#ifndef FEEDFS_CACHE_FOLDER_H
#define FEEDFS_CACHE_FOLDER_H

#include <limits.h>
#include <sys/stat.h>

#include "cache/store.h"

#define STORE_VERSION "v1"

enum store_kind {
    STORE_INDEX,
    STORE_INFLATED,
    STORE_JPEG,
    STORE_TABLE,
    STORE_SAMPLES,
    STORE_DRAFT,
    STORE_USER,
    STORE_SEEN,
    STORE_COPY
};

/* FOLDER, absolute; "" if there is none. */
const char *store_folder(const struct store *store);

/* `name` may hold slashes, or be "" for the kind's folder. Gives "" if there is no folder. */
void store_path(const struct store *store, enum store_kind kind, const char *name, char path[PATH_MAX]);
void store_key_path(const struct store *store, enum store_kind kind, struct digest key, char path[PATH_MAX]);

/* Opens a path of the store for reading and writing, making it and its folders if need be. `flags` are added
 * to open's. What is made is private to the user, unless FOLDER is setgid and writable by its group. */
int store_create(const struct store *store, const char *path, int flags);

/* A name for a new file. Its high half is the time, and its low half the owner (cache/owner.h). */
struct digest store_new_id(const struct store *store);

/* A file that nobody sees until it is whole. One whose writer died is removed by a later store_open. */
struct store_draft {
    int fd; /* readable and writable */
    struct digest name;
};

/* These two return an errno. A draft stays open, published or not, until store_draft_end. */
int store_draft_begin(struct store *store, struct store_draft *draft);
int store_draft_publish(struct store *store, struct store_draft *draft, const char *path);
void store_draft_end(struct store *store, struct store_draft *draft);

/* Marks the files named `key` as in use until the store is closed or the process dies. One descriptor serves
 * all marks. */
void store_mark_used(struct store *store, struct digest key);

/* The room that a file takes. Entry points and local copies have holes, which do not count. */
static inline uint64_t store_file_bytes(enum store_kind kind, const struct stat *file)
{
    if (kind == STORE_COPY)
        return (uint64_t)file->st_blocks * 512;
    return min_u64(file->st_size, kind == STORE_JPEG ? (uint64_t)file->st_blocks * 512 : UINT64_MAX);
}

struct store_entry {
    enum store_kind kind;
    struct digest key;
    const char *path;
    uint64_t bytes; /* of a file; 0 for a folder */
    time_t modified;
    bool in_use;
};

/* Visits the files and folders of a kind that are named KEY, in no set order. `visit` may remove them. */
feedfs_status store_list(struct store *store, enum store_kind kind,
                         void (*visit)(void *context, const struct store_entry *entry), void *context,
                         feedfs_error *err);

/* As store_load_table and store_save_table, for any kind that has a table's format. Nothing is marked as
 * used. */
void *store_read_table(struct store *store, enum store_kind kind, struct digest key, size_t *size);
int store_write_table(struct store *store, enum store_kind kind, struct digest key, const void *bytes,
                      size_t size);

/* Whether store_load_table would take this table; if not, errno may name a shortage. For indexes and inflated
 * copies see cache/index.h. */
bool store_table_intact(struct store *store, struct digest key);

/* Removes what dead processes left behind. */
void store_sweep(struct store *store);

#endif
