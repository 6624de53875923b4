/* A shard's profile as its scan leaves it in the store, for whichever process goes on to infer. */
#ifndef FEEDFS_FS_INFER_STORED_PROFILE_H
#define FEEDFS_FS_INFER_STORED_PROFILE_H

#include "fs/infer/repeats.h"

/* Starts as {0}. */
struct stored_profile {
    struct data_profile profile;
    uint64_t threshold; /* as in struct repeats: `signs` has every one up to it */
    VECTOR(struct repeat_sign) signs;
};

/* `integer_ranges` is the profiler's. One that cannot be saved is dropped. */
void stored_profile_save(const struct stored_profile *stored, struct store *store, const struct shard *shard,
                         bool integer_ranges);

/* False if there is none, or no memory for it. Free it in any case. */
bool stored_profile_load(struct stored_profile *stored, struct store *store, const struct shard *shard,
                         bool integer_ranges);

void stored_profile_free(struct stored_profile *stored);

#endif
