/* Listens to a source's scans on behalf of a spec's views, and leaves in the store what opening them would
 * otherwise read the records again for. */
#ifndef FEEDFS_FS_DATASET_SURVEYOR_H
#define FEEDFS_FS_DATASET_SURVEYOR_H

#include "fs/dataset/dataset.h"

struct surveyor;

/* It listens until it is freed. NULL when out of memory, which the other functions accept. */
struct surveyor *surveyor_new(const struct dataset_resources *resources);
void surveyor_free(struct surveyor *surveyor);

/* Adds a view that is going to be opened, or a mixture's sources. Call it before any is opened. */
void surveyor_add(struct surveyor *surveyor, const struct spec_view *view);

#endif
