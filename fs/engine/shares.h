/* Divides --memory. The source's share is set aside first, since indexing needs it; the rest is divided once
 * the batches' sizes are known. */
#ifndef FEEDFS_FS_ENGINE_SHARES_H
#define FEEDFS_FS_ENGINE_SHARES_H

#include "fs/engine/state.h"

void shares_begin(struct engine *engine, const struct engine_options *options);

/* May lower a number of threads that was not chosen by the user. A budget that is too small is a usage error
 * that gives the least that would do. */
feedfs_status shares_finish(struct engine *engine, const struct engine_options *options, feedfs_error *err);

#endif
