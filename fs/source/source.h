/* SOURCE: its files, which of them are shards, and their record indexes. */
#ifndef FEEDFS_FS_SOURCE_SOURCE_H
#define FEEDFS_FS_SOURCE_SOURCE_H

#include "cache/store.h"
#include "cache/system/budget.h"
#include "cache/system/parallel.h"
#include "cache/system/workspace.h"
#include "codec/base/text.h"
#include "fs/source/reading/announcement.h"
#include "fs/source/reading/reader.h"
#include "fs/source/storage/storage.h"

struct source;

struct source_options {
    const char *path; /* a folder or one file, or the address of either */
    struct storage_options storage;
    struct store *store;
    struct budget *memory; /* for mapped shards and indexes, and for reading ahead */
    uint64_t map_limit;    /* how much of it mappings may take; other files are read with pread */
    unsigned threads;
    const struct reporter *reporter; /* may be NULL */
    bool reindex;                    /* read each selected shard whole, whatever the store has of it */
    struct workspace *workspace;     /* for the records being decoded; NULL sets no limit */
    const char *index;               /* a portable one; NULL for SOURCE/feedfs-index, if that exists */
    struct portable_draft *draft;    /* of a portable index that is being made, or NULL */
};

/* Lists the files, once: the set is fixed from here on. Reads none of them. */
feedfs_status source_open(struct source **out, const struct source_options *options, feedfs_error *err);

/* Frees the portable index's tables once they have been used, and warns if they could not be. */
void source_drop_tables(struct source *source);

/* Makes reads that wait for a store fail soon, now and later. Accepts NULL. */
void source_stop(struct source *source);

/* Accepts NULL. No read may be in progress. */
void source_close(struct source *source);

/* The one that it was opened with, which may be NULL. */
struct workspace *source_workspace(const struct source *source);

/* The options that it was opened with, without `path`. */
const struct source_options *source_settings(const struct source *source);

struct storage *source_storage(const struct source *source);

/* Absolute, or an address: SOURCE, or the folder of a SOURCE that is one file. */
const char *source_folder(const struct source *source);

struct shard_list {
    struct shard **shards; /* in bytewise order of name; the caller frees the array */
    size_t count;
};

/* Finds the shards that `patterns` name, or all of them if there is no pattern, and indexes in parallel those
 * that have no index yet. A pattern is a file, a folder or a glob, in which ** stands for any number of
 * folders, or an https:// address; one that names nothing is a spec error. A file that is no TFRecord is a
 * data error if a pattern names it or its name is like a shard's. Damaged framing is left to the caller. Not
 * thread-safe. */
feedfs_status source_select(struct source *source, const char *const *patterns, size_t pattern_count,
                            struct shard_list *out, feedfs_error *err);

/* The same for work without a spec. It also takes the zstd and Snappy shards that source_select holds back:
 * those beside other shards that only their folder picks, and that are not named like shards. */
feedfs_status source_select_all(struct source *source, struct shard_list *out, feedfs_error *err);

/* The names of all shards, as source_select_all would find them, without indexing any. Each is a pattern that
 * names that shard alone, and lives as long as the source. The caller frees the array. Not thread-safe. */
feedfs_status source_find(struct source *source, const char ***names, size_t *count, feedfs_error *err);

/* `shards` are those that source_select found for `patterns`. Appends a printable line for each numbered set
 * ("train-00003-of-00008") that lacks a shard which the patterns would have picked, and one for the shards
 * that were held back. A SOURCE that is one file lacks none. */
feedfs_status source_describe_gaps(const struct source *source, const char *const *patterns,
                                   size_t pattern_count, struct shard_list shards, struct text *lines,
                                   feedfs_error *err);

struct passed_over {
    const char *name;     /* relative to source_folder */
    const char *reason;   /* "a side file", "a Git LFS pointer" */
    const char *original; /* the same file without a linked folder, or NULL */
};

/* The files that the last source_select came upon and left out, in order of name. *cursor starts at 0. The
 * strings live as long as the source. */
bool source_next_passed_over(const struct source *source, size_t *cursor, struct passed_over *out);

/* `meter`, which may be NULL, counts its buffer for records. NULL if out of memory. Free it before the source
 * is closed. */
struct reader *source_new_reader(struct source *source, struct meter *meter);

/* Whether reads have lately had to wait for the storage, so that announcing them would pay. */
bool source_is_slow(const struct source *source);

/* Whether it is slow, and at most half of its room for reading ahead is in use. */
bool source_wants_announcements(const struct source *source);

/* Whether a jump costs so much that more should be announced than is needed soon: it is a mount, whose local
 * copy has room. */
bool source_wants_long_runs(const struct source *source);

/* Announces that these neighbouring records will each be read soon, in any order. Never waits for the
 * storage: many announcements are in flight at once, each in reads as large as it allows. Thread-safe. */
void source_read_ahead(struct source *source, struct shard *shard, uint64_t first, uint64_t count,
                       enum announcement kind);

struct source_usage {
    uint64_t shards_indexed; /* by this process, not found in the store */
    uint64_t repairs;        /* of an index or an inflated copy that was damaged while in use */
    uint64_t inflate_ns;
    uint64_t mapped_bytes;
    uint64_t mappable_bytes; /* what that may grow to, since a file is mapped when it is first read */
    struct storage_usage storage;
};

struct source_usage source_usage(const struct source *source);

#endif
