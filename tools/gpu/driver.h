/* One GPU, through its primary context: the one that PyTorch, JAX and the CUDA runtime use. */
#ifndef FEEDFS_TOOLS_GPU_DRIVER_H
#define FEEDFS_TOOLS_GPU_DRIVER_H

#include "codec/base/error.h"
#include "tools/gpu/cuda_api.h"

struct driver {
#define MEMBER(name, suffix, parameters) int(*name) parameters;
    CUDA_FUNCTIONS(MEMBER)
#undef MEMBER
    int ordinal, device;
    cuda_context context;
    char name[128];
};

/* After a failure there is nothing to close. */
feedfs_status driver_open(struct driver *driver, int ordinal, feedfs_error *err);
void driver_close(struct driver *driver);

/* Every call on the GPU lies between these two, which leave the thread's own context as it was. */
feedfs_status driver_enter(const struct driver *driver, feedfs_error *err);
void driver_leave(const struct driver *driver);

/* Makes one call, and gives its result as a status. */
#define DRIVER_CALL(driver, err, function, ...)                                                              \
    driver_status(driver, (driver)->function(__VA_ARGS__), #function, err)

void driver_explain(const struct driver *driver, int result, const char *function, feedfs_error *err);

static inline feedfs_status driver_status(const struct driver *driver, int result, const char *function,
                                          feedfs_error *err)
{
    if (result == CUDA_OK)
        return FEEDFS_OK;
    driver_explain(driver, result, function, err);
    return FEEDFS_ERR_DEVICE;
}

#endif
