#include "tools/gpu/finish_job.h"

/* Neighbouring threads take neighbouring pixels, so a warp's loads and stores coalesce. */
extern "C" __global__ void finish_pictures(const finish_job job)
{
    finish_thread(&job, finish_share{blockIdx.y, gridDim.y},
                  finish_share{blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x});
}
