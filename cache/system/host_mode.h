/* What a host program may have set on a thread that would change our results, or end the process:
 * flush-to-zero, the rounding mode, trapping exceptions, the locale, and SIGXFSZ.
 *
 * All our work runs in the plain mode: IEEE 754's defaults, the "C" locale, and SIGXFSZ blocked, so that a
 * write past the limit on file size fails with EFBIG. */
#ifndef FEEDFS_CACHE_SYSTEM_HOST_MODE_H
#define FEEDFS_CACHE_SYSTEM_HOST_MODE_H

#include <fenv.h>
#include <locale.h>
#include <stdbool.h>

struct host_mode {
    fenv_t floats;
    locale_t locale;
    bool blocks_size_signal;
};

/* Puts a thread of our own in the plain mode permanently. */
void host_mode_set_plain(void);

/* For a thread of the host's: it is in the plain mode from the first call to the second. */
void host_mode_suspend(struct host_mode *host);
void host_mode_resume(const struct host_mode *host);

/* Runs a statement in the plain mode, on a thread of the host's. The statement must not return. */
#define IN_PLAIN_MODE(statement)                                                                             \
    do {                                                                                                     \
        struct host_mode suspended;                                                                          \
        host_mode_suspend(&suspended);                                                                       \
        statement;                                                                                           \
        host_mode_resume(&suspended);                                                                        \
    } while (0)

#endif
