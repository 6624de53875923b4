/* What a feature's strings hold, told by their content. */
#ifndef FEEDFS_FS_INFER_STRING_CONTENTS_H
#define FEEDFS_FS_INFER_STRING_CONTENTS_H

#include "codec/base/bounds.h"
#include "fs/infer/size_stats.h"

/* Starts as {0}. Each size_stats counts the strings that it describes. */
struct string_contents {
    struct size_stats sizes;
    uint64_t binary; /* not text */
    uint64_t zlib;
    struct {
        struct size_stats heights, widths, channels, depths;
        uint64_t palettes;
        uint64_t broken; /* marked as a picture, with a header that cannot be used */
    } pictures;
    struct size_stats wav_channels;
    struct {
        struct size_stats dtypes, ranks, dims[MAX_RANK];
        uint64_t convincing; /* with content or a shape, which other bytes seldom have by chance */
    } tensors;
};

void string_contents_add(struct string_contents *contents, struct slice string);
void string_contents_merge(struct string_contents *contents, const struct string_contents *other);

#endif
