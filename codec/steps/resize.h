/* Resizing, for the steps that end in it. */
#ifndef FEEDFS_CODEC_STEPS_RESIZE_H
#define FEEDFS_CODEC_STEPS_RESIZE_H

#include "codec/image/resize.h"
#include "codec/steps/arrays.h"
#include "codec/steps/pictures.h"

struct resampling {
    enum resize_method method;
    bool antialias;
    struct axes axes; /* of the height and the width, if given */
};

/* The keys of a `resampling` in arguments of that type. */
// clang-format off
#define RESAMPLING_KEYS(type)                                                                                \
    {"method", &value_choice, FIELD_AT(type, resampling.method),                                             \
     FIELD_WORDS("bilinear", "bicubic", "nearest"), .digest_slot = SLOT_METHOD},                             \
    {"antialias", &value_flag, FIELD_AT(type, resampling.antialias), .digest_slot = SLOT_ANTIALIAS},           \
    {"axes", &value_axes, FIELD_AT(type, resampling.axes)}
// clang-format on

/* A spec error if it would blend classes. */
feedfs_status resampling_check(struct resampling how, const struct program *program, feedfs_error *err);

/* Of a resize that changes the size. */
struct reach resampling_reach(struct resampling how);

static inline struct motion resampling_motion(struct resampling how, struct extent size)
{
    return motion_resize(size, how.method, how.antialias);
}

/* Whether it is a `resize` with a `size`. */
bool step_resizes_to_size(const struct step *step);

#endif
