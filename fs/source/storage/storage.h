/* Where a source's files lie: in a file system, or in a store. A file is *far* if it is fetched, not opened:
 * an object of a store, or any file of which there is to be a local copy. */
#ifndef FEEDFS_FS_SOURCE_STORAGE_STORAGE_H
#define FEEDFS_FS_SOURCE_STORAGE_STORAGE_H

#include "fs/source/remote/remote.h"

struct storage_options {
    struct remote_options remote;
    uint64_t local_copy; /* bytes */
    bool has_local_copy;
};

#endif
