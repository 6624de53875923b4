#include "fs/serve/member.h"

#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "fs/serve/protocol.h"

#define REPORT_EVERY_MS 100
#define PATIENCE_SECONDS 30 /* for a server that is stopped: to connect, to give stats, or to end */

#define HAS_ENDED "the server that builds the batches (`feedfs serve`, at %s) has ended"

struct message {
    struct serve_head head;
    char text[SERVE_TEXT_BYTES + 1];
};

/* Anyone can take an abstract name, or a path in a sticky folder such as /tmp. Elsewhere a socket is put by
 * someone who could as well replace the data there. This is the kernel's rule for links. */
static bool is_trusted(const char *socket, uid_t owner)
{
    if (owner == geteuid())
        return true;
    char copy[SOCKET_CAPACITY];
    struct stat folder;
    snprintf(copy, sizeof copy, "%s", socket);
    if (socket[0] == '@' || stat(dirname(copy), &folder) != 0)
        return false;
    return !(folder.st_mode & S_ISVTX) || owner == folder.st_uid || owner == 0;
}

int member_connect(struct member *member, const char *socket_name)
{
    struct sockaddr_un name;
    socklen_t size = serve_socket_name(socket_name, &name);
    if (size == 0)
        return ENAMETOOLONG;
    snprintf(member->socket, sizeof member->socket, "%s", socket_name);
    if (!unforked_adopt(&member->connection, socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0)))
        return errno;
    int fd = member->connection.fd, failure = 0;
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (TEMP_FAILURE_RETRY(connect(fd, (struct sockaddr *)&name, size)) != 0)
        failure = errno;
    else if (!is_trusted(socket_name, socket_peer_user(fd)))
        failure = EPERM;
    if (failure)
        unforked_close(&member->connection);
    return failure;
}

/* If the server has hung up already, what it said before can still be read. */
static void say_hello(const struct member *member, enum serve_wish wish, struct digest identity)
{
    struct serve_hello hello = {SERVE_VERSION, wish, identity};
    (void)TEMP_FAILURE_RETRY(send(member->connection.fd, &hello, sizeof hello, MSG_NOSIGNAL));
}

/* False once the server has hung up. The kernel reports a reset once, ahead of the messages that are left. */
static bool receive(const struct member *member, struct message *message)
{
    ssize_t size;
    do
        size = recv(member->connection.fd, message, sizeof message->head + SERVE_TEXT_BYTES, 0);
    while (size < 0 && (errno == EINTR || errno == ECONNRESET));
    if (size < (ssize_t)sizeof message->head)
        return false;
    message->text[(size_t)size - sizeof message->head] = '\0';
    return true;
}

static feedfs_status failure_in(const struct message *message, feedfs_error *err)
{
    feedfs_status status = message->head.status ? (feedfs_status)message->head.status : FEEDFS_ERR_IO;
    error_format(err, status, 0, "%s", message->text);
    if (err)
        err->sys_errno = message->head.sys_errno;
    return status;
}

/* The server's progress, repeated while it says nothing, so that the caller can stop the wait at any time. */
struct relay {
    const struct reporter *reporter;
    char activity[64];
    uint64_t done, total;
    bool is_unfinished; /* the caller was last told of work in progress */
};

static bool relay_report(struct relay *relay)
{
    relay->is_unfinished = relay->done < relay->total;
    return reporter_progress(relay->reporter, relay->activity, relay->done, relay->total);
}

