/* What a feature's strings hold, told by their content. */
#ifndef FEEDFS_FS_INFER_CONTENTS_H
#define FEEDFS_FS_INFER_CONTENTS_H

#include "codec/base/bounds.h"
#include "fs/infer/span.h"

/* Starts as {0}. Each span counts the strings that it describes. */
struct string_contents {
    struct size_span sizes;
    uint64_t binary; /* not text */
    uint64_t zlib;
    struct {
        struct size_span heights, widths, channels, depths;
        uint64_t palettes;
        uint64_t broken; /* marked as a picture, with a header that cannot be used */
    } pictures;
    struct size_span wav_channels;
    struct {
        struct size_span dtypes, ranks, dims[MAX_RANK];
        uint64_t convincing; /* too well formed to be chance */
    } tensors;
};

void contents_add(struct string_contents *contents, struct slice string);
void contents_merge(struct string_contents *contents, const struct string_contents *other);

#endif
