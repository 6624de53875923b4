#include "tools/gpu/driver.h"

#include <dlfcn.h>

#define DRIVER_LIBRARY "libcuda.so.1"

static const struct symbol {
    const char *name;
    size_t offset;
} symbols[] = {
#define SYMBOL(name, suffix, parameters) {#name #suffix, offsetof(struct driver, name)},
    CUDA_FUNCTIONS(SYMBOL)
#undef SYMBOL
};

/* The library is never unloaded, since it starts threads of its own. */
static feedfs_status load_functions(struct driver *driver, feedfs_error *err)
{
    void *library = dlopen(DRIVER_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return error_set(err, FEEDFS_ERR_DEVICE,
                         "no NVIDIA driver (%s); install it, or start the container with access to the GPUs",
                         dlerror());
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        void *function = dlsym(library, symbols[i].name);
        if (!function)
            return error_set(err, FEEDFS_ERR_DEVICE,
                             "the NVIDIA driver lacks %s; install one for CUDA 11 or later", symbols[i].name);
        memcpy((char *)driver + symbols[i].offset, &function, sizeof function);
    }
    return FEEDFS_OK;
}

static feedfs_status count_devices(const struct driver *driver, int *count, feedfs_error *err)
{
    int result = driver->cuInit(0);
    if (result == CUDA_STUB_LIBRARY)
        return error_set(
            err, FEEDFS_ERR_DEVICE,
            "no NVIDIA driver (" DRIVER_LIBRARY
            " is the Toolkit's stub); install it, and take the stubs folder off LD_LIBRARY_PATH");
    if (result != CUDA_NO_DEVICE) {
        TRY(driver_status(driver, result, "cuInit", err));
        TRY(DRIVER_CALL(driver, err, cuDeviceGetCount, count));
    }
    if (*count == 0)
        return error_set(err, FEEDFS_ERR_DEVICE,
                         "the NVIDIA driver finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
    return FEEDFS_OK;
}

feedfs_status driver_open(struct driver *driver, int ordinal, feedfs_error *err)
{
    int count = 0;
    *driver = (struct driver){.ordinal = ordinal};
    TRY(load_functions(driver, err));
    TRY(count_devices(driver, &count, err));
    if (ordinal < 0 || ordinal >= count)
        return error_set(err, FEEDFS_ERR_DEVICE, "there is no GPU %d: this process sees %d, numbered from 0",
                         ordinal, count);
    TRY(DRIVER_CALL(driver, err, cuDeviceGet, &driver->device, ordinal));
    TRY(DRIVER_CALL(driver, err, cuDeviceGetName, driver->name, sizeof driver->name - 1, driver->device));
    return DRIVER_CALL(driver, err, cuDevicePrimaryCtxRetain, &driver->context, driver->device);
}

void driver_close(struct driver *driver)
{
    driver->cuDevicePrimaryCtxRelease(driver->device);
    driver->context = NULL;
}

feedfs_status driver_enter(const struct driver *driver, feedfs_error *err)
{
    return DRIVER_CALL(driver, err, cuCtxPushCurrent, driver->context);
}

void driver_leave(const struct driver *driver)
{
    cuda_context context;
    driver->cuCtxPopCurrent(&context);
}

void driver_explain(const struct driver *driver, int result, const char *function, feedfs_error *err)
{
    const char *text = NULL;
    if (driver->cuGetErrorString(result, &text) != CUDA_OK || !text)
        text = "unknown error";
    error_format(err, FEEDFS_ERR_DEVICE, 0, "GPU %d: %s failed: %s (CUDA error %d)", driver->ordinal,
                 function, text, result);
}
