/* What some crops, flips and at most one resize do to a picture, for the GPU to do in their place. Rectangles
 * are in the direction in which the pixels are stored. This compiles as C and as CUDA C++. */
#ifndef FEEDFS_CODEC_IMAGE_PATH_H
#define FEEDFS_CODEC_IMAGE_PATH_H

#include "codec/image/filter_axis.h"

enum { PATH_DOWN, PATH_ACROSS };

struct path_rectangle {
    uint32_t start[2], size[2]; /* down and across */
};

struct picture_path {
    struct path_rectangle source; /* of the picture */
    struct filter_axis axes[2];   /* from `source` to the resized picture */
    struct path_rectangle result; /* of that */
    bool is_resized, is_nearest, clips_between, goes_across_first;
    bool source_flipped, flipped; /* by the time of the resize; in the end */
    bool pads;                    /* the rectangles then mean nothing */
};

#endif
