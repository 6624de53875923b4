#include "fs/source/remote/connections.h"

#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;
static bool library_is_ready;

/* Not before a store is used, since it reads OpenSSL's configuration. */
static bool start_library(void)
{
    pthread_mutex_lock(&library_lock);
    bool is_ready = library_is_ready = library_is_ready || curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    pthread_mutex_unlock(&library_lock);
    return is_ready;
}

static void connection_free(struct connection *connection)
{
    curl_easy_cleanup(connection->easy);
    curl_multi_cleanup(connection->multi);
    free(connection);
}

/* A forked child must not talk on its parent's connections, not even to end them. */
static void leave_inherited(struct connections *connections)
{
    if (connections->owner != getpid())
        connections->idle = NULL;
    connections->owner = getpid();
}

void connections_init(struct connections *connections)
{
    *connections = (struct connections){.owner = getpid()};
    pthread_mutex_init(&connections->lock, NULL);
}

void connections_free(struct connections *connections)
{
    leave_inherited(connections);
    while (connections->idle) {
        struct connection *connection = connections->idle;
        connections->idle = connection->next;
        connection_free(connection);
    }
    pthread_mutex_destroy(&connections->lock);
}

feedfs_status connections_take(struct connections *connections, struct connection **out, feedfs_error *err)
{
    pthread_mutex_lock(&connections->lock);
    leave_inherited(connections);
    *out = connections->idle;
    if (*out)
        connections->idle = (*out)->next;
    pthread_mutex_unlock(&connections->lock);
    if (*out)
        return FEEDFS_OK;
    struct connection *connection = start_library() ? malloc(sizeof *connection) : NULL;
    if (!connection)
        return error_nomem(err);
    *connection = (struct connection){.multi = curl_multi_init(), .easy = curl_easy_init()};
    if (!connection->multi || !connection->easy) {
        connection_free(connection);
        return error_nomem(err);
    }
    *out = connection;
    return FEEDFS_OK;
}

void connections_put(struct connections *connections, struct connection *connection)
{
    curl_easy_reset(connection->easy);
    pthread_mutex_lock(&connections->lock);
    connection->next = connections->idle;
    connections->idle = connection;
    pthread_mutex_unlock(&connections->lock);
}
