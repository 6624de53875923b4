/* The files of the disk cache. Under its root, each set of shards has one folder for each recipe:
 *
 *   RECIPE-SHARDS/roster     the manifest: the shards, in the order in which segments number them
 *                 lock       share-locked by each user; its mtime is the time of the last use
 *                 ID.use     stands for one user, also to machines that do not see its lock
 *                 ID.seg     a published segment, which never changes
 *                 ID.tmp     one being written, locked by its writer
 *
 * Nothing with another name is ever read, counted or removed. */
#ifndef FEEDFS_CACHE_SAMPLES_FILES_H
#define FEEDFS_CACHE_SAMPLES_FILES_H

#include <dirent.h>

#include "cache/folder.h"
#include "cache/samples/samples.h"

#define MANIFEST_FILE "roster"
#define FOLDER_NAME_SIZE (2 * DIGEST_HEX_SIZE)
#define SEGMENT_NAME_SIZE (DIGEST_HEX_SIZE + 4)

/* A name of "" is the root. -1 on failure. */
int folder_open(const struct store *store, const char *name);

void folder_file_path(const struct store *store, const char *name, const char *file, char path[PATH_MAX]);
int folder_open_file(const struct store *store, const char *name, const char *file);

/* As store_create. */
int folder_create_file(const struct store *store, const char *name, const char *file);

enum name_kind { NAME_FOLDER, NAME_SEGMENT, NAME_TEMPORARY, NAME_USER };

struct names {
    struct dirent **entries;
    size_t count;
    int shortage; /* the errno of a shortage that hid the files, or 0 */
};

/* Last name first, which for segments is newest first. Empty on failure. */
struct names names_list(int folder, enum name_kind kind);
struct names folder_list(const struct store *store, const char *name, enum name_kind kind);
void names_free(struct names *names);

void segment_path(const struct store *store, const char *name, struct digest id, enum name_kind kind,
                  char path[PATH_MAX]);

/* One process's use of a folder. Starts as FOLDER_UNUSED. */
struct folder_use {
    int lock, mark;
    struct digest id; /* of the mark */
};

#define FOLDER_UNUSED ((struct folder_use){.lock = -1, .mark = -1})

/* Makes the folder if need be, and keeps it until folder_leave. Calling it again mends a use whose files have
 * been removed. */
void folder_enter(struct store *store, const char *name, struct folder_use *use);
void folder_leave(struct store *store, const char *name, struct folder_use *use);

bool folder_is_in_use(const struct store *store, const char *name);

struct folder_size {
    uint64_t bytes; /* with what writers have reserved */
    int64_t last_use_ns;
    int shortage; /* as in struct names */
};

/* With `sweep`, first removes the files of writers that died. That needs the quota's lock. */
struct folder_size folder_measure(const struct store *store, const char *name, bool sweep);

/* Unless the folder is in use, removes its segments, newest first, until at least `bytes` are gone, and the
 * folder with the last of them. Returns how many bytes went. The caller holds the quota. */
uint64_t folder_shrink(const struct store *store, const char *name, uint64_t bytes);

#endif
