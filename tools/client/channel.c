#include "tools/client/channel.h"

#include <limits.h>
#include <poll.h>
#include <unistd.h>

#include "cache/system/parallel.h"
#include "fs/handoff/protocol.h"

/* Batches in flight are outside the engine's memory budget, so there are few. They only hide the round trip,
 * and let one ask stand for several small batches: without them, a reader needs a fifth more CPU time. */
#define LEAST_DEPTH 2
#define BYTES_IN_FLIGHT (UINT64_C(16) << 20)

/* A reader whose waits are shorter does not announce them, which spares the server a wake-up for each small
 * batch. This is the socket's timeout: the kernel rounds it up to a tick, and needs no precise timer for it.
 */
#define SHORT_WAIT_MS 1

#define GENERATION_SHIFT 44
#define CROWDED_TRIES 100
#define CROWDED_PAUSE_US 10000

void delivery_close(struct delivery *delivery)
{
    if (delivery->ticket >= 0)
        close(delivery->ticket);
    if (delivery->anchor >= 0)
        close(delivery->anchor);
    delivery->ticket = delivery->anchor = -1;
}

static void limit_wait(int socket, int option, unsigned milliseconds)
{
    struct timeval limit = {milliseconds / 1000, (suseconds_t)(milliseconds % 1000) * 1000};
    setsockopt(socket, SOL_SOCKET, option, &limit, sizeof limit);
}

static feedfs_status disconnect(struct channel *channel, int cause, feedfs_error *err)
{
    unforked_close(&channel->socket);
    return error_sys(err, cause,
                     errno_is_limit(cause) ? "cannot receive batches"
                                           : "no connection to the process that builds the batches");
}

static int send_message(const struct channel *channel, const void *message, size_t size)
{
    return TEMP_FAILURE_RETRY(send(channel->socket.fd, message, size, MSG_NOSIGNAL)) < 0 ? errno : 0;
}

/* Returns 0 or an errno. After a failure there is no descriptor to close. */
static int receive(const struct channel *channel, int flags, struct handoff_reply *reply,
                   struct delivery *out)
{
    union handoff_descriptors control;
    struct iovec body = {reply, sizeof *reply - 1};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    *out = (struct delivery){.ticket = -1, .anchor = -1};
    ssize_t size = recvmsg(channel->socket.fd, &message, flags | MSG_CMSG_CLOEXEC);
    if (size < 0)
        return errno;

    int fds[2] = {-1, -1};
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS)
        memcpy(fds, CMSG_DATA(header), min_u64(sizeof fds, header->cmsg_len - CMSG_LEN(0)));
    out->ticket = fds[0];
    out->anchor = fds[1];
    bool is_whole = (size_t)size >= HANDOFF_REPLY_HEAD;
    if (!is_whole || (reply->status == FEEDFS_OK) != (out->ticket >= 0)) {
        delivery_close(out);
        if (size == 0)
            return ECONNRESET;
        return message.msg_flags & MSG_CTRUNC ? EMFILE : EPROTO;
    }
    reply->message[(size_t)size - HANDOFF_REPLY_HEAD] = 0;
    out->size = reply->size;
    out->slot = reply->slot ^ channel->generation << GENERATION_SHIFT;
    out->capacity = reply->capacity;
    return 0;
}

static feedfs_status status_of(const struct handoff_reply *reply, feedfs_error *err)
{
    feedfs_status status = (feedfs_status)reply->status;
    if (status != FEEDFS_OK && err) {
        error_format(err, status, 0, "%s", reply->message);
        err->sys_errno = reply->sys_errno;
    }
    return status;
}

static int greet(struct channel *channel, const char *address, const struct handoff_hello *hello,
                 unsigned patience_ms)
{
    if (!unforked_adopt(&channel->socket, socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)))
        return errno;
    limit_wait(channel->socket.fd, SO_SNDTIMEO, patience_ms);
    limit_wait(channel->socket.fd, SO_RCVTIMEO, patience_ms);
    struct sockaddr_un name;
    socklen_t size = handoff_socket_name(address, &name);
    if (TEMP_FAILURE_RETRY(connect(channel->socket.fd, (struct sockaddr *)&name, size)) != 0)
        return errno;
    uid_t user = socket_peer_user(channel->socket.fd);
    if (channel->knows_server && user != channel->server_user)
        return ECONNREFUSED;
    channel->server_user = user;
    return send_message(channel, hello, sizeof *hello);
}

