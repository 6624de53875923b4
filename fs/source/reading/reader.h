/* Reads records, each copied to private memory and checked there against its checksum and the index. */
#ifndef FEEDFS_FS_SOURCE_READING_READER_H
#define FEEDFS_FS_SOURCE_READING_READER_H

#include "cache/system/parallel.h"
#include "codec/base/meter.h"
#include "fs/source/shards/shard.h"

struct reader; /* one thread's buffers */

struct ahead;

/* See source_new_reader. */
struct reader *reader_new(struct ahead *ahead, struct meter *meter);

/* From now on a wait for a store ends when `progress`, which may be NULL, says to stop. */
void reader_watch(struct reader *reader, struct progress *progress);

/* Frees the buffer for records, and with it the last payload. The reader stays usable. Fits loan_open. */
void reader_shed(void *owner);

/* Accepts NULL. */
void reader_free(struct reader *reader);

/* `following` says how many of the next records of this shard the caller will read next, so that they can
 * share one large read, or be read ahead. The payload lasts until the next call and is followed by READ_SLACK
 * readable bytes, which start with its stored checksum. A wrong checksum is FEEDFS_ERR_DATA. A failed read,
 * or a shard that no longer matches its index, is FEEDFS_ERR_IO. No failure is remembered. The message gives
 * only the cause: see shard_blame. */
feedfs_status reader_read(struct reader *reader, struct shard *shard, uint64_t record, uint64_t following,
                          struct slice *payload, feedfs_error *err);

/* Puts "NAME: record N at byte B: " in front of the message. */
void shard_blame(const struct shard *shard, uint64_t record, feedfs_error *err);

/* Where the record's frame starts; in a compressed shard, after inflating. */
uint64_t shard_record_offset(const struct shard *shard, uint64_t record);

/* Three stages of CPU prefetch, each some rows before the next. The first two miss the TLB, which stalls the
 * CPU; done for several records back to back, those stalls overlap. */
void shard_prefetch_place(const struct shard *shard, uint64_t record);
void shard_prefetch_pages(const struct shard *shard, uint64_t record);
void shard_prefetch_record(const struct shard *shard, uint64_t record);

#endif
