/* Writes a portable index over the one that a folder may hold. Each file appears whole, the catalog comes
 * last, and only then are outdated files removed. So at any moment the folder holds the old index or the new.
 */
#ifndef FEEDFS_FS_SOURCE_PORTABLE_DRAFT_H
#define FEEDFS_FS_SOURCE_PORTABLE_DRAFT_H

#include "fs/source/portable/portable.h"

struct portable_draft;

/* Makes the folder if need be, and fails if another process is writing to it. */
feedfs_status draft_open(struct portable_draft **out, const char *folder, feedfs_error *err);

/* Accepts NULL. */
void draft_close(struct portable_draft *draft);

/* These two are thread-safe. draft_finish fails if a table found no memory. */
void draft_add_table(struct portable_draft *draft, struct digest key, struct slice bytes);
feedfs_status draft_add_entries(struct portable_draft *draft, struct digest contents, struct slice bytes,
                                feedfs_error *err);

struct draft_totals {
    uint64_t tables, bytes;
    uint64_t written, removed; /* files */
};

/* `catalog` has the files, and gets the tables. */
feedfs_status draft_finish(struct portable_draft *draft, struct catalog *catalog, struct draft_totals *totals,
                           feedfs_error *err);

#endif
