/* What a feature's strings hold, told by their content. */
#ifndef FEEDFS_FS_INFER_STRING_CONTENTS_H
#define FEEDFS_FS_INFER_STRING_CONTENTS_H

#include "codec/base/bounds.h"
#include "codec/record/content.h"
#include "fs/infer/size_stats.h"

#define MOST_UNREAD_KINDS 4
#define MOST_RATES 12
#define LONGEST_CAUSE 200

/* Starts as {0}. Each size_stats counts the strings that it describes. */
struct string_contents {
    struct size_stats sizes;
    uint64_t binary;       /* not text */
    uint64_t compressed;   /* by zlib or gzip */
    uint64_t marked_texts; /* that start as some kind of file does */
    struct picture_contents {
        struct size_stats heights, widths, channels, dtypes;
        uint32_t formats; /* a bit for each picture_format */
        uint64_t alphas;  /* with that channel */
        uint64_t palettes;
        uint64_t plain_greys; /* with one channel and no palette */
        uint64_t odd_dtypes;  /* neither uint8 nor uint16 */
        uint64_t broken;      /* marked as a picture, with a header that cannot be used */
    } pictures;
    struct sound_contents {
        struct size_stats channels, rates, frames;
        struct rate_count {
            uint64_t rate, count;
        } by_rate[MOST_RATES]; /* the first that were seen */
        uint64_t wavs;         /* that decode_wav reads */
        uint64_t broken;
    } sounds;
    struct {
        struct size_stats dtypes, ranks, dims[MAX_RANK];
        uint64_t convincing; /* with content or a shape, which other bytes seldom have by chance */
    } tensors;
    /* Files of a known format that no step reads, or that are broken. */
    struct unread_files {
        uint64_t count;
        struct unread_kind {
            struct content content;
            uint64_t count;
        } kinds[MOST_UNREAD_KINDS]; /* the first that were seen */
        char cause[LONGEST_CAUSE];  /* why the first broken one cannot be used, or "" */
    } unread;
};

/* Once the first strings were all plain text, later texts are not tried for the marks of files, unless there
 * is a `sieve`. False when out of memory. */
bool string_contents_add(struct string_contents *contents, struct slice string,
                         const struct content_sieve *sieve);
void string_contents_merge(struct string_contents *contents, const struct string_contents *other);

/* As data_profile_ignores_cuts. */
bool string_contents_ignore_cuts(const struct string_contents *contents);

static inline bool strings_are_tensors(const struct string_contents *contents)
{
    return contents->tensors.dtypes.count == contents->sizes.count && contents->tensors.convincing > 0;
}

/* Whether most are files or serialized tensors, which rules out raw numbers. */
static inline bool strings_are_files(const struct string_contents *contents)
{
    uint64_t files = contents->pictures.heights.count + contents->sounds.rates.count + contents->unread.count;
    return 2 * files > contents->sizes.count || strings_are_tensors(contents);
}

#endif
