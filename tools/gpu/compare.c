#include "tools/gpu/compare.h"

#include <inttypes.h>
#include <stdlib.h>

static bool same_form(const feedfs_tensor *a, const feedfs_tensor *b)
{
    return feedfs_tensor_dtype(a) == feedfs_tensor_dtype(b) &&
           feedfs_tensor_ndim(a) == feedfs_tensor_ndim(b) &&
           memcmp(feedfs_tensor_shape(a), feedfs_tensor_shape(b), feedfs_tensor_ndim(a) * sizeof(uint64_t)) ==
               0;
}

/* Gives the place of the first byte that differs, or the size. */
static feedfs_status compare_bytes(const struct driver *driver, cuda_stream stream,
                                   const feedfs_tensor *staged, const uint8_t *wanted, uint64_t *place,
                                   feedfs_error *err)
{
    uint64_t size = feedfs_tensor_bytes(staged);
    uint8_t *got = malloc(size);
    if (!got)
        return error_nomem(err);
    feedfs_status status =
        DRIVER_CALL(driver, err, cuMemcpyDtoHAsync, got, (uintptr_t)feedfs_tensor_data(staged), size, stream);
    if (status == FEEDFS_OK)
        status = DRIVER_CALL(driver, err, cuStreamSynchronize, stream);
    *place = status != FEEDFS_OK || memcmp(got, wanted, size) == 0 ? size : 0;
    while (*place < size && got[*place] == wanted[*place])
        ++*place;
    free(got);
    return status;
}

feedfs_status compare_batches(const struct driver *driver, cuda_stream stream, const feedfs_batch *staged,
                              const feedfs_batch *wanted, feedfs_error *difference, feedfs_error *err)
{
    difference->status = FEEDFS_OK;
    for (size_t i = 0; i < feedfs_batch_tensor_count(wanted) && difference->status == FEEDFS_OK; i++) {
        const feedfs_tensor *tensor = feedfs_batch_tensor_at(wanted, i);
        const char *name = feedfs_tensor_name(tensor);
        const feedfs_tensor *twin = feedfs_batch_find(staged, name);
        uint64_t place = 0;
        if (!twin || !same_form(tensor, twin)) {
            error_format(difference, FEEDFS_ERR_DEVICE, 0,
                         "tensor '%s' has another shape or dtype on the GPU", name);
            break;
        }
        if (feedfs_tensor_bytes(tensor) > 0)
            TRY(compare_bytes(driver, stream, twin, feedfs_tensor_data(tensor), &place, err));
        if (place < feedfs_tensor_bytes(tensor))
            error_format(difference, FEEDFS_ERR_DEVICE, 0,
                         "tensor '%s' differs on the GPU, first at byte %" PRIu64, name, place);
    }
    return FEEDFS_OK;
}
