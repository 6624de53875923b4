#include "cache/system/host_mode.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>

static locale_t plain_locale;

static void make_plain_locale(void)
{
    plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static sigset_t size_signal(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGXFSZ);
    return set;
}

static void set_plain_floats(void)
{
    fesetenv(FE_DFL_ENV);
#ifdef __aarch64__
    /* The C library leaves the default-NaN and half-precision bits as they are. */
    __asm__ volatile("msr fpcr, %0" : : "r"(UINT64_C(0)) : "memory");
#endif
}

void host_mode_set_plain(void)
{
    struct host_mode forgotten;
    host_mode_suspend(&forgotten);
}

void host_mode_suspend(struct host_mode *host)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_plain_locale);
    host->locale = uselocale(plain_locale);
    fegetenv(&host->floats);
    set_plain_floats();
    sigset_t blocked = size_signal(), before;
    pthread_sigmask(SIG_BLOCK, &blocked, &before);
    host->blocks_size_signal = sigismember(&before, SIGXFSZ);
}

void host_mode_resume(const struct host_mode *host)
{
    int number = errno;
    if (!host->blocks_size_signal) {
        sigset_t blocked = size_signal();
        sigtimedwait(&blocked, NULL, &(struct timespec){0}); /* discards one that our writes raised */
        pthread_sigmask(SIG_UNBLOCK, &blocked, NULL);
    }
    fesetenv(&host->floats);
    uselocale(host->locale);
    errno = number;
}
