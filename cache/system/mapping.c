#include "cache/system/mapping.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SLOTS 32768 /* half of Linux's default vm.max_map_count */

/* The handler reads these without a lock. A slot is free while its size is 0. */
static struct {
    _Atomic(uint8_t *) start;
    _Atomic size_t size;
} slots[SLOTS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned lowest_free;
static struct sigaction earlier;

static bool fill_with_zeros(void *start, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED;
    return mmap(start, size, PROT_READ, flags, -1, 0) != MAP_FAILED;
}

/* Replaces the whole mapping with zeros, since replacing single pages would use up the process's mappings. */
static bool absorb_fault(uintptr_t address)
{
    for (unsigned i = 0; i < SLOTS; i++) {
        uint8_t *start = slots[i].start;
        size_t size = slots[i].size;
        if (start && address - (uintptr_t)start < size && start == slots[i].start)
            return fill_with_zeros(start, size);
    }
    return false;
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    /* The earlier handler may itself chain to ours. The signal then comes back, and must not loop. */
    static _Atomic pid_t passing_thread;
    pid_t thread = (pid_t)syscall(SYS_gettid);
    bool came_back = atomic_exchange(&passing_thread, thread) == thread;
    if (came_back || earlier.sa_handler == SIG_DFL || (earlier.sa_handler == SIG_IGN && info->si_code > 0)) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (earlier.sa_handler != SIG_IGN && (earlier.sa_flags & SA_SIGINFO)) {
        earlier.sa_sigaction(number, info, context);
    } else if (earlier.sa_handler != SIG_IGN) {
        earlier.sa_handler(number);
    }
    passing_thread = 0;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    int saved = errno;
    if (info->si_code <= 0 || !absorb_fault((uintptr_t)info->si_addr))
        pass_on(number, info, context);
    errno = saved;
}

/* Checked for each mapping, since a host program (Python's faulthandler, say) may have put in its own. */
static void install_handler(void)
{
    struct sigaction current,
        ours = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER};
    sigaction(SIGBUS, NULL, &current);
    if (current.sa_sigaction != on_bus_error)
        earlier = current;
    sigaction(SIGBUS, &ours, NULL);
}

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void drop_lock(void)
{
    pthread_mutex_unlock(&lock);
}

static void guard_forks(void)
{
    pthread_atfork(take_lock, drop_lock, drop_lock);
}

bool mapping_open(struct mapping *mapping, int fd, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, guard_forks);
    uint8_t *bytes = mmap(NULL, size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return false;
    take_lock();
    install_handler();
    while (lowest_free < SLOTS && slots[lowest_free].size)
        lowest_free++;
    unsigned slot = lowest_free;
    if (slot < SLOTS) {
        slots[slot].size = size;
        slots[slot].start = bytes;
    }
    drop_lock();
    if (slot == SLOTS) {
        munmap(bytes, size);
        return false;
    }
    *mapping = (struct mapping){bytes, size, slot};
    return true;
}

void mapping_replace(const struct mapping *mapping, int fd)
{
    /* A failed MAP_FIXED may leave a hole, so first try at another address whether the file can be mapped. */
    void *trial = mmap(NULL, mapping->size, PROT_READ, MAP_SHARED, fd, 0);
    if (trial != MAP_FAILED)
        munmap(trial, mapping->size);
    if (trial == MAP_FAILED ||
        mmap(mapping->bytes, mapping->size, PROT_READ, MAP_SHARED | MAP_FIXED, fd, 0) == MAP_FAILED)
        fill_with_zeros(mapping->bytes, mapping->size);
}

void mapping_close(struct mapping *mapping)
{
    take_lock();
    slots[mapping->slot].start = NULL;
    slots[mapping->slot].size = 0;
    if (mapping->slot < lowest_free)
        lowest_free = mapping->slot;
    drop_lock();
    munmap(mapping->bytes, mapping->size);
}
