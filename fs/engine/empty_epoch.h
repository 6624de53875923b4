/* Says why a view has no batch. */
#ifndef FEEDFS_FS_ENGINE_EMPTY_EPOCH_H
#define FEEDFS_FS_ENGINE_EMPTY_EPOCH_H

#include "fs/engine/dataset.h"

/* Does nothing if `kept` records, whose lengths add up to `total_length` under `pack`, make a batch. */
void warn_of_empty_epoch(const struct dataset *dataset, uint64_t kept, uint64_t total_length,
                         const struct reporter *reporter);

#endif
