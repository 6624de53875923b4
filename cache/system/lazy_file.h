/* A file that many threads read, opened when it is first needed: mapped if that is asked for and the budget
 * allows, else read as kept_descriptor.h says. The file may change or be cut meanwhile, so callers check what
 * they read. */
#ifndef FEEDFS_CACHE_SYSTEM_LAZY_FILE_H
#define FEEDFS_CACHE_SYSTEM_LAZY_FILE_H

#include <sys/types.h>

#include "cache/system/budget.h"
#include "cache/system/mapping.h"
#include "codec/base/digest.h"

struct lazy_file {
    uint64_t size;
    _Atomic(const uint8_t *) bytes; /* all `size` of them, or NULL */
    _Atomic int fd;
    _Atomic bool map_tried;
    _Atomic bool in_memory;
    char *path;
    struct budget *memory, *share;
    struct mapping mapping;
    _Atomic bool mapped;

    /* The owner may set these before the first read. Unless `label_at` is 0, a file that lacks `label` at
     * that offset is not opened, and gives ESTALE. */
    uint64_t label_at;
    struct digest label;
};

/* A mapping is charged to both `memory` and `share`. False if out of memory. */
bool lazy_file_init(struct lazy_file *file, const char *path, uint64_t size, struct budget *memory,
                    struct budget *share);

/* Accepts a lazy_file that is {0}. No read may be in progress. */
void lazy_file_close(struct lazy_file *file);

/* Gives up the kept descriptor, if there is one. No read may be in progress. */
void lazy_file_drop_descriptor(struct lazy_file *file);

/* The memory that a mapping of it is charged. */
uint64_t lazy_file_footprint(const struct lazy_file *file);

/* The bytes, if they can be reached without a system call. Never opens anything. */
static inline const uint8_t *lazy_file_peek(const struct lazy_file *file)
{
    return atomic_load_explicit(&file->bytes, memory_order_acquire);
}

const uint8_t *lazy_file_try_map(struct lazy_file *file);

/* As lazy_file_peek, but the first call tries to map the file. See cache/system/mapping.h. */
static inline const uint8_t *lazy_file_map(struct lazy_file *file)
{
    const uint8_t *bytes = lazy_file_peek(file);
    if (LIKELY(bytes) || atomic_load_explicit(&file->map_tried, memory_order_relaxed))
        return bytes;
    return lazy_file_try_map(file);
}

/* While it is held back no mapping is tried, since the file at its path may be an outdated one. It must not
 * have been read before. */
static inline void lazy_file_hold_back(struct lazy_file *file, bool is_held)
{
    file->map_tried = is_held || file->in_memory;
}

/* As read_fully. Never goes through the mapping. */
ssize_t lazy_file_read(struct lazy_file *file, void *bytes, size_t size, uint64_t offset);

/* Asks the kernel to bring a range into its page cache. */
void lazy_file_hint(struct lazy_file *file, uint64_t offset, uint64_t size);

/* The next two may run beside reads, but not beside each other. */

/* Switches to the file that is now at the path, which also mends a mapping that has turned to zeros. */
void lazy_file_reopen(struct lazy_file *file);

/* Switches for good to `size` bytes from malloc, which the caller has charged to the file's `memory`. The
 * file takes over both. */
void lazy_file_adopt(struct lazy_file *file, uint8_t *bytes);

#endif
