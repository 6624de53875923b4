/* The files under SOURCE, and the patterns that pick among them. */
#ifndef FEEDFS_FS_SOURCE_FINDING_LISTING_H
#define FEEDFS_FS_SOURCE_FINDING_LISTING_H

#include "codec/base/arena.h"
#include "codec/base/error.h"

struct listed {
    const char *name; /* relative to the listing's folder */
    const char
        *original;  /* its name without a link, if it was reached through a link to another folder here */
    int unlistable; /* an errno, if this is a folder that could not be listed */
};

struct listing {
    const char *folder;   /* absolute */
    bool single;          /* SOURCE is one file */
    struct listed *files; /* in bytewise order of name */
    size_t count, capacity;
    struct arena strings;
};

/* Follows links, but not in circles, and does not enter hidden folders. Opens no file. Call listing_free
 * afterwards, also on failure. */
feedfs_status listing_read(struct listing *listing, const char *source, feedfs_error *err);
void listing_free(struct listing *listing);

/* The first file whose name is not below `name`; `count` if there is none. */
size_t listing_lower_bound(const struct listing *listing, const char *name);

/* How a pattern comes upon a file, from the weakest claim that it is a shard to the strongest. */
enum claim { CLAIM_NONE, CLAIM_IN_FOLDER, CLAIM_MATCHED, CLAIM_NAMED };

/* Calls `found` for each file that `pattern` picks. A pattern that leads outside is a spec error. */
feedfs_status listing_match(const struct listing *listing, const char *pattern,
                            void (*found)(void *context, size_t index, enum claim claim), void *context,
                            feedfs_error *err);

#endif
