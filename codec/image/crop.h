/* Where the crops fall, by torchvision's rules. The draws are part of the batch format. */
#ifndef FEEDFS_CODEC_IMAGE_CROP_H
#define FEEDFS_CODEC_IMAGE_CROP_H

#include "codec/image/geometry.h"
#include "codec/image/pictures.h"

struct crop {
    const struct spec_step *step; /* center_crop, random_crop or random_resized_crop */
    double log_ratio[2];
    bool is_told;  /* to take the draw below, in place of a random one */
    uint64_t draw; /* under crop_count_draws */
};

struct crop crop_from_step(const struct spec_step *step);

/* How many regions it can choose in a picture of that size, at least 1; or COUNTLESS_DRAWS. */
uint64_t crop_count_draws(const struct crop *crop, struct extent size);

/* What lies outside the picture is padding. A picture too small for random_crop is a bad record. */
feedfs_status crop_choose(struct region *region, const struct crop *crop, struct extent size, struct rng rng,
                          feedfs_error *err);

#endif
