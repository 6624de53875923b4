/* Finds the records from which a plan learns its features' kinds. */
#ifndef FEEDFS_FS_ENGINE_WITNESS_H
#define FEEDFS_FS_ENGINE_WITNESS_H

#include "fs/engine/dataset.h"

/* Usually reads the first few records. Only a feature with no values in those costs a search, whose result is
 * kept in the store. Damaged records are passed over. The witnesses live in `memory`. It also fills the
 * dataset's `absent`, and fails if the records are messages of another type. */
feedfs_status witnesses_gather(struct dataset *dataset, const struct workshop *workshop, struct arena *memory,
                               struct witnesses *out, feedfs_error *err);

#endif
