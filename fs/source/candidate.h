/* What a source knows of each listed file. */
#ifndef FEEDFS_FS_SOURCE_CANDIDATE_H
#define FEEDFS_FS_SOURCE_CANDIDATE_H

#include "fs/source/shard.h"
#include "fs/source/sniff.h"

struct candidate {
    struct shard *shard; /* once it has an index */
    struct sniffed sniffed;
    uint64_t size;
    int unreadable; /* an errno */

    /* Of the last selection. */
    enum claim claim;
    const char *passed_over;
};

#endif
