/* Starting `feedfs serve` for a loader. The loader makes the listening socket itself, so that of all that
 * start together exactly one gets the name, and the rest can connect at once. The settings go in a file of
 * memory, since any user can read a process's arguments. */
#ifndef FEEDFS_FS_SERVE_LAUNCH_H
#define FEEDFS_FS_SERVE_LAUNCH_H

#include "cache/system/affinity.h"
#include "fs/serve/identity.h"

#define LAUNCH_FLAG "for-loaders"
#define LAUNCH_LISTENER_FD 3
#define LAUNCH_ORDERS_FD 4

/* In the file, SOURCE follows it, and then each option's name and value. All these end in a NUL. */
struct orders {
    char version[32];
    char socket[SOCKET_CAPACITY];
    struct digest identity, job;
    struct affinity cores;
};

struct launch {
    pid_t first; /* the program, which forks the server and exits */
    int log;     /* what that writes to standard error */
};

/* `program` is a path, or a name on PATH. Fills in the orders' version. `listener` stays the caller's. */
feedfs_status launch_begin(struct launch *launch, const char *program, int listener, struct orders *orders,
                           const struct engine_options *options, feedfs_error *err);

/* Collects the program, which is killed unless the server `has_answered`. Appends its last line to `said`. */
void launch_end(struct launch *launch, bool has_answered, struct text *said);

/* For the program. `options` gets the loader's, which point into `file`. The caller frees that. */
feedfs_status launch_read_orders(struct orders *orders, struct engine_options *options, struct text *file,
                                 feedfs_error *err);

#endif
