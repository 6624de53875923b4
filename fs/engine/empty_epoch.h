/* Says why a view has no batch. */
#ifndef FEEDFS_FS_ENGINE_EMPTY_EPOCH_H
#define FEEDFS_FS_ENGINE_EMPTY_EPOCH_H

#include "fs/dataset/dataset.h"

/* Does nothing if `kept` records, whose lengths add up to `total_length` under `pack`, make a batch. */
void warn_of_empty_epoch(const struct dataset *dataset, uint64_t kept, uint64_t total_length,
                         const struct reporter *reporter);

struct view;

/* Whether the view has a batch size of its own, which that warning did not cover, and no batch. */
bool variant_is_empty(const struct view *view, feedfs_error *why);

#endif
