/* Writes a batch file's header: compact JSON, padded with spaces to one size for all batches of a view. */
#ifndef FEEDFS_CODEC_BATCH_HEADER_H
#define FEEDFS_CODEC_BATCH_HEADER_H

#include "codec/batch/layout.h"

#include "codec/batch/format.h"

/* Sets the plan's `header_bytes`, and the parts of the header that are the same in every batch. */
feedfs_status header_prepare(struct plan *plan, struct arena *memory, feedfs_error *err);

void header_write(const struct layout *layout, uint64_t epoch, uint64_t batch, uint8_t *file);

#endif
