#include "fs/source/remote/connections.h"

#include <pthread.h>
#include <stdlib.h>

#include "fs/source/remote/remote.h"

#define MOST_REQUESTS 64
#define LIMIT_PER_REQUEST 16 /* each has four descriptors, and together they get a quarter of the limit */

static struct {
    pthread_mutex_t lock;
    struct connection *idle;
    uint64_t idle_count, users;
    bool library_is_ready;
} pool = {.lock = PTHREAD_MUTEX_INITIALIZER};

unsigned remote_most_requests(void)
{
    return min_u64(max_u64(descriptor_limit() / LIMIT_PER_REQUEST, 1), MOST_REQUESTS);
}

static void lock(void)
{
    pthread_mutex_lock(&pool.lock);
}

static void unlock(void)
{
    pthread_mutex_unlock(&pool.lock);
}

/* A forked child must not talk on its parent's connections, not even to end them. */
static void forget_in_child(void)
{
    pool.idle = NULL;
    pool.idle_count = 0;
    unlock();
}

static void watch_forks(void)
{
    pthread_atfork(lock, unlock, forget_in_child);
}

static void connection_free(struct connection *connection)
{
    curl_easy_cleanup(connection->easy);
    curl_multi_cleanup(connection->multi);
    free(connection);
}

/* NULL if none is idle. */
static struct connection *pop_idle(void)
{
    struct connection *connection = pool.idle;
    if (connection) {
        pool.idle = connection->next;
        pool.idle_count--;
    }
    return connection;
}

void connections_join(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    lock();
    pool.users++;
    unlock();
}

void connections_leave(void)
{
    lock();
    pool.users--;
    while (pool.users == 0 && pool.idle)
        connection_free(pop_idle());
    unlock();
}

feedfs_status connections_take(struct connection **out, feedfs_error *err)
{
    lock();
    /* Not before a store is used, since it reads OpenSSL's configuration. */
    bool is_ready = pool.library_is_ready =
        pool.library_is_ready || curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
    *out = pop_idle();
    unlock();
    if (*out)
        return FEEDFS_OK;
    struct connection *connection = is_ready ? malloc(sizeof *connection) : NULL;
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

void connections_put(struct connection *connection)
{
    curl_easy_reset(connection->easy);
    uint64_t most_idle = descriptor_limit() / LIMIT_PER_REQUEST;
    lock();
    bool is_kept = pool.idle_count < most_idle;
    if (is_kept) {
        connection->next = pool.idle;
        pool.idle = connection;
        pool.idle_count++;
    }
    unlock();
    if (!is_kept)
        connection_free(connection);
}
