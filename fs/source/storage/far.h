/* One version of a far file, read through its local copy. It lives as long as its storage. Thread-safe. The
 * messages of failures do not name the file. */
#ifndef FEEDFS_FS_SOURCE_STORAGE_FAR_H
#define FEEDFS_FS_SOURCE_STORAGE_FAR_H

#include "cache/copies/copy.h"
#include "fs/source/storage/storage.h"

/* What will be read of the rest of the file. */
enum far_outlook {
    OUTLOOK_UNKNOWN,
    OUTLOOK_SCATTERED, /* all of it, a record here and there */
    OUTLOOK_ONWARDS,   /* all of it, in order */
};

struct far_file {
    struct storage *storage;
    const struct far_type *type;
    const char *path;            /* names it in the cache folder, and so has no secret */
    struct remote_object object; /* a mounted file has only a size */
    struct digest stamp;
    struct copy *copy;                /* NULL if none is kept */
    _Atomic enum far_outlook outlook; /* by the last announcement */
    _Atomic unsigned announced;       /* fetches that reading ahead has still to finish */
    _Atomic int stream;               /* of a mounted file, while it waits to be read further; or -1 */
    struct far_file *next;
};

/* Of a file's size, mtime and ctime. */
struct digest file_stamp(const struct stat *status);

/* Both copy their strings. far_of_file gives NULL for a file that is to be opened instead. */
feedfs_status far_of_object(struct far_file **out, struct storage *storage, const char *path,
                            const struct remote_object *object, feedfs_error *err);
feedfs_status far_of_file(struct far_file **out, struct storage *storage, const char *path,
                          const struct stat *status, feedfs_error *err);

/* Only storage_close calls it. */
void far_free(struct far_file *file);

static inline bool far_is_object(const struct far_file *file)
{
    return file && file->object.version;
}

/* Whether what is fetched now is likely to be kept. */
static inline bool far_has_room(const struct far_file *file)
{
    return file->copy && copy_room_seems_free(file->copy->room);
}

enum far_flags {
    FAR_GOES_ON = 1, /* the next read is likely to start where this one ends */
    FAR_UNKEPT = 2,  /* what is fetched is not added to the copy */
};

/* Reads a range that lies within the file. What comes from the copy is checked. `progress` may be NULL. */
feedfs_status far_read(struct far_file *file, struct byte_range range, uint8_t *bytes, unsigned flags,
                       struct progress *progress, feedfs_error *err);

/* Brings a range into the copy, as far as there is room, with its surroundings if they will be needed. */
feedfs_status far_keep(struct far_file *file, struct byte_range range, struct progress *progress,
                       feedfs_error *err);

/* far_keep for reading ahead. It waits for no other thread. False after a failure, which whoever reads the
 * range meets again. */
bool far_keep_ahead(struct far_file *file, struct byte_range range);

/* The most that is worth one fetch, and whether several fetches from one file should run at once. */
uint64_t far_piece(const struct far_file *file);
bool far_has_parallel_pieces(const struct far_file *file);

#endif
