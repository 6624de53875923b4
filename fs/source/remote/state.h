/* The inside of a remote, for this folder. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_STATE_H
#define FEEDFS_FS_SOURCE_REMOTE_STATE_H

#include "codec/base/string_map.h"
#include "fs/source/remote/connections.h"
#include "fs/source/remote/credentials.h"

/* What has been learned of a bucket or a web server. */
struct site {
    char region[REGION_BYTES];
    bool has_worked;        /* and no call has given up on it since */
    uint64_t usual_wait_ns; /* a running mean */
};

struct remote {
    struct settings settings;
    struct credentials credentials;
    struct connections connections;
    pthread_mutex_t lock; /* for the sites */
    struct string_map sites;
    _Atomic bool stopped;
    _Atomic uint64_t requests, retries, bytes;
};

#endif
