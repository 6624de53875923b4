/* Opening, reading and writing files. Interrupted and short calls are repeated. */
#ifndef FEEDFS_CACHE_SYSTEM_FILE_H
#define FEEDFS_CACHE_SYSTEM_FILE_H

#include <sys/file.h>
#include <sys/stat.h>
#include <sys/types.h>

#include "codec/base/error.h"

/* The bytes read, fewer than `size` only at the end of the file; or -1 with errno. */
ssize_t read_fully(int fd, void *bytes, size_t size, uint64_t offset);

/* The limits of this process: `ulimit -f` in bytes, and `ulimit -n`. */
uint64_t file_size_limit(void);
uint64_t descriptor_limit(void);

/* These return an errno. Past file_size_limit it is EFBIG, and no SIGXFSZ is raised. */
int write_fully(int fd, const void *bytes, size_t size, uint64_t offset);
int resize_file(int fd, uint64_t size);

/* Whether an errno is a shortage: a lack of memory or descriptors, or another limit of this process. It says
 * nothing against the file. */
static inline bool errno_is_shortage(int number)
{
    return number == ENOMEM || errno_is_limit(number);
}

/* errno if it is a shortage, and otherwise 0. */
static inline int errno_shortage(void)
{
    return errno_is_shortage(errno) ? errno : 0;
}

/* flock with LOCK_SH or LOCK_EX. False, with EWOULDBLOCK, if another holder keeps it out for `patience_us`.
 * True also on a file system that has no locks. */
bool file_lock(int fd, int operation, unsigned patience_us);

/* Opens a regular file for reading, never waiting on a FIFO. Anything else is -1 with errno. */
int open_regular(const char *path, struct stat *status);

#endif
