/* Going into the background. The fork comes first, since threads do not survive one. The foreground process
 * stays until the daemon is ready, so that it can exit with the daemon's failure. */
#ifndef FEEDFS_TOOLS_CLI_DAEMON_H
#define FEEDFS_TOOLS_CLI_DAEMON_H

#include "codec/base/error.h"
#include "codec/base/vector.h"

struct daemon {
    int ready_fd;
    VECTOR(int) inherited; /* the caller's descriptors past the standard three */
};

/* Succeeds only in the new process, which still has the caller's descriptors and folder. The first process
 * passes signals on, and exits with 0 at daemon_detach or else as the new one does. */
feedfs_status daemon_fork(struct daemon *daemon, feedfs_error *err);

/* Closes the caller's descriptors but for `keep`, which may be -1, and has the first process exit. */
feedfs_status daemon_detach(struct daemon *daemon, int keep, feedfs_error *err);

void daemon_free(struct daemon *daemon);

#endif
