/* The client's end of a hand-off connection. It keeps several batches asked for ahead of the one in use. */
#ifndef FEEDFS_TOOLS_CLIENT_CHANNEL_H
#define FEEDFS_TOOLS_CLIENT_CHANNEL_H

#include "fs/handoff/unforked.h"
#include "tools/client/delivery.h"

/* Starts as {.socket = UNFORKED_NONE}. */
struct channel {
    /* The owner sets these. */
    uint64_t batches, stride;
    bool wants_anchors;
    unsigned timeout_ms; /* 0 for none */

    struct unforked socket;
    bool knows_server; /* its user, from the first connection. Anyone can take the name of one that has ended
                        */
    uid_t server_user;
    bool last_wait_was_long;
    unsigned most_depth;
    uint64_t generation; /* connections made, to keep their slots' ids apart */

    /* What has been asked for and not received: `in_flight` batches from this one, whose reply has this id.
     */
    uint64_t epoch, batch, id, asked_stride;
    unsigned in_flight, depth;
    bool server_counts_wait; /* for the first of them */
    uint64_t waited_ns;      /* not yet reported */
};

/* *info is a file of the view's info.json, which the caller closes. */
feedfs_status channel_open(struct channel *channel, const char *address, const char *view,
                           enum deferral deferral, unsigned patience_ms, int *info, feedfs_error *err);

void channel_close(struct channel *channel);

/* False also in a forked child, and after a failure that was the connection's and not the batch's. */
static inline bool channel_is_open(const struct channel *channel)
{
    return channel->socket.fd >= 0;
}

/* These need it open, and `err` not to be NULL. */
feedfs_status channel_take(struct channel *channel, uint64_t epoch, uint64_t batch, struct delivery *out,
                           feedfs_error *err);
bool channel_is_ready(struct channel *channel, uint64_t epoch, uint64_t batch);

#endif
