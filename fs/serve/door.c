#include "fs/serve/door.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "codec/base/vector.h"
#include "fs/serve/protocol.h"

#define PAUSE_MS 50      /* when descriptors or memory have run out, and a newcomer has to wait */
#define TELLING_MS 30000 /* how long a failure is kept for a newcomer that has yet to say hello */

enum { POLL_WAKER, POLL_NAMED, POLL_PATH, POLL_VISITORS };

struct visitor {
    int fd;
    bool is_member;
    bool is_full; /* its socket had no room for the last message */

    /* What it has been told. */
    size_t notice_bytes;
    uint64_t progress_serial;
    bool knows_result;
};

struct door {
    struct door_options options;
    int waker, ended;
    pthread_t thread;
    bool is_running;
    _Atomic bool is_shutting, is_over;

    /* The door's thread alone uses these. */
    VECTOR(struct visitor) visitors;
    VECTOR(struct pollfd) polled; /* always with room for all visitors */
    int last_member;              /* the connection of the one that waits for the server's end, or -1 */

    pthread_mutex_t lock; /* for the news below */
    struct text notices;  /* each ends in a NUL */
    char activity[64];
    uint64_t done, total, progress_serial;
    struct engine *engine;
    struct handoff *handoff;
    feedfs_error failure;
};

int door_listen(const char *socket_name)
{
    struct sockaddr_un name;
    socklen_t size = serve_socket_name(socket_name, &name);
    if (size == 0) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (bind(fd, (struct sockaddr *)&name, size) == 0 && listen(fd, SOMAXCONN) == 0))
        return fd;
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

