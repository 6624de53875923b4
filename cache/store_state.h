/* The inside of a store. */
#ifndef FEEDFS_CACHE_STORE_STATE_H
#define FEEDFS_CACHE_STORE_STATE_H

#include <pthread.h>

#include "cache/folder.h"
#include "cache/heartbeat.h"

struct store {
    char folder[PATH_MAX - 256]; /* leaves room for every name under it */
    bool shared;                 /* with the folder's group */
    feedfs_error problem;
    _Atomic int failure;
    uint64_t owner;     /* this process */
    time_t clock_ahead; /* how far the folder's file times run ahead of this machine's clock */
    struct heartbeat heartbeat;
    pthread_mutex_t marks_lock;
    struct store_draft marks; /* its fd is -1 until the first mark */
    uint64_t marks_size;
    struct table_annex annex;
};

#endif
