#include "cache/system/thread.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "cache/system/host_mode.h"
#include "codec/base/base.h"

struct start {
    void *(*function)(void *);
    void *argument;
};

static void *begin(void *owned)
{
    struct start start = *(struct start *)owned;
    free(owned);
    host_mode_set_plain();
    return start.function(start.argument);
}

int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument)
{
    static const int faults[] = {SIGBUS, SIGSEGV, SIGFPE, SIGILL, SIGABRT, SIGPROF};
    struct start *start = malloc(sizeof *start);
    if (!start)
        return ENOMEM;
    *start = (struct start){function, argument};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(thread, NULL, begin, start);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure)
        free(start);
    else
        pthread_setname_np(*thread, name);
    return failure;
}

void cond_init_monotonic(pthread_cond_t *cond)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(cond, &monotonic);
}

bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t due_ns)
{
    struct timespec due = timespec_from_ns(due_ns);
    return pthread_cond_timedwait(cond, lock, &due) != ETIMEDOUT;
}
