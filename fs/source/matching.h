/* Matching a source's files with a portable index: the one it was opened with, or one that is being made. */
#ifndef FEEDFS_FS_SOURCE_MATCHING_H
#define FEEDFS_FS_SOURCE_MATCHING_H

#include "fs/source/state.h"

/* The listed files, and then those that patterns have named by an address. */
static inline size_t source_candidate_count(const struct source *source)
{
    return source->listing.files.count + source->addressed.count;
}

static inline struct candidate *source_candidate(const struct source *source, size_t place)
{
    size_t listed = source->listing.files.count;
    return place < listed ? &source->candidates[place] : source->addressed.entries[place - listed].value;
}

static inline struct candidate *source_candidate_named(const struct source *source, const char *name)
{
    struct candidate *addressed = string_map_find(&source->addressed, slice_of(name));
    return addressed ? addressed : &source->candidates[listing_find(&source->listing, name)];
}

/* Follows the listing, from which it takes the files of portable indexes. */
feedfs_status matching_open(struct source *source, const char *index, feedfs_error *err);
void matching_close(struct source *source);

/* For a file of which the store has no index. If the portable one knows it, this sets `shard`, or sets
 * `sniffed` and *is_other. */
feedfs_status matching_examine(struct candidate *candidate, struct source *source,
                               const struct shard_file *origin, bool *is_other, struct progress *progress,
                               feedfs_error *err);

/* Whether the portable index has a file of this name and size. */
bool matching_has(const struct source *source, const struct candidate *candidate);

/* Warns of the shards that the portable index lacks, or has with another size. */
void matching_begin(struct source *source, struct candidate *const *chosen, size_t count);

/* Once they are indexed: gives those that fit the portable index its stamps, and warns of the others. */
feedfs_status matching_end(struct source *source, struct candidate *const *chosen, size_t count,
                           feedfs_error *err);

/* Planning reads the first shard's first records. If that takes inflating it, this does so where the user
 * sees the progress and can stop it. */
feedfs_status matching_inflate_first(struct source *source, struct candidate *const *chosen, size_t count,
                                     feedfs_error *err);

/* Describes an indexed shard for the portable index that is being made, and gives it that index's stamp. It
 * reads all payloads, unless the store has what that found. */
feedfs_status candidate_describe(struct candidate *candidate, struct source *source,
                                 struct progress *progress, feedfs_error *err);

/* Whether anything suggests that the file has changed since the portable index was made. It reads nothing. */
bool candidate_is_doubted(const struct candidate *candidate, const struct source *source, const char *path);

#endif
