#include "fs/handoff/server.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

/* A small buffer limits how many descriptors a stalled client keeps in flight. All clients share one limit on
 * those. */
#define SEND_BUFFER_BYTES 4096

/* Anyone on the machine can connect, so those who have not shown the token get only so many descriptors. */
#define MAX_UNGREETED 64

#define ACCEPT_PAUSE_MS 50
#define READER_MARK (UINT64_C(1) << 63)

bool poll_for(struct handoff *server, int operation, int fd, uint32_t events, void *tag)
{
    struct epoll_event event = {.events = events, .data.ptr = tag};
    return epoll_ctl(server->poller.fd, operation, fd, &event) == 0;
}

static bool keep_reserve(struct handoff *server)
{
    return server->reserve.fd >= 0 || unforked_adopt(&server->reserve, eventfd(0, EFD_CLOEXEC));
}

static void end_connection(struct connection *connection)
{
    struct handoff *server = connection->server;
    link_remove(&connection->link);
    uint64_t reader = connection->view ? connection->reader : 0;
    poll_for(server, EPOLL_CTL_DEL, connection->socket.fd, 0, NULL);
    replies_close(connection);
    keep_reserve(server);
    if (reader)
        engine_forget_reader(server->engine, reader);
}

/* Shuts down the oldest connections that have sent no hello. They are freed later, since the current round of
 * epoll events may still name them. */
static void evict_ungreeted(struct handoff *server)
{
    unsigned ungreeted = 0;
    for (struct link *at = server->connections.next; at != &server->connections; at = at->next) {
        struct connection *connection = LINK_OWNER(at, struct connection, link);
        if (!connection->view && ++ungreeted > MAX_UNGREETED)
            shutdown(connection->socket.fd, SHUT_RDWR);
    }
}

static int accept_socket(struct handoff *server)
{
    for (;;) {
        int fd = accept4(server->listener.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (fd >= 0 || !errno_is_limit(errno) || server->reserve.fd < 0)
            return fd;
        unforked_close(&server->reserve);
    }
}

/* False when descriptors or memory have run out. */
static bool accept_connection(struct handoff *server)
{
    struct connection *connection = malloc(sizeof *connection);
    if (!connection)
        return false;
    *connection = (struct connection){
        .server = server, .socket = UNFORKED_NONE, .reader = READER_MARK | ++server->accepted};
    link_init(&connection->owed);
    int fd = accept_socket(server);
    if (!unforked_adopt(&connection->socket, fd) ||
        !poll_for(server, EPOLL_CTL_ADD, fd, EPOLLIN, connection)) {
        bool is_transient = errno == EAGAIN || errno == ECONNABORTED;
        replies_close(connection);
        return is_transient;
    }
    setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){SEND_BUFFER_BYTES}, sizeof(int));
    link_insert_before(server->connections.next, &connection->link);
    evict_ungreeted(server);
    return true;
}

static bool has_token(const struct handoff *server, const struct handoff_hello *hello)
{
    const char *token = server->address + HANDOFF_NAME_SIZE + 1;
    volatile int difference = 0; /* so that the time taken tells nothing */
    for (size_t i = 0; i < HANDOFF_SECRET_SIZE; i++)
        difference |= token[i] ^ hello->token[i];
    return difference == 0;
}

/* How many batches a new client may have in flight. Clients that ask ahead and then stall must not use up the
 * limit on descriptors. So together they get a quarter of it, at two for each batch, and later clients ask
 * for one batch at a time. */
static unsigned choose_depth(const struct handoff *server)
{
    uint64_t granted = HANDOFF_MAX_DEPTH;
    for (struct link *at = server->connections.next; at != &server->connections; at = at->next) {
        unsigned depth = LINK_OWNER(at, struct connection, link)->depth;
        granted += depth > 1 ? depth : 0;
    }
    return 2 * granted <= descriptor_limit() / 4 ? HANDOFF_MAX_DEPTH : 1;
}

/* Sends info.json as a file, since it may be too long for a message. */
static feedfs_status send_info(const struct connection *connection, const struct view *view,
                               feedfs_error *err)
{
    struct text info = {0};
    view_describe(view, &info);
    int fd = memfd_create("feedfs-info", MFD_CLOEXEC), failure = fd < 0 ? errno : 0;
    if (!failure)
        failure = info.failed ? ENOMEM : write_fully(fd, info.data, info.size, 0);
    if (!failure)
        failure = replies_send(connection,
                               &(struct handoff_reply){.size = info.size, .capacity = connection->depth}, &fd,
                               1, NULL);
    if (fd >= 0)
        close(fd);
    text_free(&info);
    return failure ? error_sys(err, failure, "cannot send the view's description") : FEEDFS_OK;
}

static feedfs_status welcome(struct connection *connection, const struct handoff_hello *hello, size_t size,
                             feedfs_error *err)
{
    struct engine *engine = connection->server->engine;
    if (hello->version != HANDOFF_VERSION)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "feedfs " FEEDFS_VERSION
                         " speaks hand-off version %d, and its client version %" PRIu32,
                         HANDOFF_VERSION, hello->version);
    if (size != sizeof *hello || !memchr(hello->view, 0, sizeof hello->view))
        return error_set(err, FEEDFS_ERR_USAGE, "malformed hand-off greeting");
    struct view *plain, *served;
    TRY(engine_find_view(engine, hello->view, DEFER_NOTHING, &plain, err));
    TRY(engine_find_view(engine, hello->view, min_u64(hello->deferral, DEFERRALS - 1), &served, err));
    connection->depth = choose_depth(connection->server);
    TRY(send_info(connection, plain, err));
    connection->view = served;
    return FEEDFS_OK;
}

