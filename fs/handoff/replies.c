#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "fs/engine/slots.h"
#include "fs/handoff/server.h"

/* One batch that a client has asked for. */
struct owed_reply {
    struct request request; /* first, so that a request can be cast to this */
    struct handoff *server;
    struct connection *connection; /* NULL once nobody wants the reply */
    struct link link;
    uint64_t id;
    bool with_anchor, is_done;
    struct batch *batch;
    feedfs_error error; /* if done with no batch */
};

/* Needs the lock, and lets go of it meanwhile, since releasing a batch may free much memory. */
static void free_owed(struct owed_reply *owed)
{
    struct handoff *server = owed->server;
    pthread_mutex_unlock(&server->lock);
    batch_release(owed->batch);
    free(owed);
    pthread_mutex_lock(&server->lock);
    if (--server->owed_count == 0)
        pthread_cond_signal(&server->idle);
}

static void free_connection(struct connection *connection)
{
    unforked_close(&connection->socket);
    free(connection);
}

int replies_send(const struct connection *connection, struct handoff_reply *reply, const int *fds,
                 size_t fd_count, const feedfs_error *error)
{
    struct iovec body = {reply, HANDOFF_REPLY_HEAD};
    struct msghdr message = {.msg_iov = &body, .msg_iovlen = 1};
    union handoff_descriptors control;
    if (error) {
        size_t size = strlen(error->message);
        reply->status = error->status;
        reply->sys_errno = error->sys_errno;
        memcpy(reply->message, error->message, size);
        body.iov_len += size;
    } else {
        memset(&control, 0, sizeof control);
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(fd_count * sizeof(int));
        memcpy(CMSG_DATA(&control.header), fds, fd_count * sizeof(int));
    }
    return sendmsg(connection->socket.fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? errno : 0;
}

static int send_owed(const struct connection *connection, struct owed_reply *owed)
{
    struct handoff_reply reply = {.id = owed->id};
    int ticket;
    if (owed->batch && batch_ticket(owed->batch, &ticket, &owed->error) == FEEDFS_OK) {
        const struct slot *slot = batch_slot(owed->batch);
        reply.size = batch_bytes(owed->batch).size;
        reply.slot = slot->id;
        reply.capacity = slot->capacity;
        /* Counted first, so that a reader that has its batch finds it in the stats. */
        owed->server->sent++;
        int failure =
            replies_send(connection, &reply, (int[]){ticket, slot->anchor}, 1 + owed->with_anchor, NULL);
        close(ticket);
        if (failure)
            owed->server->sent--;
        if (failure != ETOOMANYREFS)
            return failure;
        error_format(
            &owed->error, FEEDFS_ERR_IO, failure,
            "too many batches are on their way to readers; raise the limit on open files (ulimit -n)");
    }
    return replies_send(connection, &reply, NULL, 0, &owed->error);
}

/* Sends the replies that are ready, in order. Needs the lock, and lets go of it meanwhile. */
static void flush(struct connection *connection)
{
    pthread_mutex_t *lock = &connection->server->lock;
    if (connection->is_sending)
        return;
    connection->is_sending = true;
    while (connection->pending > 0) {
        struct owed_reply *owed = LINK_OWNER(connection->owed.next, struct owed_reply, link);
        if (!owed->is_done) /* NOLINT(clang-analyzer-unix.Malloc): freed replies have left the list */
            break;
        link_remove(&owed->link);
        connection->pending--;
        pthread_mutex_unlock(lock);
        int failure = send_owed(connection, owed);
        pthread_mutex_lock(lock);
        if (failure == EAGAIN && !connection->is_closed) {
            link_insert_before(connection->owed.next, &owed->link);
            connection->pending++;
            poll_for(connection->server, EPOLL_CTL_MOD, connection->socket.fd, EPOLLIN | EPOLLOUT,
                     connection);
            break;
        }
        free_owed(owed);
        if (failure)
            shutdown(connection->socket.fd, SHUT_RDWR); /* which the server's thread then sees */
    }
    connection->is_sending = false;
    if (connection->is_closed)
        free_connection(connection);
}

static void on_batch_done(struct request *request, struct batch *batch, const feedfs_error *err)
{
    struct owed_reply *owed = (struct owed_reply *)request;
    pthread_mutex_t *lock = &owed->server->lock;
    pthread_mutex_lock(lock);
    owed->batch = batch;
    if (!batch)
        owed->error = *err;
    owed->is_done = true;
    if (owed->connection)
        flush(owed->connection);
    else
        free_owed(owed);
    pthread_mutex_unlock(lock);
}

/* Needs the lock, and lets go of it meanwhile. So another thread may still send some of the replies. */
static void cancel_owed(struct connection *connection)
{
    while (connection->pending > 0) {
        struct owed_reply *owed = LINK_OWNER(connection->owed.next, struct owed_reply, link);
        owed->connection = NULL; /* NOLINT(clang-analyzer-unix.Malloc): freed replies have left the list */
        link_remove(&owed->link);
        connection->pending--;
        if (owed->is_done || engine_cancel(owed->server->engine, &owed->request))
            free_owed(owed);
    }
}

static bool enqueue(struct connection *connection, struct owed_reply *owed)
{
    pthread_mutex_lock(&connection->server->lock);
    /* One extra is allowed for a reply from before a restart, which flush may have put back. */
    bool has_room = connection->pending < HANDOFF_MAX_PENDING + 1;
    if (has_room) {
        link_insert_before(&connection->owed, &owed->link);
        connection->pending++;
        connection->server->owed_count++;
    }
    pthread_mutex_unlock(&connection->server->lock);
    return has_room;
}

static bool request_one(struct connection *connection, const struct handoff_ask *ask, uint32_t index)
{
    uint64_t batch;
    if (__builtin_add_overflow(ask->batch, saturating_product(ask->stride, index), &batch))
        return false;
    struct owed_reply *owed = malloc(sizeof *owed);
    if (!owed)
        return false;
    bool early = index > 0 || !(ask->flags & HANDOFF_WAITING);
    *owed = (struct owed_reply){
        .request = {.name = {connection->view, ask->epoch, batch},
                    .reader = connection->reader,
                    .stride = ask->stride,
                    .no_prefetch = ask->stride == 0,
                    .early = early,
                    .is_prefetch = early && ask->flags & HANDOFF_PREFETCH,
                    .done = on_batch_done},
        .server = connection->server,
        .connection = connection,
        .id = ask->id + index,
        .with_anchor = ask->flags & HANDOFF_ANCHORS,
    };
    if (!enqueue(connection, owed)) {
        free(owed);
        return false;
    }
    engine_request(connection->server->engine, &owed->request);
    return true;
}

bool replies_request(struct connection *connection, const struct handoff_ask *ask)
{
    struct handoff *server = connection->server;
    if (ask->count > HANDOFF_MAX_PENDING)
        return false;
    if (ask->waited_ns)
        engine_count_wait(server->engine, ask->waited_ns);
    if (ask->flags & (HANDOFF_RESTART | HANDOFF_WAITING)) {
        pthread_mutex_lock(&server->lock);
        if (ask->flags & HANDOFF_RESTART)
            cancel_owed(connection);
        for (struct link *at = connection->owed.next; at != &connection->owed; at = at->next) {
            struct owed_reply *owed = LINK_OWNER(at, struct owed_reply, link);
            if (owed->id == ask->id)
                engine_hurry(server->engine, &owed->request);
        }
        pthread_mutex_unlock(&server->lock);
    }
    for (uint32_t i = 0; i < ask->count; i++) {
        if (!request_one(connection, ask, i))
            return false;
    }
    return true;
}

void replies_resume(struct connection *connection)
{
    pthread_mutex_t *lock = &connection->server->lock;
    pthread_mutex_lock(lock);
    poll_for(connection->server, EPOLL_CTL_MOD, connection->socket.fd, EPOLLIN, connection);
    flush(connection);
    pthread_mutex_unlock(lock);
}

void replies_close(struct connection *connection)
{
    pthread_mutex_t *lock = &connection->server->lock;
    pthread_mutex_lock(lock);
    cancel_owed(connection);
    connection->is_closed = true;
    if (!connection->is_sending)
        free_connection(connection);
    pthread_mutex_unlock(lock);
}
