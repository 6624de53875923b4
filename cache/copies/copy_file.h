/* The file of a local copy. It has holes, and is, in order:
 *
 *     the original's bytes at their own offsets, and zeros up to a whole page
 *     for each page, its u64 checksum, or 0 if it has not been fetched
 *     the original's path or address
 *     the footer in copy_file.c
 *
 * A page counts only if it fits its checksum, so nothing needs syncing. */
#ifndef FEEDFS_CACHE_COPIES_COPY_FILE_H
#define FEEDFS_CACHE_COPIES_COPY_FILE_H

#include "cache/folder.h"

#define COPY_PAGE ((uint64_t)16 << 10)
#define COPY_BLOCK_PAGES 16 /* are read or written at once */
#define COPY_BLOCK (COPY_BLOCK_PAGES * COPY_PAGE)

struct copy_file {
    struct digest key; /* of the original's path and version */
    uint64_t size;     /* of the original */
    int fd;
};

static inline uint64_t copy_pages(uint64_t size)
{
    return divide_up(size, COPY_PAGE);
}

/* Sets `fd`, making the file if `label` is not NULL. False with errno. */
bool copy_file_open(struct copy_file *file, struct store *store, const char *label);

/* Reads up to COPY_BLOCK_PAGES into `block`. Returns a bit for each that is sound, and sets those of the
 * pages that have a checksum in *stored, which may be NULL. */
unsigned copy_file_read(const struct copy_file *file, uint64_t first, unsigned count, uint8_t *block,
                        unsigned *stored);

/* Writes whole pages, or the original's last. At most COPY_BLOCK. */
bool copy_file_write(const struct copy_file *file, uint64_t first, struct slice bytes);

void copy_file_erase(const struct copy_file *file, uint64_t page);

/* For listing a store: what a copy was made from, and whether all its pages are sound. When these return
 * false and errno is a shortage, they could not tell. */
bool copy_file_label(struct store *store, struct digest key, char label[PATH_MAX]);
bool copy_file_intact(struct store *store, struct digest key);

#endif
