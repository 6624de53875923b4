/* Reading ahead on slow storage. Threads that start on demand read announced records into spans of memory,
 * which are freed once read, or fetch them into their local copy. On quick storage it does nothing, and
 * readers take none of its locks. */
#ifndef FEEDFS_FS_SOURCE_READING_AHEAD_H
#define FEEDFS_FS_SOURCE_READING_AHEAD_H

#include "fs/source/reading/announcement.h"
#include "fs/source/reading/pace.h"
#include "fs/source/shards/state.h"

struct ahead;

/* NULL if out of memory. */
struct ahead *ahead_new(struct shard_context *shared);

/* Accepts NULL. The shards must still exist. */
void ahead_free(struct ahead *ahead);

const struct pace *ahead_pace(const struct ahead *ahead);

/* See source_is_slow. */
bool ahead_is_slow(const struct ahead *ahead);

bool ahead_wants_more(const struct ahead *ahead);

/* Times a few reads, so that slow storage is known before the first batch. */
void ahead_probe(struct ahead *ahead, struct shard *const *shards, size_t count);

/* Stops the timer of a read. If that shows the storage to be slow, the last runs that were announced are read
 * ahead after all. */
void ahead_observe(struct ahead *ahead, struct read_timer *timer, uint64_t bytes);

/* See source_read_ahead. */
void ahead_announce(struct ahead *ahead, struct record_run run, enum announcement kind);

/* Copies a run, which has `size` bytes from `offset` on, as far as the span of its first record holds it,
 * waiting if that is still being read. Returns how many bytes: 0 if there is no such span, or if `progress`,
 * which may be NULL, says to stop. */
size_t ahead_take(struct ahead *ahead, struct record_run run, uint64_t offset, uint8_t *bytes, size_t size,
                  struct progress *progress);

/* An address at which a span probably holds that byte, good only for a CPU prefetch. Takes no lock. */
uintptr_t ahead_guess(const struct ahead *ahead, const struct shard *shard, uint64_t offset);

#endif
