/* A kernel is a function of its job and of one thread's shares of two axes: the pictures, and the items of
 * each. It uses no barrier and no shared memory, so the host can run it too, a thread at a time. */
#ifndef FEEDFS_TOOLS_GPU_SHARE_H
#define FEEDFS_TOOLS_GPU_SHARE_H

#include "codec/kernels/element.h"

struct share {
    uint32_t first, step;
};

#endif
