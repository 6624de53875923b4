/* The files under SOURCE, and the patterns that pick among them. */
#ifndef FEEDFS_FS_SOURCE_FINDING_LISTING_H
#define FEEDFS_FS_SOURCE_FINDING_LISTING_H

#include "codec/base/arena.h"
#include "codec/base/error.h"
#include "codec/base/vector.h"
#include "fs/source/storage/storage.h"

struct listed {
    const char *name;     /* relative to the listing's folder */
    const char *original; /* its name without the link, if it lies under a link to another folder of SOURCE */
    int unlistable;       /* an errno, if this is a folder that could not be listed */
    const char *version;  /* of an object; NULL for a file */
    uint64_t size;        /* of an object */
    const char *address;  /* of one at https://, with its query, which may be a secret; else NULL */
};

struct listing {
    const char *folder;          /* absolute, or an address without a last slash */
    bool single;                 /* SOURCE is one file */
    VECTOR(struct listed) files; /* in bytewise order of name */
    struct arena strings;
};

/* Follows links, but not in circles, and does not enter hidden folders. Opens no file. Call listing_free
 * afterwards, also on failure. */
feedfs_status listing_read(struct listing *listing, struct storage *storage, const char *source,
                           const struct reporter *reporter, feedfs_error *err);
void listing_free(struct listing *listing);

/* The part of listing_read for an address. It leaves the files unsorted. */
feedfs_status listing_read_bucket(struct listing *listing, struct remote *remote, const char *source,
                                  const struct reporter *reporter, feedfs_error *err);

/* Whether a bucket's listing has the object of this name, if there is one. */
bool listing_would_show(const char *name);

/* The place of the file called `name`, and of the first whose name is not below it. Past the last file if
 * there is none. */
size_t listing_find(const struct listing *listing, const char *name);
size_t listing_lower_bound(const struct listing *listing, const char *name);

/* How a pattern picks a file: by a folder above it, by a glob, or by its name. Each is a stronger claim than
 * the last that the file is a shard. */
enum claim { CLAIM_NONE, CLAIM_IN_FOLDER, CLAIM_MATCHED, CLAIM_NAMED };

typedef void listing_finder(void *context, size_t index, enum claim claim);

/* Calls `found` for each file that `pattern` picks. A pattern that leads outside is a spec error. */
feedfs_status listing_match(const struct listing *listing, const char *pattern, listing_finder *found,
                            void *context, feedfs_error *err);

#endif