static feedfs_status await_result(struct member *member, struct relay *relay, enum reception *reception,
                                  feedfs_error *err)
{
    struct message message;
    for (;;) {
        struct pollfd input = {.fd = member->connection.fd, .events = POLLIN};
        bool has_news = poll(&input, 1, REPORT_EVERY_MS) > 0;
        if (has_news && !receive(member, &message))
            return error_set(err, FEEDFS_ERR_IO, HAS_ENDED " before its source was open", member->socket);
        if (has_news && *reception == RECEPTION_NONE)
            *reception = message.head.kind == SERVE_ADMITTED ? RECEPTION_ADMITTED : RECEPTION_REFUSED;
        switch (has_news ? message.head.kind : SERVE_PROGRESS) {
        case SERVE_ADMITTED:
            break;
        case SERVE_NOTICE:
            reporter_notice(relay->reporter, "%s", message.text);
            break;
        case SERVE_PROGRESS:
            if (has_news) {
                snprintf(relay->activity, sizeof relay->activity, "%.63s", message.text);
                relay->done = message.head.done;
                relay->total = message.head.total;
            }
            if (!relay_report(relay))
                return error_set(err, FEEDFS_ERR_STOPPED, "stopped while waiting for the server");
            break;
        case SERVE_READY:
            snprintf(member->address, sizeof member->address, "%.*s", (int)HANDOFF_ADDRESS_SIZE,
                     message.text);
            return FEEDFS_OK;
        case SERVE_FAILED:
            return failure_in(&message, err);
        default:
            return error_set(err, FEEDFS_ERR_IO, "the server at %s has other settings", member->socket);
        }
    }
}

feedfs_status member_enter(struct member *member, const struct identity *identity,
                           const struct reporter *reporter, enum reception *reception, feedfs_error *err)
{
    struct relay relay = {reporter, "waiting for the server", .total = 1};
    *reception = RECEPTION_NONE;
    say_hello(member, identity ? WISH_MATCH : WISH_JOIN, identity ? identity->whole : (struct digest){0});
    feedfs_status status = await_result(member, &relay, reception, err);
    if (status == FEEDFS_OK && relay.is_unfinished)
        reporter_progress(reporter, relay.activity, relay.total, relay.total);
    if (status != FEEDFS_OK)
        unforked_close(&member->connection);
    return status;
}

static feedfs_status connect_to_named(struct member *member, const char *socket, feedfs_error *err)
{
    int failure = member_connect(member, socket);
    if (failure == EPERM)
        return error_set(err, FEEDFS_ERR_IO,
                         "%s is another user's socket, in a place that any user could have taken; have the "
                         "server put its --socket in a folder without the sticky bit",
                         socket);
    if (failure == EACCES)
        return error_sys(err, failure, "%s: a server admits other users only with --allow-other", socket);
    return failure ? error_sys(err, failure, "no `feedfs serve` answers at %s", socket) : FEEDFS_OK;
}

feedfs_status member_join(struct member *member, const char *socket, const struct reporter *reporter,
                          feedfs_error *err)
{
    TRY(connect_to_named(member, socket, err));
    enum reception reception;
    return member_enter(member, NULL, reporter, &reception, err);
}

feedfs_status member_check(const struct member *member, feedfs_error *err)
{
    struct pollfd input = {.fd = member->connection.fd, .events = POLLIN};
    return poll(&input, 1, 0) > 0 ? error_set(err, FEEDFS_ERR_IO, HAS_ENDED, member->socket) : FEEDFS_OK;
}

void member_leave(struct member *member)
{
    struct pollfd input = {.fd = member->connection.fd, .events = POLLIN};
    if (input.fd >= 0 && shutdown(input.fd, SHUT_WR) == 0)
        poll(&input, 1, PATIENCE_SECONDS * 1000); /* a signal ends the wait, and the server goes on alone */
    unforked_close(&member->connection);
}

feedfs_status server_read_stats(const char *socket, struct text *out, feedfs_error *err)
{
    struct member visitor = {.connection = UNFORKED_NONE};
    TRY(connect_to_named(&visitor, socket, err));
    struct message message;
    say_hello(&visitor, WISH_STATS, (struct digest){0});
    bool has_answer = receive(&visitor, &message);
    unforked_close(&visitor.connection);
    if (!has_answer)
        return error_sys(err, ECONNREFUSED, "no `feedfs serve` answers at %s", socket);
    if (message.head.kind != SERVE_STATS)
        return failure_in(&message, err);
    text_add(out, message.text);
    return out->failed ? error_nomem(err) : FEEDFS_OK;
}

bool member_has_lost_server(const struct member *member)
{
    struct text stats = {0};
    feedfs_error error;
    bool is_silent =
        server_read_stats(member->socket, &stats, &error) != FEEDFS_OK && error.sys_errno == ECONNREFUSED;
    text_free(&stats);
    return is_silent || member_check(member, NULL) != FEEDFS_OK;
}
