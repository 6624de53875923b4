/* A shard's size and times do not tell it from a twin that has taken its place. So beside each index the
 * store keeps which files were found to fit it, and checksums of a few spots of their bytes. */
#ifndef FEEDFS_FS_SOURCE_SHARDS_SEEN_H
#define FEEDFS_FS_SOURCE_SHARDS_SEEN_H

#include <sys/stat.h>

#include "cache/index.h"

#define SEEN_SPOTS 8
#define SEEN_FILES 8

/* Inode numbers can be compared only within one `numbering`. Both are 0 where they mean nothing. */
struct file_id {
    uint64_t numbering, inode;
};

/* What reading all of a shard's payloads found. */
struct payload_check {
    uint64_t done;      /* 0 or 1 */
    uint64_t bad_marks; /* 0 if all pass their checksums, else a digest of which fail */
};

/* Stored as it is; docs/cache.md has the fields. */
struct seen {
    struct digest stamp, contents, copy_digest; /* as in the index */
    struct payload_check payloads;
    struct {
        uint64_t offset, checksum;
    } spots[SEEN_SPOTS];
    struct file_id files[SEEN_FILES]; /* the latest first */
};

/* A shard's file, open. */
struct seen_file {
    int fd;
    struct stat status;
    struct file_id id;
};

/* False with errno. The caller closes `fd`. */
bool seen_open(struct seen_file *file, const char *path);

/* False unless the store has one for these records under this stamp. */
bool seen_load(struct store *store, const struct index_header *header, struct seen *out);

/* One that cannot be saved is dropped. */
void seen_save(struct store *store, const struct index_header *header, const struct seen *seen);

enum seen_verdict {
    SEEN_BEFORE,
    SEEN_ELSEWHERE, /* the spots agree, and no file of its numbering is known */
    SEEN_OTHER,     /* another inode or other bytes: only reading it tells whether the index fits */
};

/* In a `hurry`, a file that is not new to this numbering is compared only at its two ends. */
enum seen_verdict seen_compare(const struct seen *seen, const struct seen_file *file, bool hurry);

/* Starts a record of `file`, with no file in its list. False if the file cannot be read, or if a plain
 * shard's spots disagree with its index. */
bool seen_take(struct seen *out, const struct seen_file *file, const struct index_header *header,
               struct lazy_file *index);

/* Whether the spots are all of the file. */
bool seen_covers(const struct seen_file *file);

void seen_add_file(struct seen *seen, struct file_id id);

#endif
