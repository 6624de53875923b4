/* Threads that inherit neither the host program's signals nor its modes, and timed waits. */
#ifndef FEEDFS_CACHE_SYSTEM_THREAD_H
#define FEEDFS_CACHE_SYSTEM_THREAD_H

#include <pthread.h>
#include <stdbool.h>

#include "cache/system/clock.h"

/* Starts a thread in the plain mode (cache/system/host_mode.h) that leaves every asynchronous signal to the
 * program's own threads. `name` has at most 15 bytes. Returns an errno. */
int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument);

/* A condition whose timed waits go by clock_ns. */
void cond_init_monotonic(pthread_cond_t *cond);

/* Waits on such a condition. False if `due_ns` came first. */
bool cond_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, uint64_t due_ns);

#endif
