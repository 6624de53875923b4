/* The server's side of fs/serve/protocol.h: one thread that admits members, tells them how the opening goes,
 * and sees them leave. */
#ifndef FEEDFS_FS_SERVE_DOOR_H
#define FEEDFS_FS_SERVE_DOOR_H

#include "fs/handoff/handoff.h"

struct door;

struct door_options {
    /* Listening sockets, or -1, which the door takes over. Only this user gets in at `named`. */
    int named, at_path;
    bool path_admits_others;
    const char *socket; /* for the stats; it must outlive the door */
    struct digest identity;
    bool awaits_first; /* being empty ends the server only after a member has come */
    bool stays;        /* being empty never does */
};

/* Returns a listening socket, or -1 with errno. `socket` is a path, or "@" and an abstract name. */
int door_listen(const char *socket);

feedfs_status door_open(struct door **out, const struct door_options *options, feedfs_error *err);

/* Becomes readable once the last member has left. From then on nobody is admitted. */
int door_ended_fd(const struct door *door);

/* Passes notices and progress on to the members, and stops the work once they have all left. */
struct reporter door_reporter(struct door *door);

/* One of these ends the opening. The engine and the hand-off must last until door_shut. door_fail
 * waits until all who have come so far know of it. */
void door_announce(struct door *door, struct engine *engine, struct handoff *handoff);
void door_fail(struct door *door, const feedfs_error *error);

/* Hangs up on all but a member that was the last to leave, which waits for door_free. Both accept NULL. */
void door_shut(struct door *door);
void door_free(struct door *door);

#endif
