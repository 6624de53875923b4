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
    text_free(&heartbeat->files);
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
        const int *files = (const void *)heartbeat->files.data;
        for (size_t i = 0; i < heartbeat->files.size / sizeof *files; i++)
            futimens(files[i], NULL);
    }
    pthread_mutex_unlock(&heartbeat->lock);
    return NULL;
}

void heartbeat_add(struct heartbeat *heartbeat, int fd)
{
    pthread_mutex_lock(&heartbeat->lock);
    text_append(&heartbeat->files, &fd, sizeof fd);
    if (!heartbeat->started)
        heartbeat->started = thread_start(&heartbeat->thread, "feedfs-beat", beat, heartbeat) == 0;
    pthread_mutex_unlock(&heartbeat->lock);
}

void heartbeat_remove(struct heartbeat *heartbeat, int fd)
{
    pthread_mutex_lock(&heartbeat->lock);
    int *files = (void *)heartbeat->files.data;
    size_t count = heartbeat->files.size / sizeof *files;
    for (size_t i = 0; i < count; i++) {
        if (files[i] == fd)
            files[i] = files[--count];
    }
    heartbeat->files.size = count * sizeof *files;
    pthread_mutex_unlock(&heartbeat->lock);
}
