/* A file that replaces a shard can have the same size and times. So beside each index the store keeps which
 * files were found to fit it, and checksums of a few *spots*: 4 KiB pieces of their bytes. An object
 * of a store needs neither, since its version is in its stamp. */
#ifndef FEEDFS_FS_SOURCE_SHARDS_SEEN_H
#define FEEDFS_FS_SOURCE_SHARDS_SEEN_H

#include "cache/index.h"
#include "fs/source/storage/input.h"

#define SEEN_SPOTS 8
#define SEEN_FILES 8

/* `numbering` names the file system, within which inode numbers can be compared. Both are 0 where inode
 * numbers are not stable. */
struct file_id {
    uint64_t numbering, inode;
};

/* What reading all of a shard's payloads found. */
struct payload_check {
    uint64_t done;      /* 0 or 1 */
    uint64_t bad_marks; /* 0 if all pass their checksums, else a digest of which fail */
};

/* Stored as it is; docs/formats.md has the fields. */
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
    struct input input;
    struct file_id id;
};

/* False with errno. The caller closes the input. */
bool seen_open(struct seen_file *file, struct input_place place);

/* False unless the store has a record with the header's stamp and contents. */
bool seen_load(struct store *store, const struct index_header *header, struct seen *out);

/* A failure is ignored: it only makes the next start slower. */
void seen_save(struct store *store, const struct index_header *header, const struct seen *seen);

enum seen_verdict {
    SEEN_BEFORE,
    SEEN_ELSEWHERE, /* the spots agree, and no file of its numbering is known */
    SEEN_OTHER,     /* another inode or other bytes: only reading it tells whether the index fits */
};

/* With `hurry`, a file whose inode is known, or cannot be, is compared only at its first and last spots. */
enum seen_verdict seen_compare(const struct seen *seen, const struct seen_file *file, bool hurry);

/* Fills *out with the spots of `file` and an empty list of files. False if the file cannot be read, or if a
 * plain shard's spots disagree with its index. */
bool seen_take(struct seen *out, struct seen_file *file, const struct index_header *header,
               struct lazy_file *index);

/* Whether the spots are all of the file. */
bool seen_covers(const struct seen_file *file);

void seen_add_file(struct seen *seen, struct file_id id);

#endif