feedfs_status channel_open(struct channel *channel, const char *address, const char *view,
                           enum deferral deferral, unsigned patience_ms, int *info, feedfs_error *err)
{
    struct handoff_hello hello = {.version = HANDOFF_VERSION, .deferral = deferral};
    if (strlen(address) != HANDOFF_ADDRESS_SIZE ||
        strncmp(address, HANDOFF_PREFIX, strlen(HANDOFF_PREFIX)) != 0)
        return error_set(err, FEEDFS_ERR_USAGE, "that is not the address of a feedfs source");
    if (strlen(view) >= sizeof hello.view)
        return error_set(err, FEEDFS_ERR_RANGE, "no view is named '%s'", view);
    memcpy(hello.token, address + HANDOFF_NAME_SIZE + 1, sizeof hello.token);
    memcpy(hello.view, view, strlen(view) + 1);

    channel_close(channel);
    int failure = greet(channel, address, &hello, patience_ms);
    if (failure)
        return disconnect(channel, failure, err);
    struct handoff_reply reply;
    struct delivery welcome;
    do
        failure = receive(channel, 0, &reply, &welcome);
    while (failure == EINTR);
    if (failure)
        return disconnect(channel, failure == EAGAIN ? ETIMEDOUT : failure, err);
    if (reply.status != FEEDFS_OK) {
        channel_close(channel);
        return status_of(&reply, err);
    }
    *info = welcome.ticket;
    welcome.ticket = -1;
    delivery_close(&welcome);
    channel->most_depth = (unsigned)max_u64(1, min_u64(welcome.capacity, HANDOFF_MAX_DEPTH));
    channel->generation++;
    channel->id++;
    channel->in_flight = 0;
    limit_wait(channel->socket.fd, SO_RCVTIMEO, SHORT_WAIT_MS);
    return FEEDFS_OK;
}

/* Reports the wait by itself, when no ask will follow soon to carry it. A failure shows at the next take. */
static void report_wait(struct channel *channel)
{
    if (channel->waited_ns && channel_is_open(channel))
        send_message(channel, &(struct handoff_ask){.waited_ns = channel->waited_ns},
                     sizeof(struct handoff_ask));
    channel->waited_ns = 0;
}

void channel_close(struct channel *channel)
{
    report_wait(channel);
    unforked_close(&channel->socket);
}

/* The wanted batch and those that follow it in the epoch, up to the depth. */
static unsigned batches_to_keep(const struct channel *channel)
{
    if (channel->stride == 0 || channel->batch >= channel->batches)
        return 1;
    return (unsigned)min_u64(channel->depth, divide_up(channel->batches - channel->batch, channel->stride));
}

/* Makes this batch the next to be received. Returns 0 or an errno. */
static int ask_for(struct channel *channel, uint64_t epoch, uint64_t batch, bool is_waiting)
{
    uint32_t flags = HANDOFF_PREFETCH | (channel->wants_anchors ? HANDOFF_ANCHORS : 0);
    if (channel->in_flight == 0 || channel->epoch != epoch || channel->batch != batch ||
        channel->asked_stride != channel->stride) {
        flags |= HANDOFF_RESTART | (is_waiting ? HANDOFF_WAITING : 0);
        channel->server_counts_wait = is_waiting;
        channel->id += channel->in_flight;
        channel->in_flight = 0;
        channel->depth = (unsigned)min_u64(LEAST_DEPTH, channel->most_depth);
        channel->epoch = epoch;
        channel->batch = batch;
        channel->asked_stride = channel->stride;
    }
    unsigned had = channel->in_flight, wanted = had > channel->depth / 2 ? 0 : batches_to_keep(channel);
    if (wanted <= had)
        return 0;
    struct handoff_ask ask = {.id = channel->id + had,
                              .epoch = epoch,
                              .batch = batch + had * channel->stride,
                              .stride = channel->stride,
                              .waited_ns = channel->waited_ns,
                              .count = wanted - had,
                              .flags = flags};
    channel->in_flight = wanted;
    channel->waited_ns = 0;
    return send_message(channel, &ask, sizeof ask);
}

