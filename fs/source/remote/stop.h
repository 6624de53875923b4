/* The two reasons for which a call stops early. Whoever waits looks at them every STOP_POLL_MS. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_STOP_H
#define FEEDFS_FS_SOURCE_REMOTE_STOP_H

#include "cache/system/parallel.h"

#define STOP_POLL_MS 50
#define NS_PER_MS UINT64_C(1000000)

struct stop {
    const _Atomic bool *all;
    struct progress *progress; /* may be NULL */
};

static inline feedfs_status stop_check(struct stop stop, feedfs_error *err)
{
    if (atomic_load(stop.all) || (stop.progress && atomic_load(&stop.progress->stop)))
        return error_set(err, FEEDFS_ERR_STOPPED, "stopped while waiting for the store");
    return FEEDFS_OK;
}

#endif