static void close_once(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Never waits. Text that is too long is cut between two characters. */
static bool say(struct visitor *visitor, struct serve_head head, const char *text)
{
    size_t size = strnlen(text, SERVE_TEXT_BYTES);
    while ((text[size] & 0xc0) == 0x80)
        size--;
    struct iovec parts[] = {{&head, sizeof head}, {(char *)text, size}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    bool is_sent = sendmsg(visitor->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
    visitor->is_full = !is_sent;
    return is_sent;
}

static bool say_error(struct visitor *visitor, const feedfs_error *error)
{
    return say(visitor, (struct serve_head){SERVE_FAILED, error->status, .sys_errno = error->sys_errno},
               error->message);
}

/* Needs the lock. Goes on from where the socket was last full. */
static void tell_news(struct door *door, struct visitor *member)
{
    while (member->notice_bytes < door->notices.size) {
        const char *notice = door->notices.data + member->notice_bytes;
        if (!say(member, (struct serve_head){.kind = SERVE_NOTICE}, notice))
            return;
        member->notice_bytes += strlen(notice) + 1;
    }
    struct serve_head progress = {SERVE_PROGRESS, .done = door->done, .total = door->total};
    if (door->handoff)
        member->knows_result =
            say(member, (struct serve_head){.kind = SERVE_READY}, handoff_address(door->handoff));
    else if (door->failure.status != FEEDFS_OK)
        member->knows_result = say_error(member, &door->failure);
    else if (member->progress_serial != door->progress_serial && say(member, progress, door->activity))
        member->progress_serial = door->progress_serial;
}

static void tell_members(struct door *door)
{
    pthread_mutex_lock(&door->lock);
    for (size_t i = 0; i < door->visitors.count; i++) {
        struct visitor *visitor = &door->visitors.items[i];
        if (visitor->is_member && !visitor->knows_result)
            tell_news(door, visitor);
    }
    pthread_mutex_unlock(&door->lock);
}

static size_t count_members(const struct door *door)
{
    size_t count = 0;
    for (size_t i = 0; i < door->visitors.count; i++)
        count += door->visitors.items[i].is_member && door->visitors.items[i].fd >= 0;
    return count;
}

static feedfs_status say_stats(struct door *door, struct visitor *visitor, feedfs_error *err)
{
    pthread_mutex_lock(&door->lock);
    struct engine *engine = door->engine;
    const struct handoff *handoff = door->handoff;
    pthread_mutex_unlock(&door->lock);
    if (!engine)
        return error_set(err, FEEDFS_ERR_IO, "the server is still opening its source");
    struct text stats = {0};
    text_printf(&stats, "{\"handoffs\": %" PRIu64 ", \"server\": {\"socket\": ", handoff_count(handoff));
    text_json_string(&stats, slice_of(door->options.socket));
    text_printf(&stats, ", \"pid\": %d, \"loaders\": %zu},\n", (int)getpid(), count_members(door));
    engine_describe_stats(engine, &stats);
    text_add(&stats, "}");
    feedfs_status status = stats.failed ? error_nomem(err) : FEEDFS_OK;
    if (status == FEEDFS_OK)
        say(visitor, (struct serve_head){.kind = SERVE_STATS}, stats.data);
    text_free(&stats);
    return status;
}

static feedfs_status answer(struct door *door, struct visitor *visitor, const struct serve_hello *hello,
                            size_t size, feedfs_error *err)
{
    if (hello->version != SERVE_VERSION || size != sizeof *hello || hello->wish > WISH_STATS)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "the server is feedfs " FEEDFS_VERSION
                         ", which speaks version %d, and its client speaks version %" PRIu32,
                         SERVE_VERSION, hello->version);
    if (hello->wish == WISH_STATS)
        return say_stats(door, visitor, err);
    if (hello->wish == WISH_MATCH && !digest_equal(hello->identity, door->options.identity)) {
        say(visitor, (struct serve_head){.kind = SERVE_OTHER}, "");
        return FEEDFS_OK;
    }
    visitor->is_member = say(visitor, (struct serve_head){.kind = SERVE_ADMITTED}, "");
    door->options.awaits_first = false;
    return FEEDFS_OK;
}

/* Whether the visitor stays. Whatever a member sends means that it leaves. */
static bool hear(struct door *door, struct visitor *visitor)
{
    struct serve_hello hello = {0};
    feedfs_error error;
    ssize_t size = recv(visitor->fd, &hello, sizeof hello, MSG_DONTWAIT | MSG_TRUNC);
    if (size < 0 && errno == EAGAIN)
        return true;
    if (size <= 0 || visitor->is_member)
        return false;
    if (answer(door, visitor, &hello, (size_t)size, &error) != FEEDFS_OK)
        say_error(visitor, &error);
    return visitor->is_member;
}

static void hear_visitors(struct door *door)
{
    for (size_t i = 0; i < door->visitors.count; i++) {
        struct visitor *visitor = &door->visitors.items[i];
        if (!(door->polled.items[POLL_VISITORS + i].revents & ~POLLOUT) || hear(door, visitor))
            continue;
        if (visitor->is_member) {
            close_once(&door->last_member);
            door->last_member = visitor->fd;
            visitor->fd = -1;
        }
        close_once(&visitor->fd);
    }
    for (size_t i = door->visitors.count; i-- > 0;) {
        if (door->visitors.items[i].fd < 0)
            door->visitors.items[i] = door->visitors.items[--door->visitors.count];
    }
}

/* Takes one newcomer, so that a stream of them keeps nobody else waiting. False if it has to wait. */
static bool accept_visitor(struct door *door, int listener, bool admits_others)
{
    door->polled.count = POLL_VISITORS + door->visitors.count;
    if (!vector_reserve(&door->visitors, 1) || !vector_reserve(&door->polled, 1))
        return false;
    struct visitor visitor = {.fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)};
    if (visitor.fd < 0)
        return !errno_is_shortage(errno);
    if (admits_others || socket_peer_user(visitor.fd) == geteuid())
        return vector_push(&door->visitors, visitor);
    feedfs_error error;
    error_format(&error, FEEDFS_ERR_IO, EACCES,
                 "the server is user %u's, and admits others only at its --socket, with --allow-other",
                 (unsigned)geteuid());
    say_error(&visitor, &error);
    close(visitor.fd);
    return true;
}

static void await_events(struct door *door, bool accepts, int timeout_ms)
{
    struct pollfd *polled = door->polled.items;
    polled[POLL_WAKER] = (struct pollfd){door->waker, POLLIN, 0};
    polled[POLL_NAMED] = (struct pollfd){accepts ? door->options.named : -1, POLLIN, 0};
    polled[POLL_PATH] = (struct pollfd){accepts ? door->options.at_path : -1, POLLIN, 0};
    for (size_t i = 0; i < door->visitors.count; i++) {
        const struct visitor *visitor = &door->visitors.items[i];
        polled[POLL_VISITORS + i] =
            (struct pollfd){visitor->fd, POLLIN | (visitor->is_full ? POLLOUT : 0), 0};
    }
    poll(polled, POLL_VISITORS + door->visitors.count, timeout_ms);
    if (polled[POLL_WAKER].revents)
        eventfd_read(door->waker, &(eventfd_t){0});
}

/* After a failure, members that know of it are as good as gone. */
static bool is_deserted(struct door *door)
{
    pthread_mutex_lock(&door->lock);
    bool has_failed = door->failure.status != FEEDFS_OK;
    pthread_mutex_unlock(&door->lock);
    for (size_t i = 0; i < door->visitors.count; i++) {
        if (!has_failed || !door->visitors.items[i].knows_result)
            return false;
    }
    return has_failed || !(door->options.awaits_first || door->options.stays);
}

static void *keep_door(void *argument)
{
    struct door *door = argument;
    for (bool accepts = true; !door->is_shutting;) {
        /* A server that is deserted still looks for newcomers once, without waiting. */
        bool was_deserted = is_deserted(door);
        if (!was_deserted)
            close_once(&door->last_member);
        await_events(door, accepts, accepts ? (was_deserted ? 0 : -1) : PAUSE_MS);
        hear_visitors(door);
        bool at_name = door->polled.items[POLL_NAMED].revents,
             at_path = door->polled.items[POLL_PATH].revents;
        if (was_deserted && accepts && !at_name && !at_path)
            break;
        accepts = (!at_name || accept_visitor(door, door->options.named, false)) &&
                  (!at_path || accept_visitor(door, door->options.at_path, door->options.path_admits_others));
        tell_members(door);
    }
    tell_members(door);
    close_once(&door->options.named);
    close_once(&door->options.at_path);
    door->is_over = true;
    eventfd_write(door->ended, 1);
    return NULL;
}

feedfs_status door_open(struct door **out, const struct door_options *options, feedfs_error *err)
{
    struct door *door = *out = malloc(sizeof *door);
    if (!door) {
        close_once(&(int){options->named});
        close_once(&(int){options->at_path});
        return error_nomem(err);
    }
    *door = (struct door){.options = *options,
                          .waker = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                          .ended = eventfd(0, EFD_CLOEXEC),
                          .last_member = -1,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    int failure = door->waker < 0 || door->ended < 0 ? errno : 0;
    if (!failure && !vector_reserve(&door->polled, POLL_VISITORS))
        failure = ENOMEM;
    if (!failure)
        failure = thread_start(&door->thread, "feedfs-door", keep_door, door);
    door->is_running = !failure;
    if (!failure)
        return FEEDFS_OK;
    door_free(door);
    *out = NULL;
    return error_sys(err, failure, "cannot wait for loaders");
}

int door_ended_fd(const struct door *door)
{
    return door->ended;
}

static void unlock_and_wake(struct door *door)
{
    pthread_mutex_unlock(&door->lock);
    eventfd_write(door->waker, 1);
}

static bool note_progress(void *context, const char *activity, uint64_t done, uint64_t total)
{
    struct door *door = context;
    pthread_mutex_lock(&door->lock);
    snprintf(door->activity, sizeof door->activity, "%s", activity);
    door->done = done;
    door->total = total;
    door->progress_serial++;
    unlock_and_wake(door);
    return !door->is_over;
}

static void note_notice(void *context, const char *message)
{
    struct door *door = context;
    pthread_mutex_lock(&door->lock);
    text_append(&door->notices, message, strlen(message) + 1);
    unlock_and_wake(door);
}

struct reporter door_reporter(struct door *door)
{
    return (struct reporter){note_progress, note_notice, door};
}

void door_announce(struct door *door, struct engine *engine, struct handoff *handoff)
{
    pthread_mutex_lock(&door->lock);
    door->engine = engine;
    door->handoff = handoff;
    unlock_and_wake(door);
}

void door_fail(struct door *door, const feedfs_error *error)
{
    pthread_mutex_lock(&door->lock);
    door->failure = *error;
    unlock_and_wake(door);
    poll(&(struct pollfd){door->ended, POLLIN, 0}, 1, TELLING_MS);
}

void door_shut(struct door *door)
{
    if (!door || !door->is_running)
        return;
    door->is_shutting = true;
    eventfd_write(door->waker, 1);
    pthread_join(door->thread, NULL);
    door->is_running = false;
    while (door->visitors.count > 0)
        close(door->visitors.items[--door->visitors.count].fd);
}

void door_free(struct door *door)
{
    if (!door)
        return;
    door_shut(door);
    close_once(&door->options.named);
    close_once(&door->options.at_path);
    close_once(&door->last_member);
    close_once(&door->waker);
    close_once(&door->ended);
    vector_free(&door->visitors);
    vector_free(&door->polled);
    text_free(&door->notices);
    pthread_mutex_destroy(&door->lock);
    free(door);
}
