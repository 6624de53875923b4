/* What a loader and a server must agree in, and the socket names at which they meet. */
#ifndef FEEDFS_FS_SERVE_IDENTITY_H
#define FEEDFS_FS_SERVE_IDENTITY_H

#include "fs/engine/options.h"

#define SOCKET_CAPACITY 108 /* of a socket's path, or of "@" and an abstract name, with the NUL */

/* Servers that differ only in what no name may show take the first free one of so many names. */
#define IDENTITY_NAMES 8

struct identity {
    struct digest source; /* SOURCE's place alone */
    struct digest shown;  /* this build, the settings, and the state of each file. Any user can list names */
    struct digest whole;  /* with what may be secret: addresses, the spec's text, commands and keys */
    bool is_private;      /* it names a pipe or a descriptor of this process, which no other can read again */
};

/* Looks at the spec, the files that it names and the shards that it may read, with the caller's own rights.
 * `view` and `sharers` do not count. It fails if `is_private`, and then leaves what is private unread. */
feedfs_status identity_find(struct identity *out, const struct engine_options *options, feedfs_error *err);

/* Differs between containers, and between a scheduler's jobs and steps, which are killed as a whole. */
struct digest identity_of_job(void);

/* The name for a server that was started by hand, and for one that a job's loaders start for a view. */
void identity_name_by_hand(const struct identity *identity, unsigned number, char name[SOCKET_CAPACITY]);
void identity_name_in_job(const struct identity *identity, struct digest job, const char *view,
                          unsigned number, char name[SOCKET_CAPACITY]);

/* Appends the names of this user's servers of `source`, with spaces between, and returns their number. */
size_t identity_list_servers(const char *source, struct text *names);

#endif