static int announce_and_wait(const struct channel *channel, struct handoff_reply *reply, struct delivery *out)
{
    struct handoff_ask hurry = {.id = channel->id, .flags = HANDOFF_WAITING};
    if (!channel->server_counts_wait)
        send_message(channel, &hurry, sizeof hurry); /* a failure shows below */
    struct pollfd input = {.fd = channel->socket.fd, .events = POLLIN};
    int timeout = channel->timeout_ms ? (int)min_u64(channel->timeout_ms, INT_MAX) : -1;
    while (poll(&input, 1, timeout) < 0) {
        if (errno != EINTR || channel->timeout_ms)
            return errno;
    }
    return receive(channel, MSG_DONTWAIT, reply, out);
}

static int wait_for_reply(struct channel *channel, struct handoff_reply *reply, struct delivery *out)
{
    int failure = receive(channel, MSG_DONTWAIT, reply, out);
    if (failure != EAGAIN)
        return failure;
    uint64_t start = clock_ns();
    if (!channel->last_wait_was_long)
        failure = receive(channel, 0, reply, out);
    if (failure == EAGAIN || (failure == EINTR && channel->timeout_ms == 0))
        failure = announce_and_wait(channel, reply, out);
    uint64_t waited = clock_ns() - start;
    channel->last_wait_was_long = waited > SHORT_WAIT_MS * UINT64_C(1000000);
    if (!channel->server_counts_wait)
        channel->waited_ns += waited;
    return failure;
}

static void advance(struct channel *channel, uint64_t size)
{
    uint64_t fitting = max_u64(LEAST_DEPTH, BYTES_IN_FLIGHT / max_u64(size, 1));
    uint64_t allowed = min_u64(channel->most_depth, fitting);
    channel->depth = (unsigned)min_u64(channel->depth + 1, allowed);
    channel->id++;
    channel->batch += channel->stride;
    channel->server_counts_wait = false;
    if (--channel->in_flight == 0)
        report_wait(channel);
}

static feedfs_status take_once(struct channel *channel, uint64_t epoch, uint64_t batch, struct delivery *out,
                               feedfs_error *err)
{
    int failure = ask_for(channel, epoch, batch, true);
    if (failure)
        return disconnect(channel, failure, err);
    struct handoff_reply reply;
    while (!(failure = wait_for_reply(channel, &reply, out)) && reply.id < channel->id)
        delivery_close(out);
    if (failure == EAGAIN || failure == EINTR) {
        report_wait(channel);
        return error_set(err, FEEDFS_ERR_STOPPED, "the batch is not ready yet");
    }
    if (failure || reply.id != channel->id) {
        delivery_close(out);
        return disconnect(channel, failure ? failure : EPROTO, err);
    }
    advance(channel, reply.size);
    return status_of(&reply, err);
}

/* ETOOMANYREFS means that this user's processes have too many descriptors in flight. So it asks again, for
 * one batch at a time. */
feedfs_status channel_take(struct channel *channel, uint64_t epoch, uint64_t batch, struct delivery *out,
                           feedfs_error *err)
{
    for (unsigned tries = 1;; tries++) {
        feedfs_status status = take_once(channel, epoch, batch, out, err);
        if (status == FEEDFS_OK || err->sys_errno != ETOOMANYREFS || tries == CROWDED_TRIES)
            return status;
        if (channel->most_depth == 1)
            usleep(CROWDED_PAUSE_US);
        channel->most_depth = 1;
    }
}

bool channel_is_ready(struct channel *channel, uint64_t epoch, uint64_t batch)
{
    if (ask_for(channel, epoch, batch, false)) {
        unforked_close(&channel->socket);
        return true;
    }
    for (;;) {
        /* With no room for them, the descriptors stay with the message on a peek, and are closed on a read.
         */
        uint64_t id;
        ssize_t size = recv(channel->socket.fd, &id, sizeof id, MSG_PEEK | MSG_DONTWAIT);
        if (size != sizeof id)
            return size >= 0 || errno != EAGAIN;
        if (id >= channel->id)
            return true;
        recv(channel->socket.fd, &id, sizeof id, MSG_DONTWAIT);
    }
}
