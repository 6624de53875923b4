/* The tables of entry points of a shard's JPEGs, in one sparse file under the key of the shard's index.
 *
 * A table lies at its JPEG's offset in the shard divided by JPEG_TABLE_DIVISOR, and every writer gives it the
 * same bytes. So there is no index and no lock, and a table serves all processes as soon as it is written.
 * Every fault is a miss. */
#ifndef FEEDFS_CACHE_ENTRY_POINTS_H
#define FEEDFS_CACHE_ENTRY_POINTS_H

#include "cache/folder.h"
#include "codec/jpeg/table.h"

/* Thread-safe. It is opened when it is first needed. */
struct entry_file {
    struct store *store;
    struct digest key, contents; /* of the shard's path, and of its records */
    _Atomic int fd;
};

void entry_file_init(struct entry_file *file, struct store *store, struct digest key, struct digest contents);
void entry_file_close(struct entry_file *file);

struct entry_place {
    uint64_t offset; /* of the JPEG in the shard, after inflating */
    uint32_t record_checksum;
};

bool entry_file_load(struct entry_file *file, struct entry_place place, struct jpeg_table *table,
                     size_t size);

/* Seals the table. A failure is noted in the store, unless it is a lack of room. */
bool entry_file_save(struct entry_file *file, struct entry_place place, struct jpeg_table *table,
                     size_t size);

/* Whether something has been saved for that range of the shard. It is not checked. */
bool entry_file_covers(struct entry_file *file, uint64_t offset, uint64_t size);

/* Whether the file holds only sound tables; if not, errno may name a shortage. */
bool entry_file_intact(struct store *store, struct digest key);

#endif
