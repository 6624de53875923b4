/* The file that says what a folder's samples were made from. docs/cache.md has the fields. */
#ifndef FEEDFS_CACHE_SAMPLES_ROSTER_H
#define FEEDFS_CACHE_SAMPLES_ROSTER_H

#include "cache/samples/files.h"

struct roster {
    struct digest recipe;
    struct sample_shard_id *shards;
    size_t count;
    const char *label;
    void *storage; /* of a roster that was read */
};

struct digest roster_digest(const struct roster *roster);
void roster_folder_name(const struct roster *roster, char name[FOLDER_NAME_SIZE]);
uint64_t roster_bytes(const struct roster *roster);

/* Returns an errno. */
int roster_write(const struct roster *roster, const struct store *store);

/* Whether its folder has it whole. */
bool roster_is_stored(const struct roster *roster, const struct store *store);

/* False if it is missing, damaged or not the one that the folder's name promises. */
bool roster_read(struct roster *roster, const struct store *store, const char *folder_name);
void roster_free(struct roster *roster);

#endif
