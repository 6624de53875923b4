#include "cache/system/spawn.h"

#include <signal.h>

int spawn_apart(pid_t *child, const char *program, const posix_spawn_file_actions_t *files,
                char *const *words, char *const *environment)
{
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int failure = posix_spawnp(child, program, files, &attributes, words, environment);
    posix_spawnattr_destroy(&attributes);
    return failure;
}
