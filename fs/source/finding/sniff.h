/* Tells by its contents whether a file is a TFRecord, and what it is if not. */
#ifndef FEEDFS_FS_SOURCE_FINDING_SNIFF_H
#define FEEDFS_FS_SOURCE_FINDING_SNIFF_H

#include "cache/index.h"

enum likeness {
    NO_TFRECORD,
    MAYBE_TFRECORD, /* empty, or damaged before anything could be confirmed: its name has to decide */
    SURELY_TFRECORD,
};

struct sniffed {
    enum likeness likeness;
    enum compression compression;
    const char *what;   /* unless it surely is a TFRecord: "an HTML page" */
    const char *advice; /* what to do if it was meant to be a shard, or NULL */
};

/* With `thorough` it searches the start of the file for signs of a TFRecord whose first length is damaged.
 * Returns an errno. */
int sniff_file(const char *path, bool thorough, struct sniffed *out);

#endif
