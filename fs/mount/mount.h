/* Serves an engine's batches as a FUSE file system. libfuse prints its own complaints on standard error. */
#ifndef FEEDFS_FS_MOUNT_MOUNT_H
#define FEEDFS_FS_MOUNT_MOUNT_H

#include "fs/engine/engine.h"

#define COPY_ALTERNATIVE ", or read with feedfs.Loader or libfeedfs" /* follows any remedy for copies */

struct mount;

/* What it points to must outlive the mount. */
struct mount_options {
    const char *point;               /* absolute, or /dev/fd/N for a descriptor that is mounted already */
    const char *label;               /* what the mount table shows as the source */
    const char *fuse_options;        /* separated by commas; may be "" */
    bool copy_only;                  /* never use passthrough */
    const struct reporter *reporter; /* may be NULL */
};

/* Checks the options and mounts nothing yet, so it can come before the slow opening of an engine. */
feedfs_status mount_new(struct mount **out, const struct mount_options *options, feedfs_error *err);

/* Mounts. Readers wait until mount_serve. From here on SIGINT, SIGTERM and SIGHUP end the serving. */
feedfs_status mount_attach(struct mount *mount, struct engine *engine, feedfs_error *err);

/* Returns when the file system is unmounted, or at one of those signals. */
feedfs_status mount_serve(struct mount *mount, feedfs_error *err);

/* Unmounts if need be, and lets go of the engine. Accepts NULL. */
void mount_free(struct mount *mount);

#endif
