/* Touches files now and then, so that other machines do not take them for abandoned (cache/owner.h). */
#ifndef FEEDFS_CACHE_HEARTBEAT_H
#define FEEDFS_CACHE_HEARTBEAT_H

#include "cache/system/thread.h"
#include "codec/base/vector.h"

struct heartbeat {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool started, ending;
    uint64_t period_ns;
    VECTOR(int) descriptors;
};

void heartbeat_init(struct heartbeat *heartbeat, uint64_t period_ns);
void heartbeat_end(struct heartbeat *heartbeat);

/* The first file starts a thread. Without the thread or the memory, files are not touched, which at worst
 * costs cache misses. Remove a descriptor before closing it. Both are thread-safe. */
void heartbeat_add(struct heartbeat *heartbeat, int fd);
void heartbeat_remove(struct heartbeat *heartbeat, int fd);

#endif
