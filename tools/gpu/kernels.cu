#include "tools/gpu/kernel_list.h"

/* Neighbouring threads take neighbouring items, so a warp's loads and stores coalesce. */
#define DEFINE(name, job_type)                                                                               \
    extern "C" __global__ void name(const job_type job)                                                      \
    {                                                                                                        \
        name##_thread(&job, share{blockIdx.y, gridDim.y},                                                    \
                      share{blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x});                 \
    }
GPU_KERNELS(DEFINE)
