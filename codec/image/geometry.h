/* What resizes, crops and flips can do over all their draws, for judging a record once for every epoch. */
#ifndef FEEDFS_CODEC_IMAGE_GEOMETRY_H
#define FEEDFS_CODEC_IMAGE_GEOMETRY_H

#include "codec/steps/op.h"

#define COUNTLESS_DRAWS UINT64_MAX

struct geometry_reach {
    uint64_t draws; /* how many differ, or COUNTLESS_DRAWS */
    bool pads;      /* some draw adds zeros */
    bool blends;    /* some draw makes new values */
};

static inline bool op_is_geometry(const struct op *op)
{
    return op->in.form == FORM_PICTURES && op->out.form == FORM_PICTURES;
}

/* For the pictures that the op is about to get, or with NULL for any. No draw changes a picture's size. */
struct geometry_reach geometry_reach(const struct op *op, const struct value *pictures);

/* Runs the op with the draw of that number, whatever the seed and the tensor's name. */
feedfs_status geometry_run_draw(const struct op *op, uint64_t draw, struct value *value, struct run *run);

#endif
