#include "tools/client/batch.h"

#include <stdlib.h>

#include "codec/base/error.h"
#include "tools/client/folder.h"

static int by_name(const void *left, const void *right)
{
    return strcmp(feedfs_tensor_name(left), feedfs_tensor_name(right));
}

static feedfs_status list_tensors(feedfs_batch *batch, uint8_t *base, feedfs_error *err)
{
    const struct batch_file *file = &batch->file;
    batch->tensors = malloc(file->tensor_count * sizeof *batch->tensors);
    if (!batch->tensors)
        return error_nomem(err);
    for (size_t i = 0; i < file->tensor_count; i++) {
        const struct file_tensor *tensor = file->by_name.items[i];
        batch->tensors[i] = (feedfs_tensor){tensor, base + tensor->offset};
    }
    return FEEDFS_OK;
}

static feedfs_status map_and_parse(feedfs_batch *batch, struct map_cache *cache, struct delivery *delivery,
                                   feedfs_error *err)
{
    if (delivery->size == 0)
        return error_set(err, FEEDFS_ERR_DATA, "not a batch file: it is empty");
    TRY(batch_map_open(&batch->map, cache, delivery, err));
    uint8_t *base = batch->map.mapping.base;
    TRY(batch_file_parse(&batch->file, (struct slice){base, delivery->size}, err));
    return list_tensors(batch, base, err);
}

feedfs_status client_batch_result(feedfs_batch **out, feedfs_status status)
{
    if (status != FEEDFS_OK) {
        feedfs_batch_release(*out);
        *out = NULL;
    }
    return status;
}

feedfs_status client_batch_new(feedfs_batch **out, struct map_cache *cache, struct delivery *delivery,
                               feedfs_error *err)
{
    *out = calloc(1, sizeof **out);
    return *out ? client_batch_result(out, map_and_parse(*out, cache, delivery, err)) : error_nomem(err);
}

feedfs_status client_batch_adopt(feedfs_batch **out, struct batch_file *header, uint8_t *base,
                                 struct batch_owner *owner, feedfs_error *err)
{
    *out = malloc(sizeof **out);
    if (!*out) {
        owner->release(owner);
        return error_nomem(err);
    }
    **out = (feedfs_batch){.owner = owner, .file = *header};
    *header = (struct batch_file){0};
    return client_batch_result(out, list_tensors(*out, base, err));
}

feedfs_status feedfs_batch_open(feedfs_batch **out, const char *path, feedfs_error *err)
{
    *out = NULL;
    struct delivery delivery;
    TRY(folder_open_path(path, &delivery, err));
    feedfs_status status = client_batch_new(out, NULL, &delivery, err);
    delivery_close(&delivery);
    if (status != FEEDFS_OK)
        error_prefix(err, "%s", path);
    return status;
}

void feedfs_batch_release(feedfs_batch *batch)
{
    if (!batch)
        return;
    if (batch->owner)
        batch->owner->release(batch->owner);
    batch_map_close(&batch->map);
    batch_file_free(&batch->file);
    free(batch->tensors);
    free(batch);
}

uint64_t feedfs_batch_epoch(const feedfs_batch *batch)
{
    return batch->file.epoch;
}

uint64_t feedfs_batch_number(const feedfs_batch *batch)
{
    return batch->file.batch;
}

uint64_t feedfs_batch_rows(const feedfs_batch *batch)
{
    return batch->file.rows;
}

size_t feedfs_batch_tensor_count(const feedfs_batch *batch)
{
    return batch->file.tensor_count;
}

const feedfs_tensor *feedfs_batch_tensor_at(const feedfs_batch *batch, size_t index)
{
    return index < batch->file.tensor_count ? &batch->tensors[index] : NULL;
}

const feedfs_tensor *feedfs_batch_find(const feedfs_batch *batch, const char *name)
{
    feedfs_tensor key = {.header = &(struct file_tensor){.name = name}};
    return bsearch(&key, batch->tensors, batch->file.tensor_count, sizeof key, by_name);
}

const char *feedfs_tensor_name(const feedfs_tensor *tensor)
{
    return tensor->header->name;
}

feedfs_dtype feedfs_tensor_dtype(const feedfs_tensor *tensor)
{
    return tensor->header->dtype;
}

size_t feedfs_tensor_ndim(const feedfs_tensor *tensor)
{
    return tensor->header->rank;
}

const uint64_t *feedfs_tensor_shape(const feedfs_tensor *tensor)
{
    return tensor->header->shape;
}

uint64_t feedfs_tensor_bytes(const feedfs_tensor *tensor)
{
    return tensor->header->size;
}

void *feedfs_tensor_data(const feedfs_tensor *tensor)
{
    return tensor->data;
}

const char *feedfs_dtype_name(feedfs_dtype dtype)
{
    return (unsigned)dtype < DTYPE_COUNT ? dtype_name(dtype) : NULL;
}
