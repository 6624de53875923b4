#include "tools/gpu/finish.h"

#define BLOCK_THREADS 256
#define PIXELS_PER_THREAD 4
#define MAX_BLOCKS 65535 /* on the grid's y axis, and plenty for x */

/* The build names the folder in which nvcc left the kernel. The driver wants a NUL after PTX. */
#ifdef FINISH_IMAGES
#define EMBED(symbol, file)                                                                                  \
    __asm__(".pushsection .rodata\n.balign 16\n" #symbol ":\n.incbin \"" FINISH_IMAGES "/" file              \
            "\"\n.byte 0\n.popsection");                                                                     \
    extern const char symbol[] __attribute__((visibility("hidden")))
EMBED(finish_cubins, "finish.fatbin");
EMBED(finish_ptx, "finish.ptx");
static const char *const images[] = {finish_cubins, finish_ptx, NULL};
#else
static const char *const images[] = {NULL};
#endif

static feedfs_status load_image(struct finisher *finisher, const struct driver *driver, const char *image,
                                feedfs_error *err)
{
    cuda_module module;
    cuda_function function;
    TRY(DRIVER_CALL(driver, err, cuModuleLoadData, &module, image));
    feedfs_status status =
        DRIVER_CALL(driver, err, cuModuleGetFunction, &function, module, FINISH_KERNEL_NAME);
    if (status == FEEDFS_OK)
        *finisher = (struct finisher){module, function};
    else
        driver->cuModuleUnload(module);
    return status;
}

/* The PTX is an image of its own because a driver older than the Toolkit may refuse a fatbin whole. */
feedfs_status finisher_load(struct finisher *finisher, const struct driver *driver, feedfs_error *err)
{
    if (!images[0])
        return error_set(err, FEEDFS_ERR_DEVICE, "feedfs was built without nvcc");
    for (const char *const *image = images; *image; image++)
        if (load_image(finisher, driver, *image, err) == FEEDFS_OK)
            return FEEDFS_OK;
    return FEEDFS_ERR_DEVICE;
}

void finisher_unload(struct finisher *finisher, const struct driver *driver)
{
    if (finisher->module)
        driver->cuModuleUnload(finisher->module);
    *finisher = (struct finisher){0};
}

/* Gives each channel its entry of the list, or `neutral` if the list is empty. */
static bool fill_channels(float *entries, uint32_t channels, struct trait_list list, float neutral)
{
    if (list.count > 1 && list.count != channels)
        return false;
    for (uint32_t c = 0; c < channels; c++)
        entries[c] = list.count == 0 ? neutral : (float)list.values[c % list.count];
    return true;
}

bool finish_plan(struct finish_job *job, struct file_tensor *tensor, const struct tensor_traits *traits,
                 uint64_t real_rows)
{
    const struct trait_form *form = &traits->deferred;
    feedfs_dtype dtype = traits->deferred_dtype;
    bool has_channels = traits->stored.layout == TRAIT_HWC;
    if (has_channels ? form->layout < TRAIT_HWC
                     : traits->stored.layout != TRAIT_HW || form->layout != TRAIT_HW)
        return false;
    unsigned axes = has_channels ? 3 : 2;
    if (tensor->dtype != FEEDFS_UINT8 || tensor->rank <= axes || real_rows > tensor->shape[0] ||
        !dtype_is_float(dtype) || dtype == FEEDFS_FLOAT64)
        return false;

    uint64_t *picture = tensor->shape + tensor->rank - axes;
    uint64_t height = picture[0], width = picture[1], channels = has_channels ? picture[2] : 1, frames = 1;
    if (channels > MAX_DEFERRED_CHANNELS)
        return false;
    for (unsigned axis = 1; axis < tensor->rank - axes; axis++)
        frames *= tensor->shape[axis];
    *job = (struct finish_job){.pictures = tensor->shape[0] * frames,
                               .real_pictures = real_rows * frames,
                               .pixels = height * width,
                               .channels = (uint32_t)channels,
                               .dtype = dtype,
                               .channels_first = form->layout == TRAIT_CHW};
    if (!fill_channels(job->scale, job->channels, form->scale, 1) ||
        !fill_channels(job->mean, job->channels, form->mean, 0) ||
        !fill_channels(job->std, job->channels, form->std, 1))
        return false;

    if (job->channels_first)
        memcpy(picture, (uint64_t[]){channels, height, width}, 3 * sizeof *picture);
    tensor->dtype = dtype;
    tensor->size *= dtype_size(dtype);
    return true;
}

feedfs_status finisher_launch(const struct finisher *finisher, const struct driver *driver,
                              struct finish_job *job, cuda_stream stream, feedfs_error *err)
{
    unsigned across =
        (unsigned)min_u64(divide_up(job->pixels, (uint64_t)BLOCK_THREADS * PIXELS_PER_THREAD), MAX_BLOCKS);
    unsigned down = (unsigned)min_u64(job->pictures, MAX_BLOCKS);
    if (across == 0 || down == 0)
        return FEEDFS_OK;
    void *arguments[] = {job};
    return DRIVER_CALL(driver, err, cuLaunchKernel, finisher->function, across, down, 1, BLOCK_THREADS, 1, 1,
                       0, stream, arguments, NULL);
}
