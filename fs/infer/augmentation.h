/* Advice on random steps that, if followed, keeps a record's pictures and masks in line. */
#ifndef FEEDFS_FS_INFER_AUGMENTATION_H
#define FEEDFS_FS_INFER_AUGMENTATION_H

#include "fs/infer/inference.h"

/* Adds to the advice of the schema's pictures, whose tensors have their names. */
void advise_augmentation(struct schema *schema);

#endif
