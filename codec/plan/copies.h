/* `copies`: a tensor's ops are those of one copy, and a last one that adds the axis. */
#ifndef FEEDFS_CODEC_PLAN_COPIES_H
#define FEEDFS_CODEC_PLAN_COPIES_H

#include "codec/plan/record.h"

/* Adds that last op, and sets the tensor's `copied_ops`. */
feedfs_status copies_compile(struct plan_tensor *tensor, struct program *program, feedfs_error *err);

/* Takes the value after the tensor's `copied_ops` to its final one. */
feedfs_status copies_make(const struct plan_tensor *tensor, void *destination, struct value *value,
                          struct run *run);

#endif
