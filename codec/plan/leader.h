/* A tensor as its followers see it: the size of its pictures in a record, and the ops that move them. */
#ifndef FEEDFS_CODEC_PLAN_LEADER_H
#define FEEDFS_CODEC_PLAN_LEADER_H

#include "codec/plan/plan.h"
#include "codec/steps/follow.h"

struct plan_leader {
    struct leader leader; /* first, so that its functions find the rest */
    const struct plan_tensor *tensor;
    int height_axis;      /* in the tensor's final type; the width's follows */
    struct digest digest; /* of all that decides the size */
};

/* For a tensor that is followed, after its steps: makes sure that some op has it as pictures. */
feedfs_status leader_take_pictures(struct program *program, feedfs_error *err);

/* Gives a follower's origin its leader, which is compiled. A spec error if that cannot be followed. */
feedfs_status leader_compile(struct origin *origin, const struct follow *follow,
                             const struct plan_tensor *tensor, struct arena *memory, feedfs_error *err);

/* A follower's `pad` is its own. This warns if that shifts it against its leader, or leaves out its `fill`.
 */
void follower_judge_pad(struct plan_tensor *tensor);

/* The height and width of its pictures before any step moves them, or nothing if it has none. No pixel is
 * decoded. */
feedfs_status leader_measure(const struct plan_leader *leader, const struct feature *found,
                             struct ragged *size, struct run *run);

#endif
