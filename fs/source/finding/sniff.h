/* Tells by its contents whether a file is a TFRecord, and what it is if not. */
#ifndef FEEDFS_FS_SOURCE_FINDING_SNIFF_H
#define FEEDFS_FS_SOURCE_FINDING_SNIFF_H

#include "cache/index.h"
#include "codec/base/meter.h"
#include "fs/source/finding/other_formats.h"
#include "fs/source/storage/input.h"

#define SNIFFED_UNKNOWN "not a TFRecord"

enum likeness {
    NO_TFRECORD,
    MAYBE_TFRECORD, /* empty, or damaged before anything could be confirmed: its name has to decide */
    SURELY_TFRECORD,
};

struct sniffed {
    enum likeness likeness;
    enum compression compression;
    const char *what;           /* unless it surely is a TFRecord: "an HTML page" */
    struct other_format format; /* that it seems to be of, if any */
};

/* With `thorough` it searches the start of the file for signs of a TFRecord whose first length is damaged.
 * Returns an errno: ENOMEM also if `meter`, which may be NULL, refuses a large Snappy chunk. */
int sniff_file(struct input *input, const char *path, bool thorough, struct meter *meter,
               struct sniffed *out);

/* The data error for a file that had to be a shard: what it is instead, and what to do. */
feedfs_status sniffed_refuse(const struct sniffed *sniffed, const char *name, feedfs_error *err);

#endif
