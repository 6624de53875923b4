/* `name@128` and `name@*`, which stand for a whole set of files like "name-00003-of-00128". */
#ifndef FEEDFS_FS_SOURCE_FINDING_SHARDED_H
#define FEEDFS_FS_SOURCE_FINDING_SHARDED_H

#include "fs/source/finding/listing.h"

/* STEM "@" TOTAL ENDING */
struct sharded_name {
    int stem_size;
    uint64_t total; /* 0 for "*" */
    const char *ending;
};

/* False unless the pattern's last part is so made. */
bool sharded_name_read(const char *pattern, struct sharded_name *out);

/* As listing_match, but a pattern that finds nothing there may name sets. A set with a gap is a spec error.
 */
feedfs_status sharded_match(const struct listing *listing, const char *pattern, listing_finder *found,
                            void *context, feedfs_error *err);

#endif
