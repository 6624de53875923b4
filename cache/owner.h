/* Tells whether the process that made a file has ended. A lock that is held shows that it lives, but a free
 * one proves nothing: NFS's nolock and Lustre's localflock keep locks within a node. So a file's name holds
 * its owner. An owner on this machine is looked up in /proc; any other must keep touching its files. */
#ifndef FEEDFS_CACHE_OWNER_H
#define FEEDFS_CACHE_OWNER_H

#include "cache/store.h"

/* A file of another machine is abandoned once it has not been touched for this long. */
#define OWNER_SILENCE_SECONDS (15L * 60)

/* Names this process among all that share a cache folder. */
uint64_t owner_of_this_process(void);

/* `fd` is open for writing, and is left locked if that can be done. */
bool owner_has_abandoned(const struct store *store, uint64_t owner, int fd);

#endif
