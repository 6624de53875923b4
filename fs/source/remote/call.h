/* A request that is tried until it works, or until that is hopeless. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_CALL_H
#define FEEDFS_FS_SOURCE_REMOTE_CALL_H

#include "fs/source/remote/failure.h"

/* The caller's functions get the call, which may be the first member of a larger struct. They may move the
 * range on, for the next try. */
struct call {
    struct remote *remote;
    struct progress *progress;
    struct address address;
    bool is_listing;
    const char *token;     /* of the listing's page, or NULL */
    uint64_t offset, size; /* a size of 0 asks for everything */
    const char *etag;      /* may be NULL */

    /* For each good answer. They end its transfer by returning false, after which `is_done` or `failure`
     * must be set. `end` follows a body that HTTP takes for whole; if it sets neither, the body was cut. */
    bool (*begin)(struct call *call, const struct answer *answer);
    bool (*take)(struct call *call, struct slice bytes);
    void (*end)(struct call *call);

    bool is_done;
    struct failure failure; /* its status is FEEDFS_OK at the start of each try */
    int last_status;        /* of the last answer, or 0 */
    bool accepts_gzip;
};

feedfs_status call_run(struct call *call, feedfs_error *err);

/* Puts the address in front of the message, if `status` is a failure. Returns `status`. */
feedfs_status call_name_address(feedfs_status status, const char *address, feedfs_error *err);

#endif
