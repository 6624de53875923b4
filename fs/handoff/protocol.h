/* What the hand-off server and libfeedfs say to each other, one struct a message, over SOCK_SEQPACKET.
 *
 * The client sends a hello. The reply has id 0 and carries a file of `size` bytes: the view's info.json. Its
 * `capacity` is how many batches the client may have in flight. Then the client sends asks, and gets one
 * reply for each batch, in the order asked. There is no message to give a batch back: its ticket holds it.
 * Anything else ends the connection. */
#ifndef FEEDFS_FS_HANDOFF_PROTOCOL_H
#define FEEDFS_FS_HANDOFF_PROTOCOL_H

#include <sys/socket.h>
#include <sys/un.h>

#include "codec/base/error.h"

/* Every version keeps the address, the hello's first two fields and the reply as they are, so that a mismatch
 * can be explained. */
#define HANDOFF_VERSION 1

/* An address is the abstract socket's name, a colon and the token. The xattr adds a slash and a view. */
#define HANDOFF_PREFIX "feedfs-"
#define HANDOFF_SECRET_SIZE 32 /* hexadecimal digits, in the name and in the token */
#define HANDOFF_NAME_SIZE (sizeof HANDOFF_PREFIX - 1 + HANDOFF_SECRET_SIZE)
#define HANDOFF_ADDRESS_SIZE (HANDOFF_NAME_SIZE + 1 + HANDOFF_SECRET_SIZE)
#define HANDOFF_VIEW_CAPACITY 512

#define HANDOFF_MAX_DEPTH 8
#define HANDOFF_MAX_PENDING 16 /* batches asked for and not yet sent */

struct handoff_hello {
    char token[HANDOFF_SECRET_SIZE];
    uint32_t version;
    uint32_t deferral;                /* the most that the client takes; see enum deferral */
    char view[HANDOFF_VIEW_CAPACITY]; /* ends in NUL; empty for the only view */
};

enum handoff_flag {
    HANDOFF_RESTART = 1,  /* earlier asks need no reply, though some may still come */
    HANDOFF_WAITING = 2,  /* the reader is waiting for batch `id` now; with no `count`, an earlier ask's */
    HANDOFF_ANCHORS = 4,  /* send each slot's anchor after the ticket */
    HANDOFF_PREFETCH = 8, /* the other batches may yield to other readers' until HANDOFF_WAITING names them */
};

/* For batches `batch`, `batch + stride` and so on, whose replies have the ids from `id` up. */
struct handoff_ask {
    uint64_t id, epoch, batch;
    uint64_t stride;    /* 0 asks for no prefetch */
    uint64_t waited_ns; /* since the last ask, for batches that were asked for ahead */
    uint32_t count, flags;
};

struct handoff_reply {
    uint64_t id, size, slot, capacity;
    int32_t status, sys_errno;
    char message[sizeof((feedfs_error){0}).message]; /* only what is used is sent, without a NUL */
};

#define HANDOFF_REPLY_HEAD offsetof(struct handoff_reply, message)

union handoff_descriptors {
    struct cmsghdr header;
    char space[CMSG_SPACE(2 * sizeof(int))];
};

static inline socklen_t handoff_socket_name(const char *address, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(name->sun_path + 1, address, HANDOFF_NAME_SIZE);
    return offsetof(struct sockaddr_un, sun_path) + 1 + HANDOFF_NAME_SIZE;
}

/* The user at the other end, or -1. */
static inline uid_t socket_peer_user(int fd)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.uid : (uid_t)-1;
}

#endif
