/* Touches files now and then, so that other machines do not take them for abandoned (cache/owner.h). */
#ifndef FEEDFS_CACHE_HEARTBEAT_H
#define FEEDFS_CACHE_HEARTBEAT_H

#include "cache/system/thread.h"
#include "codec/base/text.h"

struct heartbeat {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool started, ending;
    uint64_t period_ns;
    struct text files; /* of descriptors */
};

void heartbeat_init(struct heartbeat *heartbeat, uint64_t period_ns);
void heartbeat_end(struct heartbeat *heartbeat);

/* The first file starts a thread. Where that or memory cannot be had, files only age, which may cost misses.
 * Remove a descriptor before closing it. Both are thread-safe. */
void heartbeat_add(struct heartbeat *heartbeat, int fd);
void heartbeat_remove(struct heartbeat *heartbeat, int fd);

#endif
