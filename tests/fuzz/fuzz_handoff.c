/* Input: flags, a hello, and asks, for a server that this process starts. It must answer in order and with
 * the engine's own batches, or hang up. */
#include <unistd.h>

#include "fs/handoff/handoff.h"
#include "fs/handoff/protocol.h"
#include "tests/fuzz/harness.h"

enum { WRONG_TOKEN = 1, SHORT_HELLO = 2, IMPATIENT = 4 };

#define RECORDS 40
#define MOST_ASKS 6
#define INPUTS_PER_ENGINE 500 /* an engine keeps each variant of a view that it was asked for */

static const char SPEC[] = "{version: 1, batch_size: 4, tensors: {x: {dtype: uint8}},"
                           " views: {a: {shuffle: true}, b: {last_batch: drop, split: {range: [0, 0.5]}}}}";

static char shard_path[PATH_MAX], cache_path[PATH_MAX];
static struct engine *engine;
static struct handoff *server;

void fuzz_prepare(void)
{
    struct text shard = {0};
    uint8_t record[] = "\x0a\x0c\x0a\x0a\x0a\x01x\x12\x05\x1a\x03\x0a\x01";
    for (int i = 0; i < RECORDS; i++) {
        record[sizeof record - 1] = i;
        add_frame(&shard, (struct slice){record, sizeof record});
    }
    scratch_path(shard_path, "a.tfrecord");
    scratch_path(cache_path, "cache");
    save_file(shard_path, text_slice(&shard));
    text_free(&shard);
}

static void restart_server(void)
{
    struct engine_options options = {
        .source = shard_path, .spec_text = SPEC, .threads = 2, .cache_dir = cache_path, .no_cache = true};
    handoff_stop(server);
    engine_close(engine);
    REQUIRE(engine_open(&engine, &options, &fuzz_error) == FEEDFS_OK);
    REQUIRE(handoff_start(&server, engine, &fuzz_error) == FEEDFS_OK);
}

/* False if the server hung up. The caller closes *file, which is -1 if none came. */
static bool receive(int peer, struct handoff_reply *reply, int *file)
{
    union handoff_descriptors control;
    struct iovec body = {reply, sizeof *reply};
    struct msghdr message = {
        .msg_iov = &body, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    ssize_t size = TEMP_FAILURE_RETRY(recvmsg(peer, &message, MSG_CMSG_CLOEXEC));
    if (size <= 0)
        return false;
    int fds[2] = {-1, -1};
    if (message.msg_controllen)
        memcpy(fds, CMSG_DATA(&control.header), control.header.cmsg_len - CMSG_LEN(0));
    close(fds[1]);
    *file = fds[0];
    REQUIRE((size_t)size >= HANDOFF_REPLY_HEAD && (reply->status == FEEDFS_OK) == (*file >= 0));
    return true;
}

static void compare_with_engine(struct batch_name name, const struct handoff_reply *reply, int ticket)
{
    struct request request = {.name = name, .no_prefetch = true};
    struct batch *batch;
    REQUIRE((int32_t)engine_take(engine, &request, &batch, &fuzz_error) == reply->status);
    if (reply->status != FEEDFS_OK)
        return;
    uint8_t *bytes = allocate(reply->size);
    REQUIRE(pread(ticket, bytes, reply->size, 0) == (ssize_t)reply->size);
    REQUIRE(slice_equal((struct slice){bytes, reply->size}, batch_bytes(batch)));
    batch_release(batch);
}

static void check_replies(int peer, struct view *view, const struct handoff_ask *ask)
{
    struct handoff_reply reply;
    int ticket;
    for (uint32_t i = 0; i < ask->count && receive(peer, &reply, &ticket); i++) {
        REQUIRE(reply.id == ask->id + i);
        unsigned __int128 number = ask->batch + (unsigned __int128)i * ask->stride; /* must not wrap round */
        uint64_t batch = number > UINT64_MAX ? UINT64_MAX : (uint64_t)number;
        compare_with_engine((struct batch_name){view, ask->epoch, batch}, &reply, ticket);
        close(ticket);
    }
}

/* The view that the server agreed to serve, or NULL. */
static struct view *greet(int peer, uint8_t flags, struct slice fields)
{
    struct handoff_hello hello = {0};
    memcpy(hello.token, handoff_address(server) + HANDOFF_NAME_SIZE + 1, sizeof hello.token);
    hello.token[fields.size % sizeof hello.token] ^= flags & WRONG_TOKEN;
    size_t size = min_u64(sizeof hello, sizeof hello.token + fields.size);
    memcpy((char *)&hello + sizeof hello.token, fields.data, size - sizeof hello.token);
    REQUIRE(send(peer, &hello, flags & SHORT_HELLO ? size : sizeof hello, MSG_NOSIGNAL) > 0);

    struct handoff_reply reply;
    struct view *view = NULL;
    int info;
    if (!receive(peer, &reply, &info))
        return NULL;
    REQUIRE(!(flags & WRONG_TOKEN));
    close(info);
    if (reply.status == FEEDFS_OK)
        REQUIRE(engine_find_view(engine, hello.view, min_u64(hello.deferral, DEFERRALS - 1), &view,
                                 &fuzz_error) == FEEDFS_OK);
    return view;
}

void fuzz(struct slice input)
{
    static unsigned inputs;
    if (inputs++ % INPUTS_PER_ENGINE == 0)
        restart_server();
    struct sockaddr_un name;
    socklen_t name_size = handoff_socket_name(handoff_address(server), &name);
    int peer = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    REQUIRE(TEMP_FAILURE_RETRY(connect(peer, (struct sockaddr *)&name, name_size)) == 0);

    uint8_t flags = take_byte(&input);
    struct view *view = greet(peer, flags, take_part(&input));
    for (int asks = 0; view && input.size > 0 && asks < MOST_ASKS; asks++) {
        struct handoff_ask ask;
        struct slice bytes = take_bytes(&input, sizeof ask);
        memcpy(&ask, bytes.data, bytes.size);
        if (send(peer, &ask, bytes.size, MSG_NOSIGNAL) == sizeof ask && !(flags & IMPATIENT))
            check_replies(peer, view, &ask);
    }
    close(peer);
}
