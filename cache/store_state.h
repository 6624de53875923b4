/* What store.c and folder.c share. */
#ifndef FEEDFS_CACHE_STORE_STATE_H
#define FEEDFS_CACHE_STORE_STATE_H

#include <pthread.h>

#include "cache/folder.h"

struct store {
    char folder[PATH_MAX - 256]; /* leaves room for every name under it */
    bool shared;                 /* with the folder's group */
    feedfs_error problem;
    pthread_mutex_t marks_lock;
    struct store_draft marks; /* its fd is -1 until the first mark */
};

#endif
