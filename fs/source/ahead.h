/* Reading ahead on slow storage. Threads that start on demand read announced records into spans of memory,
 * which are freed as readers take them. On quick storage it does nothing, and readers never meet its locks.
 */
#ifndef FEEDFS_FS_SOURCE_AHEAD_H
#define FEEDFS_FS_SOURCE_AHEAD_H

#include "fs/source/pace.h"
#include "fs/source/span.h"

struct ahead;

/* NULL if out of memory. */
struct ahead *ahead_new(struct source *source);

/* Accepts NULL. The shards must still exist. */
void ahead_free(struct ahead *ahead);

const struct pace *ahead_pace(const struct ahead *ahead);

bool ahead_wants_more(const struct ahead *ahead);

/* Times a few reads, so that slow storage is known before the first batch. */
void ahead_probe(struct ahead *ahead, struct shard *const *shards, size_t count);

/* read_timer_stop for a read of the storage. */
void ahead_observe(struct ahead *ahead, struct read_timer *timer, uint64_t bytes);

void ahead_announce(struct ahead *ahead, struct shard *shard, uint64_t first, uint64_t count);

/* Copies up to `size` bytes from the span that holds `record`, whose frame is at `offset`, waiting if that is
 * still being read. Returns how many: 0 if there is no such span. */
size_t ahead_take(struct ahead *ahead, struct shard *shard, uint64_t record, uint64_t offset, uint8_t *bytes,
                  size_t size);

#endif
