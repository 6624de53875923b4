/* The inside of a remote, for this folder. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_STATE_H
#define FEEDFS_FS_SOURCE_REMOTE_STATE_H

#include "codec/base/string_map.h"
#include "fs/source/remote/connections.h"
#include "fs/source/remote/credentials.h"

/* What has been learned of a bucket or a web server. */
struct site {
    char region[REGION_BYTES];
    uint64_t worked_ns;     /* when it last did; 0 if never, or if a call has since waited for it in vain */
    uint64_t usual_wait_ns; /* a running mean */
};

struct remote {
    struct settings settings;
    struct credentials credentials;
    pthread_mutex_t lock; /* for the sites */
    struct string_map sites;
    _Atomic bool stopped;
    _Atomic bool needs_bundle; /* see request_send */
    _Atomic uint64_t requests, retries, bytes;
};

#endif
