#include "cache/heartbeat.h"

#include <sys/stat.h>

void heartbeat_init(struct heartbeat *heartbeat, uint64_t period_ns)
{
    *heartbeat = (struct heartbeat){.lock = PTHREAD_MUTEX_INITIALIZER, .period_ns = period_ns};
    cond_init_monotonic(&heartbeat->changed);
}

void heartbeat_end(struct heartbeat *heartbeat)
{
    pthread_mutex_lock(&heartbeat->lock);
    heartbeat->ending = true;
    pthread_cond_signal(&heartbeat->changed);
    pthread_mutex_unlock(&heartbeat->lock);
    if (heartbeat->started)
        pthread_join(heartbeat->thread, NULL);
    vector_free(&heartbeat->descriptors);
    pthread_cond_destroy(&heartbeat->changed);
    pthread_mutex_destroy(&heartbeat->lock);
}

static void *beat(void *argument)
{
    struct heartbeat *heartbeat = argument;
    pthread_mutex_lock(&heartbeat->lock);
    while (!heartbeat->ending) {
        if (cond_wait_until(&heartbeat->changed, &heartbeat->lock, clock_ns() + heartbeat->period_ns))
            continue;
        for (size_t i = 0; i < heartbeat->descriptors.count; i++)
            futimens(heartbeat->descriptors.items[i], NULL);
    }
    pthread_mutex_unlock(&heartbeat->lock);
    return NULL;
}

void heartbeat_add(struct heartbeat *heartbeat, int fd)
{
    pthread_mutex_lock(&heartbeat->lock);
    vector_push(&heartbeat->descriptors, fd);
    if (!heartbeat->started)
        heartbeat->started = thread_start(&heartbeat->thread, "feedfs-beat", beat, heartbeat) == 0;
    pthread_mutex_unlock(&heartbeat->lock);
}

void heartbeat_remove(struct heartbeat *heartbeat, int fd)
{
    pthread_mutex_lock(&heartbeat->lock);
    int *kept = heartbeat->descriptors.items;
    for (size_t i = 0; i < heartbeat->descriptors.count; i++)
        if (kept[i] == fd)
            kept[i] = kept[--heartbeat->descriptors.count];
    pthread_mutex_unlock(&heartbeat->lock);
}
