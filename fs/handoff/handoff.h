/* Serves an engine's batches to libfeedfs as descriptors over a Unix socket, from one thread of its own. */
#ifndef FEEDFS_FS_HANDOFF_HANDOFF_H
#define FEEDFS_FS_HANDOFF_HANDOFF_H

#include "codec/base/text.h"
#include "fs/engine/engine.h"

/* The extended attribute of each view's folder, "@" forms included, that leads clients to the server. */
#define HANDOFF_XATTR "user.feedfs.handoff"

struct handoff;

/* A server does not survive fork, so start it afterwards. Descriptors on their way to clients count against
 * RLIMIT_NOFILE, up to 16 for each. Its requests' `reader` numbers have the top bit set. */
feedfs_status handoff_start(struct handoff **out, struct engine *engine, feedfs_error *err);

/* Accepts NULL. Ends every request that the server made, so call it before engine_close. */
void handoff_stop(struct handoff *server);

/* The socket's name and the token that lets a client in. Whoever knows it can read the data. */
const char *handoff_address(const struct handoff *server);

/* The value of HANDOFF_XATTR for the view's folder. */
void handoff_describe_view(const struct handoff *server, const struct view *view, struct text *out);

/* Batches sent so far. Thread-safe, as are the two above. */
uint64_t handoff_count(const struct handoff *server);

#endif
