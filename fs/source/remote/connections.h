/* libcurl's handles, kept between requests for the connections that they hold open. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_CONNECTIONS_H
#define FEEDFS_FS_SOURCE_REMOTE_CONNECTIONS_H

#include <curl/curl.h>
#include <pthread.h>

#include "codec/base/error.h"

struct connection {
    struct connection *next;
    CURLM *multi;
    CURL *easy;
};

struct connections {
    pthread_mutex_t lock;
    struct connection *idle;
    pid_t owner;
    _Atomic bool need_bundle; /* the system's folder of authorities has lacked one */
};

void connections_init(struct connections *connections);
void connections_free(struct connections *connections);

/* It is the caller's until connections_put. Its `easy` has no options set. */
feedfs_status connections_take(struct connections *connections, struct connection **out, feedfs_error *err);
void connections_put(struct connections *connections, struct connection *connection);

#endif
