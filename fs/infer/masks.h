/* Tells masks from other pictures: blending a mask's pixels would make up classes. */
#ifndef FEEDFS_FS_INFER_MASKS_H
#define FEEDFS_FS_INFER_MASKS_H

#include "fs/infer/inference.h"

/* Sets `is_mask` in the schema's choices, which need only their keys. Where a feature's name and headers
 * leave it open, a few of its first pictures are decoded. */
feedfs_status masks_find(const struct inference *inference, struct schema *schema, feedfs_error *err);

#endif
