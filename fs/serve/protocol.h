/* What `feedfs serve` and its members say to each other, one struct a message, over SOCK_SEQPACKET.
 *
 * A member sends one hello. The server admits it, repeats the notices so far, reports progress, and ends with
 * the hand-off's address or an error. The connection then only shows that the member is there. To leave, a
 * member shuts down its sending side, and the server hangs up: for the last one, once the cache is written.
 * A server that is ending hangs up on newcomers without a word, and they look for another. */
#ifndef FEEDFS_FS_SERVE_PROTOCOL_H
#define FEEDFS_FS_SERVE_PROTOCOL_H

#include "codec/base/digest.h"
#include "fs/handoff/protocol.h"

/* Every version keeps the hello's first field and SERVE_FAILED, so that a mismatch can be explained. */
#define SERVE_VERSION 1

/* "@" stands for the NUL that starts an abstract name. */
#define SERVE_PREFIX "@feedfs-serve-"

enum serve_wish {
    WISH_MATCH, /* to join, if the server has that identity */
    WISH_JOIN,
    WISH_STATS, /* which is no joining */
};

struct serve_hello {
    uint32_t version, wish;
    struct digest identity;
};

enum serve_kind {
    SERVE_FAILED,
    SERVE_OTHER, /* the server has another identity */
    SERVE_ADMITTED,
    SERVE_NOTICE,
    SERVE_PROGRESS,
    SERVE_READY,
    SERVE_STATS,
};

struct serve_head {
    uint32_t kind;
    int32_t status, sys_errno; /* of SERVE_FAILED */
    uint32_t unused;
    uint64_t done, total; /* of SERVE_PROGRESS */
};

/* After the head comes text without a NUL: a message, an activity, the address or the stats. */
#define SERVE_TEXT_BYTES 16384

/* Returns 0 if `socket`, a path or "@" and a name, is too long. */
static inline socklen_t serve_socket_name(const char *socket, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t size = strlen(socket);
    if (size >= sizeof name->sun_path)
        return 0;
    memcpy(name->sun_path, socket, size);
    if (socket[0] == '@')
        name->sun_path[0] = '\0';
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size);
}

#endif
