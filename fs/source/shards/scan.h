/* One pass over a shard that finds its records. It checks each length, and no payload. */
#ifndef FEEDFS_FS_SOURCE_SHARDS_SCAN_H
#define FEEDFS_FS_SOURCE_SHARDS_SCAN_H

#include "cache/index_writer.h"
#include "cache/system/parallel.h"

/* Gives `writer` the records, the damage and, for a compressed shard, the inflated bytes. It ends early, with
 * FEEDFS_OK, when the writer fails. Progress counts bytes of the file. */
feedfs_status scan_shard(int fd, uint64_t file_size, struct index_writer *writer, struct progress *progress,
                         feedfs_error *err);

#endif
