/* Divides --memory. The source's share is set aside first, since indexing needs it; the rest is divided once
 * the batches' sizes are known. The workspace has a quarter on top, for what cannot be foreseen. */
#ifndef FEEDFS_FS_ENGINE_SHARES_H
#define FEEDFS_FS_ENGINE_SHARES_H

#include "fs/engine/state.h"

/* Until shares_finish, the engine has no more threads than can index within the budget. */
void shares_begin(struct engine *engine, const struct engine_options *options);

/* May lower a number of threads that was not chosen by the user. A budget that is too small is a usage error
 * that gives the least that would do. */
feedfs_status shares_finish(struct engine *engine, const struct engine_options *options, feedfs_error *err);

/* Without a sample cache, prefetching may take the samples' share as it comes to need it, unless records have
 * taken it first. Called with the engine's lock held. */
void shares_grow_slots(struct shares *memory, uint64_t wanted);

/* Refuses a variant whose batches shares_finish would have refused, as FEEDFS_ERR_NOMEM. */
feedfs_status shares_check_variant(const struct engine *engine, const struct view *view, feedfs_error *err);

/* Finds `lacking` bytes more for the slots, so that a batch of `bytes` fits. The caller holds no lock and no
 * loan, and adds them. */
feedfs_status shares_find_for_batch(struct engine *engine, uint64_t bytes, uint64_t lacking,
                                    feedfs_error *err);

#endif
