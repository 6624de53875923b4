/* Tells the source which records a batch, and those after it, will read. */
#ifndef FEEDFS_FS_ENGINE_READ_AHEAD_H
#define FEEDFS_FS_ENGINE_READ_AHEAD_H

#include "fs/engine/view.h"

void read_ahead_for_batch(struct source *source, struct batch_name name, const struct contents *contents);

#endif
