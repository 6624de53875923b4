/* Holds the batches that no reader has, whether being built, prefetched or retired, to the slots' share of
 * memory. Needs the engine's lock. */
#ifndef FEEDFS_FS_ENGINE_ADMISSION_H
#define FEEDFS_FS_ENGINE_ADMISSION_H

#include "fs/engine/streams.h"

/* Whether a queued batch of `bytes` may be built now; if not, it is deferred. A batch with a request is
 * admitted once no other is being built, even past shares_slot_limit, which the caller then raises. */
bool admission_begin(struct batch *batch, uint64_t bytes, struct streams *streams);

#endif
