/* The loader's side of fs/serve/protocol.h. A server lasts for as long as it has a member. */
#ifndef FEEDFS_FS_SERVE_MEMBER_H
#define FEEDFS_FS_SERVE_MEMBER_H

#include "fs/handoff/protocol.h"
#include "fs/handoff/unforked.h"
#include "fs/serve/identity.h"

/* Starts as {.connection = UNFORKED_NONE}, and must not move while it is connected. */
struct member {
    struct unforked connection;
    char socket[SOCKET_CAPACITY];
    char address[HANDOFF_ADDRESS_SIZE + 1]; /* of the server's hand-off */
};

/* Returns 0 or an errno: EPERM if the socket is another user's, who is not to be trusted there. */
int member_connect(struct member *member, const char *socket);

enum reception {
    RECEPTION_ADMITTED, /* a failure is then the opening's own */
    RECEPTION_REFUSED,  /* for another identity, or as `err` says */
    RECEPTION_NONE,     /* the server has hung up, or the wait was stopped, before it said anything */
};

/* After member_connect: says hello, and waits until the server has opened its source, passing on what it
 * reports. With a NULL `identity` any will do. After a failure it is not connected. */
feedfs_status member_enter(struct member *member, const struct identity *identity,
                           const struct reporter *reporter, enum reception *reception, feedfs_error *err);

/* Both of those, for the server at a socket that the user has named. */
feedfs_status member_join(struct member *member, const char *socket, const struct reporter *reporter,
                          feedfs_error *err);

/* Fails, and says so, once the server has ended. In a forked child it cannot tell. */
feedfs_status member_check(const struct member *member, feedfs_error *err);

/* Whether the server has ended. One that is being killed closes its sockets in turn, so this asks it. */
bool member_has_lost_server(const struct member *member);

/* The last member waits here until the server has written out its cache. Accepts one that is not connected.
 */
void member_leave(struct member *member);

/* The server's stats, as JSON. The caller need not be a member. */
feedfs_status server_read_stats(const char *socket, struct text *out, feedfs_error *err);

#endif
