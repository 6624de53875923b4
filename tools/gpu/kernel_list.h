/* X(name, job): kernel `name` takes a struct `job`, and each of its threads runs name_thread. */
#ifndef FEEDFS_TOOLS_GPU_KERNEL_LIST_H
#define FEEDFS_TOOLS_GPU_KERNEL_LIST_H

#include "tools/gpu/finish_threads.h"
#include "tools/gpu/jpeg_threads.h"
#include "tools/gpu/resize_threads.h"

#define GPU_KERNELS(X)                                                                                       \
    X(finish_pictures, finish_job)                                                                           \
    X(jpeg_tables, parcel_job)                                                                               \
    X(jpeg_segments, parcel_job)                                                                             \
    X(jpeg_colors, parcel_job)                                                                               \
    X(resize_weights, parcel_job)                                                                            \
    X(resize_pixels, parcel_job)

enum gpu_kernel {
#define NUMBER(name, job) KERNEL_##name,
    GPU_KERNELS(NUMBER)
#undef NUMBER
        KERNEL_COUNT
};

#endif
