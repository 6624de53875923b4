/* libcurl's handles, kept between requests for the connections that they hold open. They have no keys, and
 * all remotes share them, as they share the process's limit on descriptors. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_CONNECTIONS_H
#define FEEDFS_FS_SOURCE_REMOTE_CONNECTIONS_H

#include <curl/curl.h>

#include "codec/base/error.h"

struct connection {
    struct connection *next;
    CURLM *multi;
    CURL *easy;
};

/* The last user to leave closes them. */
void connections_join(void);
void connections_leave(void);

/* It is the caller's until connections_put. Its `easy` has no options set. */
feedfs_status connections_take(struct connection **out, feedfs_error *err);
void connections_put(struct connection *connection);

#endif
