/* A file of a source, far or not, open on one thread to be looked at or read through. */
#ifndef FEEDFS_FS_SOURCE_STORAGE_INPUT_H
#define FEEDFS_FS_SOURCE_STORAGE_INPUT_H

#include "cache/system/budget.h"
#include "fs/source/storage/far.h"

/* {.fd = FD} serves too. */
struct input {
    int fd;             /* -1 for an object */
    struct stat status; /* unless it is an object */
    uint64_t size;
    struct digest stamp;
    bool skips_nothing; /* reading on is quicker than a jump */

    struct far_file *far;      /* if not NULL, reads go through it */
    struct progress *progress; /* asked whether to stop */
    unsigned flags, ways;
    struct budget *memory;
    uint8_t *window;
    uint64_t window_at, window_size, reach; /* the last is the least that a fetch asks for */
    feedfs_error failure;                   /* of the last fetch */
};

struct input_place {
    const char *path;
    struct far_file *far; /* NULL unless it is far */
    _Atomic int *held;    /* on a mount of a store, a kept descriptor that all its inputs share; else NULL */
};

/* `progress` may be NULL. False with errno, and then there is nothing to close. */
bool input_open(struct input *input, struct input_place place, struct progress *progress);
void input_close(struct input *input);

/* Says that all of it will be read in order. A far file is then fetched in large pieces, up to `ways` at
 * once, as far as `memory` allows. Without `keeps` they are not added to its local copy. */
void input_read_through(struct input *input, unsigned ways, struct budget *memory, bool keeps);

/* As read_fully. */
ssize_t input_read(struct input *input, void *bytes, size_t size, uint64_t offset);

/* 1 if the file has that many bytes, 0 if not, or -1 with errno. Fetches nothing. */
ssize_t input_reaches(struct input *input, uint64_t size);

/* The error for a read that has just failed. */
feedfs_status input_fail(const struct input *input, uint64_t offset, feedfs_error *err);

/* Whether the file is as it was when it was opened. A far one is, or its reads fail. */
bool input_is_steady(const struct input *input);

#endif
