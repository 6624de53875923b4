/* Which split a shard's path says that it belongs to. */
#ifndef FEEDFS_FS_INFER_SPLIT_H
#define FEEDFS_FS_INFER_SPLIT_H

#include "fs/infer/tfds.h"

#define DIGITS "0123456789"

/* Starts as {0}. Both texts stay empty if the path names no split. */
struct split {
    struct text name; /* "train" */
    struct text key;  /* every such word of the path: shards may share a view only if their keys are equal */
};

/* Adds a shard's path to `outlines`, by which split_of_path sees that two differ only in their splits.
 * False when out of memory. */
bool split_note_path(struct string_map *outlines, const char *path);

/* Replaces what `split` holds. `tfds` describes the shard's folder. False when out of memory. */
bool split_of_path(struct split *split, const char *path, const struct tfds *tfds,
                   const struct string_map *outlines);
void split_free(struct split *split);

bool split_is_training(const char *name);

/* Whether two paths differ only in their numbers, as the shards of one writer do. */
bool paths_are_siblings(const char *a, const char *b);

/* The path's folder part, with its last slash. */
static inline struct slice path_folder(const char *path)
{
    const char *slash = strrchr(path, '/');
    return (struct slice){(const uint8_t *)path, slash ? (size_t)(slash - path) + 1 : 0};
}

#endif
