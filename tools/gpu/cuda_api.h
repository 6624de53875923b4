/* The part of the CUDA driver API that feedfs uses, so that no build needs the Toolkit.
 * tests/gpu/prototypes.cu checks every type and number here against cuda.h. */
#ifndef FEEDFS_TOOLS_GPU_CUDA_API_H
#define FEEDFS_TOOLS_GPU_CUDA_API_H

#include <stddef.h>

typedef unsigned long long cuda_address;
typedef struct CUctx_st *cuda_context;
typedef struct CUevent_st *cuda_event;
typedef struct CUfunc_st *cuda_function;
typedef struct CUmod_st *cuda_module;
typedef struct CUstream_st *cuda_stream;

enum {
    CUDA_OK = 0,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_STUB_LIBRARY = 34,
    CUDA_NO_DEVICE = 100,
    CUDA_NOT_READY = 600,

    CUDA_CAN_REGISTER = 99,
    CUDA_CAN_REGISTER_READ_ONLY = 113,

    CUDA_REGISTER_READ_ONLY = 8,
    CUDA_STREAM_NON_BLOCKING = 1,
    CUDA_EVENT_BLOCKING_SYNC = 1,
    CUDA_EVENT_NO_TIMING = 2,
};

/* X(name, suffix of the symbol with this prototype, parameters). Each returns one of the results above. */
// clang-format off
#define CUDA_FUNCTIONS(X) \
    X(cuInit, , (unsigned flags)) \
    X(cuGetErrorString, , (int result, const char **text)) \
    X(cuDeviceGetCount, , (int *count)) \
    X(cuDeviceGet, , (int *device, int ordinal)) \
    X(cuDeviceGetName, , (char *name, int size, int device)) \
    X(cuDeviceGetAttribute, , (int *value, int attribute, int device)) \
    X(cuDevicePrimaryCtxRetain, , (cuda_context *context, int device)) \
    X(cuDevicePrimaryCtxRelease, _v2, (int device)) \
    X(cuCtxPushCurrent, _v2, (cuda_context context)) \
    X(cuCtxPopCurrent, _v2, (cuda_context *context)) \
    X(cuCtxSynchronize, , (void)) \
    X(cuStreamCreate, , (cuda_stream *stream, unsigned flags)) \
    X(cuStreamDestroy, _v2, (cuda_stream stream)) \
    X(cuStreamSynchronize, , (cuda_stream stream)) \
    X(cuStreamWaitEvent, , (cuda_stream stream, cuda_event event, unsigned flags)) \
    X(cuEventCreate, , (cuda_event *event, unsigned flags)) \
    X(cuEventDestroy, _v2, (cuda_event event)) \
    X(cuEventRecord, , (cuda_event event, cuda_stream stream)) \
    X(cuEventQuery, , (cuda_event event)) \
    X(cuEventSynchronize, , (cuda_event event)) \
    X(cuMemAlloc, _v2, (cuda_address *address, size_t size)) \
    X(cuMemFree, _v2, (cuda_address address)) \
    X(cuMemHostAlloc, , (void **memory, size_t size, unsigned flags)) \
    X(cuMemFreeHost, , (void *memory)) \
    X(cuMemHostRegister, _v2, (void *memory, size_t size, unsigned flags)) \
    X(cuMemHostUnregister, , (void *memory)) \
    X(cuMemcpyHtoD, _v2, (cuda_address dst, const void *src, size_t size)) \
    X(cuMemcpyHtoDAsync, _v2, (cuda_address dst, const void *src, size_t size, cuda_stream stream)) \
    X(cuMemcpyDtoHAsync, _v2, (void *dst, cuda_address src, size_t size, cuda_stream stream)) \
    X(cuMemcpyDtoDAsync, _v2, (cuda_address dst, cuda_address src, size_t size, cuda_stream stream)) \
    X(cuModuleLoadData, , (cuda_module *module, const void *image)) \
    X(cuModuleUnload, , (cuda_module module)) \
    X(cuModuleGetFunction, , (cuda_function *function, cuda_module module, const char *name)) \
    X(cuLaunchKernel, , (cuda_function function, unsigned grid_x, unsigned grid_y, unsigned grid_z, \
                         unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, \
                         cuda_stream stream, void **arguments, void **extra))
// clang-format on

#endif
