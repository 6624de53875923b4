/* The samples on disk, for those who look after a cache folder. Safe while others use it. */
#ifndef FEEDFS_CACHE_SAMPLES_INVENTORY_H
#define FEEDFS_CACHE_SAMPLES_INVENTORY_H

#include <time.h>

#include "cache/store.h"

/* The samples of one set of shards under one recipe. */
struct sample_folder {
    const char *name, *path;
    const char *label; /* NULL, with `shards` and `records` 0, if the manifest is damaged */
    uint64_t shards, records, samples, bytes;
    time_t last_use;
    bool in_use;
};

/* `visit` may remove the folder. Returns the errno of a shortage that ended the listing, or 0. */
int inventory_list(struct store *store, void (*visit)(void *context, const struct sample_folder *folder),
                   void *context);

struct inventory_check {
    void (*damaged)(void *context, const char *path, const char *cause);
    bool (*advance)(void *context, uint64_t bytes); /* false stops the check */
    void *context;
};

/* Reads every sample. Returns the errno of a shortage that ended the check, or 0. */
int inventory_verify(struct store *store, const char *name, const struct inventory_check *check);

/* These leave what is in use, and return the bytes freed. inventory_trim takes the longest unused first. Both
 * give up if another process keeps the quota for seconds. */
uint64_t inventory_remove(struct store *store, const char *name);
uint64_t inventory_trim(struct store *store, uint64_t limit);

#endif
