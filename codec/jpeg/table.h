/* A picture's entry points, and the means of keeping them from one decoding to the next. */
#ifndef FEEDFS_CODEC_JPEG_TABLE_H
#define FEEDFS_CODEC_JPEG_TABLE_H

#include "codec/base/base.h"

/* A table that is kept has at most file size / JPEG_TABLE_DIVISOR - 8 bytes, so that it can be aligned. */
#define JPEG_TABLE_DIVISOR 24

/* It is stored as it stands here. Its size follows from the file's size and headers. */
struct jpeg_table {
    struct jpeg_seal {
        uint64_t checksum;
        uint32_t record_checksum, size;
    } seal;             /* the keeper's */
    uint64_t verdict;   /* see range.h. With 0 there are no entry points, and the file is libjpeg's */
    uint64_t entries[]; /* each segment's, in row-major order, and then the end of the last */
};

/* How many pictures were decoded in each way. */
struct jpeg_counts {
    uint64_t from_entries, in_order, by_library;
    uint64_t learned, unsaved; /* tables */
};

/* One thread's. `load` gives only what `save` was given for the same file. */
struct jpeg_keeper {
    bool (*load)(struct jpeg_keeper *keeper, struct slice file, struct jpeg_table *table, size_t size);
    void (*save)(struct jpeg_keeper *keeper, struct slice file, struct jpeg_table *table, size_t size);
    struct jpeg_counts *counts;
};

#endif