/* False if the connection should end. */
static bool read_message(struct connection *connection)
{
    union {
        struct handoff_hello hello;
        struct handoff_ask ask;
    } message;
    ssize_t size = recv(connection->socket.fd, &message, sizeof message, MSG_TRUNC);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR;
    if (connection->view)
        return size == sizeof message.ask && replies_request(connection, &message.ask);
    if ((size_t)size < offsetof(struct handoff_hello, deferral) ||
        !has_token(connection->server, &message.hello))
        return false;
    feedfs_error error;
    if (welcome(connection, &message.hello, (size_t)size, &error) == FEEDFS_OK)
        return true;
    replies_send(connection, &(struct handoff_reply){0}, NULL, 0, &error);
    return false;
}

static void handle_events(struct connection *connection, uint32_t events)
{
    if (events & EPOLLOUT)
        replies_resume(connection);
    if (events & ~(uint32_t)EPOLLOUT && !read_message(connection))
        end_connection(connection);
}

static void *serve(void *argument)
{
    struct handoff *server = argument;
    uint64_t paused_until = 0; /* a connection that cannot be accepted would keep this thread spinning */
    for (;;) {
        struct epoll_event events[32];
        int count =
            epoll_wait(server->poller.fd, events, COUNT_OF(events), paused_until ? ACCEPT_PAUSE_MS : -1);
        if (paused_until && clock_ns() >= paused_until) {
            poll_for(server, EPOLL_CTL_MOD, server->listener.fd, EPOLLIN, &server->listener);
            paused_until = 0;
        }
        for (int i = 0; i < count; i++) {
            void *tag = events[i].data.ptr;
            if (tag == &server->stopper)
                return NULL;
            if (tag != &server->listener) {
                handle_events(tag, events[i].events);
            } else if (!accept_connection(server)) {
                poll_for(server, EPOLL_CTL_MOD, server->listener.fd, 0, &server->listener);
                paused_until = clock_ns() + ACCEPT_PAUSE_MS * UINT64_C(1000000);
            }
        }
    }
}

static feedfs_status choose_address(struct handoff *server, feedfs_error *err)
{
    uint64_t random[4];
    if (getentropy(random, sizeof random) != 0)
        return error_sys(err, errno, "cannot draw a hand-off token");
    snprintf(server->address, sizeof server->address,
             HANDOFF_PREFIX "%016" PRIx64 "%016" PRIx64 ":%016" PRIx64 "%016" PRIx64, random[0], random[1],
             random[2], random[3]);
    return FEEDFS_OK;
}

static feedfs_status start(struct handoff *server, feedfs_error *err)
{
    TRY(choose_address(server, err));
    struct sockaddr_un name;
    socklen_t size = handoff_socket_name(server->address, &name);
    if (!unforked_adopt(&server->listener,
                        socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) ||
        bind(server->listener.fd, (struct sockaddr *)&name, size) != 0 ||
        listen(server->listener.fd, SOMAXCONN) != 0 ||
        !unforked_adopt(&server->poller, epoll_create1(EPOLL_CLOEXEC)) ||
        !unforked_adopt(&server->stopper, eventfd(0, EFD_CLOEXEC)) || !keep_reserve(server) ||
        !poll_for(server, EPOLL_CTL_ADD, server->listener.fd, EPOLLIN, &server->listener) ||
        !poll_for(server, EPOLL_CTL_ADD, server->stopper.fd, EPOLLIN, &server->stopper))
        return error_sys(err, errno, "cannot open the hand-off socket");
    int failure = thread_start(&server->thread, "feedfs-handoff", serve, server);
    return failure ? error_sys(err, failure, "cannot start the hand-off thread") : FEEDFS_OK;
}

static void free_server(struct handoff *server)
{
    unforked_close(&server->reserve);
    unforked_close(&server->stopper);
    unforked_close(&server->poller);
    unforked_close(&server->listener);
    pthread_cond_destroy(&server->idle);
    pthread_mutex_destroy(&server->lock);
    free(server);
}

feedfs_status handoff_start(struct handoff **out, struct engine *engine, feedfs_error *err)
{
    *out = NULL;
    struct handoff *server = malloc(sizeof *server);
    if (!server)
        return error_nomem(err);
    *server = (struct handoff){
        .engine = engine,
        .connections = {&server->connections, &server->connections},
        .listener = UNFORKED_NONE,
        .poller = UNFORKED_NONE,
        .stopper = UNFORKED_NONE,
        .reserve = UNFORKED_NONE,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .idle = PTHREAD_COND_INITIALIZER,
    };
    feedfs_status status = start(server, err);
    if (status == FEEDFS_OK)
        *out = server;
    else
        free_server(server);
    return status;
}

void handoff_stop(struct handoff *server)
{
    if (!server)
        return;
    eventfd_write(server->stopper.fd, 1);
    pthread_join(server->thread, NULL);
    unforked_close(&server->listener); /* first, so that no client reconnects */
    while (!link_is_alone(&server->connections))
        end_connection(LINK_OWNER(server->connections.next, struct connection, link));
    pthread_mutex_lock(&server->lock);
    while (server->owed_count > 0)
        pthread_cond_wait(&server->idle, &server->lock);
    pthread_mutex_unlock(&server->lock);
    free_server(server);
}

const char *handoff_address(const struct handoff *server)
{
    return server->address;
}

void handoff_describe_view(const struct handoff *server, const struct view *view, struct text *out)
{
    const struct view_info *info = view_info(view);
    text_printf(out, "%s/%s@batch_size=%" PRIu64 ",seed=%" PRIu64, server->address, info->name,
                info->batch_size, info->seed);
}

uint64_t handoff_count(const struct handoff *server)
{
    return server->sent;
}
