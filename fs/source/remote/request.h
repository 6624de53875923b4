/* One GET, tried once. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_REQUEST_H
#define FEEDFS_FS_SOURCE_REMOTE_REQUEST_H

#include "fs/source/remote/answer.h"
#include "fs/source/remote/connections.h"
#include "fs/source/remote/keys.h"

#define COMPLAINT_LIMIT (64 << 10)

/* Takes a good answer. Either function ends the transfer by returning false. */
struct receiver {
    bool (*begin)(void *context, const struct answer *answer);
    bool (*take)(void *context, struct slice bytes);
    void *context;
};

struct request {
    const struct settings *settings;
    const char *url;
    const struct keys *keys; /* all NULL to send none */
    const char *region;
    uint64_t offset, size; /* a size of 0 asks for everything */
    const char *etag;      /* for If-Match, or NULL */
    bool follows_redirects, accepts_gzip;
    uint64_t patience_ns; /* how long the server may be silent */
    struct receiver receiver;
    struct stop stop;
};

/* Starts as {0}. */
struct outcome {
    struct answer answer;
    struct text complaint; /* the start of a bad answer's body */
    CURLcode code;         /* CURLE_OPERATION_TIMEDOUT for a stall */
    char detail[CURL_ERROR_SIZE];
    int sys_errno;
    bool has_head;    /* all headers have come */
    bool was_dropped; /* by the receiver */
    uint64_t bytes;   /* of a good answer's body */
    uint64_t wait_ns; /* the longest silence */
};

/* Fails only if it is stopped or lacks memory. What the network and the server did is in the outcome. */
feedfs_status request_send(const struct request *request, _Atomic bool *needs_bundle, struct outcome *outcome,
                           feedfs_error *err);

#endif
