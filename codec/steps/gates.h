/* `chance` and `one_of`: steps that only some rows go through. The steps of a `one_of` follow it in their
 * tensor's list, so everything that walks a list meets them. */
#ifndef FEEDFS_CODEC_STEPS_GATES_H
#define FEEDFS_CODEC_STEPS_GATES_H

#include "codec/steps/program.h"

/* Sets the step's chance, and points *node at its other arguments. */
feedfs_status step_read_chance(struct parser *parser, const struct node **node, struct step *step);

/* Whether the step has a chance that its table's default does not stand for. */
static inline bool step_gives_chance(const struct step *step)
{
    return step->chance != (step->type->usual_chance ?: 1);
}

/* Gates the ops from `first` on that do the step's work. A spec error unless they keep shape and dtype. */
feedfs_status program_gate_step(struct program *program, const struct step *step, size_t first,
                                feedfs_error *err);

/* Whether the row would go through the op but for its own `chance`. */
bool op_is_chosen(const struct op *op, const struct run *run);

#endif
