/* One default budget of memory and threads for several engines: those of a process, and the servers that a
 * job's loaders have started. Each says what it has taken, and leaves room for what the others have. Nobody
 * waits for another, so one that is stopped or killed holds up no other. Everything here is thread-safe. */
#ifndef FEEDFS_FS_ENGINE_COMMONS_H
#define FEEDFS_FS_ENGINE_COMMONS_H

#include "codec/base/digest.h"
#include "codec/base/list.h"

struct usage {
    uint64_t bytes;
    uint64_t workers; /* that are awake */
    uint64_t engines; /* that have such workers */
};

/* An engine's place in the commons. It must not move between seat_take and seat_leave. */
struct seat {
    struct link link;
    struct usage usage;
};

void seat_take(struct seat *seat);
void seat_leave(struct seat *seat);

/* Notes what the engine uses, and returns what the others do. An engine that has the part of one of
 * `sharers` ranks counts that part of the servers'. */
struct usage seat_exchange(struct seat *seat, struct usage own, uint64_t sharers);

/* From the first of these calls until as many of the second, this process's engines and the job's servers see
 * each other, through a small file in /dev/shm. Where there can be none, they do not. */
void commons_enter_job(struct digest name, bool is_server);
void commons_leave_job(void);

#endif
