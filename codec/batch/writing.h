/* What the writers of whole rows and of pieces share. */
#ifndef FEEDFS_CODEC_BATCH_WRITING_H
#define FEEDFS_CODEC_BATCH_WRITING_H

#include "codec/batch/rows.h"

/* A batch of such rows leaves the CPU's cache before it is read, so they are copied past that cache. */
#define LARGE_ROW_BYTES (256 << 10)

static inline uint8_t *output_at(const struct layout *layout, uint8_t *file, size_t output)
{
    return file + layout->outputs[output].offset;
}

static inline void fill_padding(uint8_t *at, size_t size, const struct plan_tensor *tensor)
{
    if (load_u64(tensor->pad_value) == 0)
        memset(at, 0, size);
    else
        fill_with_item(at, size, tensor->pad_value, dtype_size(tensor->type.dtype));
}

static inline feedfs_status lengths_changed(const struct plan_tensor *tensor, feedfs_error *err)
{
    error_format(err, FEEDFS_ERR_IO, 0,
                 "its length is not the one that was indexed, so the shard has changed; mount it again");
    return tensor_blame(tensor, FEEDFS_ERR_IO, err);
}

static inline void move_into_place(uint8_t *place, const void *items, size_t size, const struct run *run)
{
    if (items == place || size == 0)
        return;
    if (size == 8)
        memcpy(place, items, 8);
    else if (size >= LARGE_ROW_BYTES)
        run->kernels->copy_away(place, items, size);
    else
        memcpy(place, items, size);
}

#endif
