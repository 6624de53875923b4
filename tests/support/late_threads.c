/* Preloaded, this holds a thread up just after it has let another go on, as a busy machine may.
 *
 *     LATE_THREADS=replies   for a fifth of a second after each FUSE reply that carries a page or more
 *     LATE_THREADS=starts    for 30 ms after a worker starts a thread
 *     LATE_THREADS=pictures  for 20 ms in the decoding of each PNG, as if that step were slow
 *     LATE_THREADS=random    for up to 30 ms, now and then, after replies, messages, writes and unlocks
 */
#include <dlfcn.h>
#include <errno.h>
#include <png.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))
#define REAL(name)                                                                                           \
    ({                                                                                                       \
        static __typeof__(name) *_Atomic real;                                                               \
        if (!real)                                                                                           \
            real = (__typeof__(name) *)dlsym(RTLD_NEXT, #name);                                              \
        (__typeof__(name) *)real;                                                                            \
    })

static bool after_replies, after_starts, in_pictures, at_random;

__attribute__((constructor)) static void choose_mode(void)
{
    const char *mode = getenv("LATE_THREADS");
    after_replies = mode && strcmp(mode, "replies") == 0;
    after_starts = mode && strcmp(mode, "starts") == 0;
    in_pictures = mode && strcmp(mode, "pictures") == 0;
    at_random = mode && strcmp(mode, "random") == 0;
}

static void hold_up(useconds_t microseconds)
{
    int kept = errno;
    usleep(microseconds);
    errno = kept;
}

/* A thread is held up for half of its time at most, so that tests still end. */
static void hold_up_one_in(unsigned odds)
{
    static const useconds_t delays[] = {300, 3000, 30000};
    static _Thread_local uint64_t free_until;
    static _Thread_local unsigned dice;
    if (!at_random)
        return;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (uint64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
    dice = dice ? dice : (unsigned)time.tv_nsec;
    if (now < free_until || rand_r(&dice) % odds)
        return;
    uint64_t delay = delays[rand_r(&dice) % 3];
    free_until = now + 2 * delay;
    hold_up(delay);
}

EXPORTED void png_read_update_info(png_structrp png_ptr, png_inforp info_ptr)
{
    if (in_pictures)
        hold_up(20000);
    REAL(png_read_update_info)(png_ptr, info_ptr);
}

EXPORTED ssize_t writev(int fd, const struct iovec *iovec, int count)
{
    ssize_t written = REAL(writev)(fd, iovec, count);
    if (after_replies && written >= 4096)
        hold_up(200000);
    hold_up_one_in(2);
    return written;
}

EXPORTED ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    ssize_t sent = REAL(sendmsg)(fd, message, flags);
    hold_up_one_in(2);
    return sent;
}

EXPORTED ssize_t write(int fd, const void *buf, size_t n)
{
    ssize_t written = REAL(write)(fd, buf, n);
    hold_up_one_in(4);
    return written;
}

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attr, void *(*routine)(void *),
                            void *arg)
{
    char starter[16];
    int failure = REAL(pthread_create)(thread, attr, routine, arg);
    if (after_starts && prctl(PR_GET_NAME, starter) == 0 && strcmp(starter, "feedfs-work") == 0)
        hold_up(30000);
    return failure;
}

EXPORTED int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    int failure = REAL(pthread_mutex_unlock)(mutex);
    hold_up_one_in(24);
    return failure;
}
