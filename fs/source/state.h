/* The inside of a source. */
#ifndef FEEDFS_FS_SOURCE_STATE_H
#define FEEDFS_FS_SOURCE_STATE_H

#include "codec/base/string_map.h"
#include "fs/source/finding/listing.h"
#include "fs/source/finding/sniff.h"
#include "fs/source/reading/ahead.h"
#include "fs/source/shards/seen.h"
#include "fs/source/source.h"

/* How a shard compares with the portable index. */
enum standing { STANDING_UNKNOWN, STANDING_FITS, STANDING_STALE };

/* What is known of a listed file. */
struct candidate {
    const struct listed *file;
    struct shard *shard; /* once it has an index */
    struct sniffed sniffed;
    struct far_file *far; /* NULL unless it is far */
    _Atomic int held;     /* see input_place; it is handed on to the shard */
    bool has_held;        /* else `held` means nothing */
    uint64_t size;
    struct digest stamp;
    int unreadable;     /* an errno */
    bool was_held_back; /* by some selection, though it holds records */
    enum standing standing;
    bool was_known, was_read;  /* the store had its index; its payloads were read for a portable one */
    struct catalog_file *made; /* what that is to say of it */

    /* Of the last selection. */
    enum claim claim;
    const char *passed_over;
};

static inline _Atomic int *held_of(struct candidate *candidate)
{
    return candidate->has_held ? &candidate->held : NULL;
}

struct source {
    struct source_options options;
    struct shard_context shared;
    struct listing listing;
    struct candidate *candidates; /* one for each listed file */
    unsigned stale_warnings;
    bool has_sought_missing;        /* shards of the portable index */
    struct string_map addressed;    /* a candidate for each https:// address that a pattern has named */
    struct scan_listener *listener; /* may be NULL */
};

/* source_new_reader, with `loan` opened on its buffer and `progress` watched. */
struct reader *source_reader_on_loan(struct source *source, struct loan *loan, struct progress *progress);

/* False if it would be too long. */
bool source_full_path(const struct source *source, const char *name, char path[PATH_MAX]);

/* Whether the last selection picked the same file without a linked folder too. */
bool source_is_second_name(const struct source *source, const struct listed *file);

/* Raises `claim` in the listed files that the patterns pick, or in all without any. */
feedfs_status source_raise_claims(struct source *source, const char *const *patterns, size_t pattern_count,
                                  feedfs_error *err);

/* Sets `claim` in all of `addressed`, after adding the files that the patterns name by address. */
feedfs_status source_claim_addresses(struct source *source, const char *const *patterns, size_t pattern_count,
                                     feedfs_error *err);

/* Fails if, of the files that the last selection kept, one of its patterns or alternatives picks none. */
feedfs_status source_require_shards(const struct source *source, const char *const *patterns,
                                    size_t pattern_count, feedfs_error *err);

/* Sets `sniffed` or `unreadable` for a regular file whose `stamp` and `far` are set, and `shard` if the store
 * has an index that is known to fit it. */
feedfs_status candidate_examine(struct candidate *candidate, struct source *source, const char *path,
                                struct progress *progress, feedfs_error *err);

/* Sets `shard` in each of them. */
feedfs_status source_index(struct source *source, struct candidate **chosen, size_t count, feedfs_error *err);

/* Indexes a shard, unless the store's index turns out to fit. *out is NULL while another process is at it. */
feedfs_status shard_index(struct shard **out, struct source *source, const struct shard_file *origin,
                          struct progress *progress, feedfs_error *err);

typedef VECTOR(uint32_t) record_numbers;

/* Reads every record. Those whose payloads are bad are added to `bad`, which may be NULL. */
feedfs_status shard_check_payloads(struct source *source, struct shard *shard, struct payload_check *out,
                                   record_numbers *bad, struct progress *progress, feedfs_error *err);

#endif
