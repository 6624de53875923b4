/* One profile of ~/.aws/credentials or ~/.aws/config. inih does not fit: it cuts a line at 200 bytes, and a
 * session token is longer. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_PROFILE_H
#define FEEDFS_FS_SOURCE_REMOTE_PROFILE_H

#include "codec/base/error.h"
#include "codec/base/string_map.h"

/* Starts as {0}. */
struct profile {
    struct string_map values;
    bool found;
};

/* A `path` that is NULL or missing has no profiles. In a config file they are written [profile NAME]. */
feedfs_status profile_read(struct profile *profile, const char *path, const char *name, bool is_config,
                           feedfs_error *err);

/* NULL if it is missing or empty. `key` is in lower case. */
const char *profile_value(const struct profile *profile, const char *key);

void profile_free(struct profile *profile);

#endif
