/* The inside of a storage. */
#ifndef FEEDFS_FS_SOURCE_STORAGE_STATE_H
#define FEEDFS_FS_SOURCE_STORAGE_STATE_H

#include "fs/source/storage/far.h"

struct storage {
    struct remote *remote;
    struct store *store;
    uint64_t local_copy;
    bool has_local_copy;
    pthread_mutex_t lock; /* for the next three */
    struct copy_room room;
    _Atomic bool knows_room;
    struct far_file *files;
    _Atomic bool stopping, has_started;
    _Atomic unsigned idle_streams;
    _Atomic uint64_t far_bytes;                          /* of all far files */
    _Atomic uint64_t fetches, fetched_bytes, fetched_ns; /* of those that have ended; and when one last ran */
};

/* A fetch from one far file. */
struct fetch {
    struct far_file *file;
    struct progress *progress;
    bool goes_on; /* the next is likely to start where this one ends */
};

/* How the files of one kind of storage are fetched. */
struct far_type {
    feedfs_status (*fetch)(const struct fetch *fetch, struct byte_range range, struct byte_sink sink,
                           feedfs_error *err);
    uint64_t piece;                 /* the most that is worth one fetch */
    uint64_t scattered_piece;       /* what is fetched around a lone record */
    uint64_t bytes_for_small_fetch; /* a source can afford one at its start for so many of its bytes */
    bool has_parallel_pieces;       /* of one file */
};

extern const struct far_type object_type, mounted_type;

/* Closes the file's idle stream, if it has one. */
void mounted_drop_stream(struct far_file *file);

#endif
