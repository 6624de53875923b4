/* The file that names the recipe and shards of a folder's samples. docs/formats.md has the fields. */
#ifndef FEEDFS_CACHE_SAMPLES_MANIFEST_H
#define FEEDFS_CACHE_SAMPLES_MANIFEST_H

#include "cache/samples/files.h"

struct manifest {
    struct digest recipe;
    struct sample_shard_id *shards;
    size_t count;
    const char *label;
    void *storage; /* of a manifest that was read */
};

struct digest manifest_digest(const struct manifest *manifest);
void manifest_folder_name(const struct manifest *manifest, char name[FOLDER_NAME_SIZE]);
uint64_t manifest_bytes(const struct manifest *manifest);

/* Returns an errno. */
int manifest_write(const struct manifest *manifest, const struct store *store);

/* Whether its folder has a sound copy of it. */
bool manifest_is_stored(const struct manifest *manifest, const struct store *store);

/* False if it is missing, damaged or not the one that the folder's name promises. */
bool manifest_read(struct manifest *manifest, const struct store *store, const char *folder_name);
void manifest_free(struct manifest *manifest);

#endif
