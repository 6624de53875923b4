#include "tools/gpu/finish.h"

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
        (!dtype_is_float(dtype) && dtype != FEEDFS_UINT8) || dtype == FEEDFS_FLOAT64)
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
