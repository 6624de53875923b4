/* Holds the batches that no reader has, whether being built, prefetched or retired, to the slots' share of
 * memory. Readers' batches do not count, so nothing waits for a reader. Called with the engine's lock held.
 */
#ifndef FEEDFS_FS_ENGINE_ADMISSION_H
#define FEEDFS_FS_ENGINE_ADMISSION_H

#include "fs/engine/state.h"

/* What the slots may take: their share, and what was added to it for batches that are larger. */
static inline uint64_t admission_limit(const struct engine *engine)
{
    return engine->memory.slots + engine->memory.added_to_slots;
}

/* Whether a queued batch of `bytes` may be built now. If not, it leaves its queue until room is made. A batch
 * that a reader waits for is admitted once it is alone, even past the limit, which the caller then raises. */
bool admission_begin(struct batch *batch, uint64_t bytes);

/* An admitted batch is finished, or was put back. It goes on to count as `bytes`. */
void admission_end(struct batch *batch, uint64_t bytes);

/* Sets what the batch counts as. */
void admission_charge(struct batch *batch, uint64_t bytes);

#endif
