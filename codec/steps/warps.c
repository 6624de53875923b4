#include "codec/steps/warps.h"

static bool moves_nothing(const struct affine *map)
{
    return map->xx == 1 && map->xy == 0 && map->x0 == 0 && map->yx == 0 && map->yy == 1 && map->y0 == 0;
}

feedfs_status warps_apply(const struct op *op, struct affine to_source, enum resize_method method,
                          struct picture *picture, struct run *run)
{
    if (run->shapes_only || moves_nothing(&to_source))
        return FEEDFS_OK;
    struct warp_job job = {.source = *picture,
                           .dtype = op->in.dtype,
                           .channels = op->in.picture.channels,
                           .method = method,
                           .to_source = to_source,
                           .size = picture_extent(picture),
                           .fill = op->fill,
                           .kernels = run->kernels};
    TRY(picture_allocate(picture, &job.pixels, job.size, type_pixel_size(&op->in), run));
    picture->flipped = false;
    job.temporary = picture_temporary(run);
    return warp_picture(&job, run->err);
}
