/* What the options, the environment and ~/.aws/config say. They are noted once, with paths made absolute,
 * since a daemon changes its folder and a host program may change its variables. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_SETTINGS_H
#define FEEDFS_FS_SOURCE_REMOTE_SETTINGS_H

#include "codec/base/arena.h"
#include "fs/source/remote/remote.h"
#include "fs/source/remote/url.h"

/* A string is NULL if it is not set, and never empty. */
struct settings {
    const char *endpoint;         /* no '/' ends it */
    const char *profile_endpoint; /* for s3:// only */
    const char *region;
    const char *profile, *credentials_file, *config_file;
    const char *command, *folder;
    const char *certificate_file, *certificate_folder;
    char **environment;
    bool anonymous;
    feedfs_error problem; /* unless its status is FEEDFS_OK, no bucket can be read */
    bool out_of_memory;
    struct arena memory;
};

/* Fails for a wrong option, but not for a wrong variable or file, which other sources do not need. */
feedfs_status settings_read(struct settings *settings, const struct remote_options *options,
                            feedfs_error *err);
void settings_free(struct settings *settings);

const char *settings_variable(const struct settings *settings, const char *name);

/* NULL for the web, and for the services' own hosts. */
const char *settings_endpoint(const struct settings *settings, enum scheme scheme);

#endif
