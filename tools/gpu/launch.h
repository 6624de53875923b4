/* Loading and launching the kernels of kernel_list.h. */
#ifndef FEEDFS_TOOLS_GPU_LAUNCH_H
#define FEEDFS_TOOLS_GPU_LAUNCH_H

#include "tools/gpu/driver.h"
#include "tools/gpu/kernel_list.h"

/* Starts as {0}. */
struct launcher {
    const struct driver *driver;
    cuda_module module; /* NULL unless the kernels are loaded */
    cuda_function functions[KERNEL_COUNT];
};

/* Fails if the build has no kernels, or the driver takes neither their cubins nor their PTX. */
feedfs_status launcher_load(struct launcher *launcher, const struct driver *driver, feedfs_error *err);
void launcher_unload(struct launcher *launcher);

feedfs_status launch_finish(const struct launcher *launcher, struct finish_job *job, cuda_stream stream,
                            feedfs_error *err);
feedfs_status launch_parcels(const struct launcher *launcher, struct parcel_job *job, cuda_stream stream,
                             feedfs_error *err);

#endif
