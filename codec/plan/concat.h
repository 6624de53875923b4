/* The origin of a tensor with `concat`: other tensors and constants, joined along the first axis. */
#ifndef FEEDFS_CODEC_PLAN_CONCAT_H
#define FEEDFS_CODEC_PLAN_CONCAT_H

#include "codec/plan/record.h"

struct concat_part {
    struct plan_tensor *tensor; /* a hidden one, or NULL for constants */
    const uint8_t *constants;   /* one for each item, or the tensor's `fill`; else NULL */
    size_t count;               /* of those */
};

struct concat {
    const struct plan *plan;
    struct concat_part *parts;
    size_t count;
    bool can_be_cached; /* its value follows from the record's bytes alone */
    bool has_pictures;
    struct digest digest, libraries;
};

/* Sets the tensor's origin, and what it inherits of its parts' traits. Of `concat`, all up to `count` is set
 * but the parts' constants. */
feedfs_status concat_compile(struct plan_tensor *tensor, struct concat *concat, struct arena *memory,
                             feedfs_error *err);

feedfs_status concat_read(const struct plan_tensor *tensor, struct record *record, struct value *value,
                          struct run *run);

#endif
