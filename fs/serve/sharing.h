/* Joining the server that has a loader's settings, after starting it if there is none. */
#ifndef FEEDFS_FS_SERVE_SHARING_H
#define FEEDFS_FS_SERVE_SHARING_H

#include "fs/serve/member.h"

/* `program` may be NULL, for $FEEDFS or else the feedfs on PATH. After a failure, *is_obstacle says that it
 * lies in sharing itself, so that an engine in this process may still open. */
feedfs_status sharing_begin(struct member *member, const struct engine_options *options, const char *program,
                            bool *is_obstacle, feedfs_error *err);

#endif
