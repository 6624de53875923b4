#include "tools/gpu/launch.h"

#define BLOCK_THREADS 256
#define SEGMENT_BLOCK_THREADS 32 /* a picture has few segments, and they should spread over the GPU */
#define ITEMS_PER_THREAD 4
#define MAX_BLOCKS 65535 /* on the grid's y axis, and plenty for x */

/* The build names the folder in which nvcc left the kernels. The driver wants a NUL after PTX. */
#ifdef KERNEL_IMAGES
#define EMBED(symbol, file)                                                                                  \
    __asm__(".pushsection .rodata\n.balign 16\n" #symbol ":\n.incbin \"" KERNEL_IMAGES "/" file              \
            "\"\n.byte 0\n.popsection");                                                                     \
    extern const char symbol[] __attribute__((visibility("hidden")))
EMBED(kernel_cubins, "kernels.fatbin");
EMBED(kernel_ptx, "kernels.ptx");
static const char *const images[] = {kernel_cubins, kernel_ptx, NULL};
#else
static const char *const images[] = {NULL};
#endif

static feedfs_status load_image(struct launcher *launcher, const char *image, feedfs_error *err)
{
#define NAME(name, job) #name,
    static const char *const names[] = {GPU_KERNELS(NAME)};
    cuda_module module;
    TRY(DRIVER_CALL(launcher->driver, err, cuModuleLoadData, &module, image));
    launcher->module = module;
    for (int i = 0; i < KERNEL_COUNT; i++)
        TRY(DRIVER_CALL(launcher->driver, err, cuModuleGetFunction, &launcher->functions[i], module,
                        names[i]));
    return FEEDFS_OK;
}

/* The PTX is an image of its own because a driver older than the Toolkit may refuse a fatbin whole. */
feedfs_status launcher_load(struct launcher *launcher, const struct driver *driver, feedfs_error *err)
{
    launcher->driver = driver;
    if (!images[0])
        return error_set(err, FEEDFS_ERR_DEVICE, "feedfs was built without nvcc");
    for (const char *const *image = images; *image; image++) {
        if (load_image(launcher, *image, err) == FEEDFS_OK)
            return FEEDFS_OK;
        launcher_unload(launcher);
    }
    return FEEDFS_ERR_DEVICE;
}

void launcher_unload(struct launcher *launcher)
{
    if (launcher->module)
        launcher->driver->cuModuleUnload(launcher->module);
    launcher->module = NULL;
}

/* The grid only spreads the work: any size gives the same result. */
static feedfs_status launch(const struct launcher *launcher, enum gpu_kernel kernel, void *job,
                            uint64_t pictures, uint64_t threads, cuda_stream stream, feedfs_error *err)
{
    unsigned block = kernel == KERNEL_jpeg_segments ? SEGMENT_BLOCK_THREADS : BLOCK_THREADS;
    unsigned across = (unsigned)min_u64(divide_up(threads, block), MAX_BLOCKS);
    unsigned down = (unsigned)min_u64(pictures, MAX_BLOCKS);
    if (across == 0 || down == 0)
        return FEEDFS_OK;
    return DRIVER_CALL(launcher->driver, err, cuLaunchKernel, launcher->functions[kernel], across, down, 1,
                       block, 1, 1, 0, stream, (void *[]){job}, NULL);
}

feedfs_status launch_finish(const struct launcher *launcher, struct finish_job *job, cuda_stream stream,
                            feedfs_error *err)
{
    return launch(launcher, KERNEL_finish_pictures, job, job->pictures,
                  divide_up(job->pixels, ITEMS_PER_THREAD), stream, err);
}

feedfs_status launch_parcels(const struct launcher *launcher, struct parcel_job *job, cuda_stream stream,
                             feedfs_error *err)
{
    uint64_t parcels = job->most_segments ? job->rows : 0;
    uint64_t for_pixels = divide_up((uint64_t)job->height * job->width, ITEMS_PER_THREAD);
    TRY(launch(launcher, KERNEL_jpeg_tables, job, parcels, PARCEL_LOOKUPS / ITEMS_PER_THREAD, stream, err));
    TRY(launch(launcher, KERNEL_jpeg_segments, job, parcels, job->most_segments, stream, err));
    TRY(launch(launcher, KERNEL_jpeg_colors, job, parcels, for_pixels, stream, err));
    TRY(launch(launcher, KERNEL_resize_weights, job, parcels, job->height + job->width, stream, err));
    return launch(launcher, KERNEL_resize_pixels, job, job->rows, for_pixels, stream, err);
}
