/* What a picture file says about itself, told by its content and without decoding it. */
#ifndef FEEDFS_CODEC_IMAGE_PROBE_H
#define FEEDFS_CODEC_IMAGE_PROBE_H

#include "codec/base/digest.h"
#include "codec/base/error.h"

enum picture_format { PICTURE_JPEG, PICTURE_PNG, PICTURE_WEBP };

struct picture_info {
    enum picture_format format;
    uint32_t height, width; /* at least 1, and at most MAX_PICTURE_PIXELS together */
    int channels;           /* 1 grey, 2 grey and alpha, 3 color (CMYK too), 4 color and alpha */
    int depth;              /* 8 or 16 bits, as decoded */
    bool has_palette;
};

/* Whether it starts as a picture of one of these formats does. */
bool picture_is_marked(struct slice file);

/* Reads only the header. Anything that is not a picture which can be decoded is FEEDFS_ERR_DATA. */
feedfs_status picture_probe(struct picture_info *info, struct slice file, feedfs_error *err);

/* Names the builds of the libraries whose pixels may differ from one release to the next. */
void picture_add_libraries(struct digest *digest);

/* Adds libpng to those: its releases give the same pixels, but may differ on which files they refuse. */
void picture_add_all_libraries(struct digest *digest);

#endif
