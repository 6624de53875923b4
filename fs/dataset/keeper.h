/* A meter for what a dataset makes when it is opened. It sets its memory aside in the workspace. A loan would
 * not do, since this thread may wait for a pass whose threads borrow. */
#ifndef FEEDFS_FS_DATASET_KEEPER_H
#define FEEDFS_FS_DATASET_KEEPER_H

#include "fs/dataset/dataset.h"

struct keeper {
    struct meter meter;
    struct dataset *dataset;
    uint64_t denied; /* the total that the meter asked for in vain, or 0 */
};

/* Between the two, it counts the dataset's `memory`. What is still counted at the end stays set aside. */
void keeper_begin(struct keeper *keeper, struct dataset *dataset);
void keeper_end(struct keeper *keeper);

/* Refuses tables of `bytes`, and names the least --memory for them beside `others`. */
feedfs_status tables_refuse(const char *what, uint64_t bytes, uint64_t others, feedfs_error *err);

#endif
