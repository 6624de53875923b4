/* Changes to the colors of uint8 pictures. Each gives the bytes that Pillow gives. */
#ifndef FEEDFS_CODEC_IMAGE_EDIT_H
#define FEEDFS_CODEC_IMAGE_EDIT_H

#include "codec/base/arena.h"
#include "codec/image/picture.h"
#include "codec/kernels/kernels.h"

/* The comments say what the amount is. */
enum edit_kind {
    EDIT_BRIGHTNESS,   /* ImageEnhance's factor, where 1 changes nothing */
    EDIT_CONTRAST,     /* likewise */
    EDIT_SATURATION,   /* likewise */
    EDIT_SHARPNESS,    /* likewise */
    EDIT_HUE,          /* a share of a turn, from -0.5 to 0.5 */
    EDIT_SOLARIZE,     /* the least value that is inverted */
    EDIT_SOLARIZE_ADD, /* a whole number, which values below 128 gain */
    EDIT_POSTERIZE,    /* how many bits stay, from 0 to 8 */
    EDIT_GREY,         /* the rest have none */
    EDIT_INVERT,
    EDIT_AUTOCONTRAST,
    EDIT_EQUALIZE,
};

struct edit {
    enum edit_kind kind;
    double amount;
};

struct edit_job {
    struct picture source; /* not empty */
    size_t channels;       /* 1 to 4; the last of 2 or 4 is alpha, which stays */
    const struct edit *edits;
    size_t count;
    uint8_t *pixels; /* for the result, without gaps and in the source's stored order */
    const struct kernels *kernels;
    struct arena *temporary;
};

/* Fails only for want of memory. */
feedfs_status edit_picture(const struct edit_job *job, feedfs_error *err);

#endif
