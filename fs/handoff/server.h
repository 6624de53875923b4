/* The insides of the hand-off server. Its thread accepts and reads (server.c). Replies go out from whichever
 * thread finishes a batch (replies.c), which saves a wake-up for each. */
#ifndef FEEDFS_FS_HANDOFF_SERVER_H
#define FEEDFS_FS_HANDOFF_SERVER_H

#include "fs/handoff/handoff.h"
#include "fs/handoff/protocol.h"
#include "fs/handoff/unforked.h"

struct handoff {
    struct engine *engine;
    char address[HANDOFF_ADDRESS_SIZE + 1];
    struct unforked listener, poller, stopper;
    struct unforked reserve; /* closed when descriptors run out, so that a client can be told of that */
    pthread_t thread;
    _Atomic uint64_t sent;

    /* The server's thread alone uses these. */
    struct link connections; /* newest first */
    uint64_t accepted;

    pthread_mutex_t lock; /* never held across a send, engine_request or batch_release */
    pthread_cond_t idle;
    size_t owed_count; /* that have not been freed */
};

struct connection {
    struct handoff *server;
    struct unforked socket;

    /* The server's thread alone uses these. */
    struct link link;
    struct view *view; /* NULL until the hello */
    uint64_t reader;
    unsigned depth; /* batches that it may have in flight */

    /* Under the server's lock. */
    struct link owed; /* the replies, in order */
    unsigned pending;
    bool is_sending; /* a thread is in flush, and will see what is queued meanwhile */
    bool is_closed;  /* the sender frees it */
};

/* epoll_ctl, with `tag` as what the events will carry. */
bool poll_for(struct handoff *server, int operation, int fd, uint32_t events, void *tag);

/* Returns 0 or an errno, and never waits. With `error` the reply says that and nothing else. */
int replies_send(const struct connection *connection, struct handoff_reply *reply, const int *fds,
                 size_t fd_count, const feedfs_error *error);

/* False if the connection should end. */
bool replies_request(struct connection *connection, const struct handoff_ask *ask);

/* For when the socket has room again. */
void replies_resume(struct connection *connection);

/* Cancels what is owed and frees the connection, now or when its sender is done. */
void replies_close(struct connection *connection);

#endif
