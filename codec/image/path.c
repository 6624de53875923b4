#include "codec/image/filter.h"

void path_crop(struct picture_path *path, struct region region)
{
    struct path_rectangle *rectangle = path->is_resized ? &path->result : &path->source;
    int64_t start[2] = {region.top, region.left}, size[2] = {region.height, region.width};
    for (int axis = 0; axis < 2; axis++) {
        path->pads |= start[axis] < 0 || start[axis] + size[axis] > rectangle->size[axis];
        rectangle->start[axis] += (uint32_t)start[axis];
        rectangle->size[axis] = (uint32_t)size[axis];
    }
}

void path_resize(struct picture_path *path, const struct resize_job *job)
{
    assert(!path->is_resized);
    path->result = (struct path_rectangle){.size = {job->size.height, job->size.width}};
    for (int axis = 0; axis < 2; axis++)
        path->axes[axis] =
            filter_axis_of(path->source.size[axis], path->result.size[axis], job->method, job->antialias);
    path->is_resized = true;
    path->is_nearest = job->method == RESIZE_NEAREST;
    path->clips_between = resize_clips_between(job);
    path->goes_across_first = resize_goes_across_first(job);
    path->source_flipped = job->source.flipped;
}
