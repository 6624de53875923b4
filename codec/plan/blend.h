/* A view's `blend`, compiled; and what each batch draws for it, which is part of the batch format. */
#ifndef FEEDFS_CODEC_PLAN_BLEND_H
#define FEEDFS_CODEC_PLAN_BLEND_H

#include "codec/plan/plan.h"

struct plan_blend {
    const struct spec_blend *spec;
    size_t *outputs; /* of the blended tensor, and then of each label */
    size_t count;

    /* Under `cutmix`, a row of that tensor is so many planes of that size. */
    struct blend_planes {
        uint64_t count;
        struct extent size;
        uint64_t pixel_bytes;
    } planes;
};

/* Sets the plan's `blend` if its view has one. Its outputs are listed, and `sources` write its rows: those of
 * a mixture, or the plan itself. */
feedfs_status plan_compile_blend(struct plan *plan, const struct plan *const *sources, size_t count,
                                 struct arena *memory, feedfs_error *err);

/* The flags of plan_compile, less those that would leave the GPU what must come before the view's blend. */
unsigned blend_limit_flags(const struct spec_blend *blend, const char *tensor, unsigned flags);

/* Whether a blended tensor's rows must be mixed before this cast, and so need it as an op of its own. */
bool blend_precedes_cast(feedfs_dtype from, feedfs_dtype to);

/* How many of the tensor's ops come before such a cast; all, if it has none. */
static inline size_t blend_uncast_ops(const struct plan_tensor *tensor)
{
    return tensor->op_count - (tensor->casts_after_blend ? 1 + tensor->has_copies : 0);
}

/* Sets each tensor's `uncast`, once the sample is laid out. */
feedfs_status plan_add_uncast(struct plan *plan, struct arena *memory, feedfs_error *err);

/* Adds nothing without a blend. */
void blend_add_digest(struct digest *digest, const struct spec_blend *blend);

enum blend_kind { BLEND_NONE, BLEND_MIXUP, BLEND_CUTMIX };

struct blend_draw {
    enum blend_kind kind;
    double weight;     /* of a row's own values; the other row has the rest */
    struct region box; /* that CutMix takes from the other row; it may be empty */
};

struct blend_draw blend_draw(const struct plan_blend *blend, uint64_t batch_key);

/* Adds the member "blend" to a row's entry in origins.json. */
void blend_describe(const struct blend_draw *draw, uint64_t other_row, struct text *json);

#endif
