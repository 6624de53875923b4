/* Starting programs that inherit nothing of the host program's signals. */
#ifndef FEEDFS_CACHE_SYSTEM_SPAWN_H
#define FEEDFS_CACHE_SYSTEM_SPAWN_H

#include <spawn.h>

/* posix_spawnp in a session of its own, with every signal unblocked and at its default. Returns an errno. */
int spawn_apart(pid_t *child, const char *program, const posix_spawn_file_actions_t *files,
                char *const *words, char *const *environment);

#endif
