/* Writing a source's portable index. */
#ifndef FEEDFS_FS_SOURCE_PUBLISHING_H
#define FEEDFS_FS_SOURCE_PUBLISHING_H

#include "fs/source/portable/draft.h"
#include "fs/source/source.h"

struct published {
    uint64_t shards, records;
    uint64_t shards_read; /* for it; the others were known */
    struct draft_totals files;
};

/* Finishes the draft that the source was opened with. It gets every shard, and the tables of
 * store_note_table. `err` must not be NULL. */
feedfs_status source_publish(struct source *source, struct published *totals, feedfs_error *err);

#endif
