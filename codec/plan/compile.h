/* The stages of plan_compile. */
#ifndef FEEDFS_CODEC_PLAN_COMPILE_H
#define FEEDFS_CODEC_PLAN_COMPILE_H

#include "codec/plan/plan.h"
#include "codec/steps/finish.h"

/* Compiles the ops of a tensor whose origin is set. A step's error also sets *line. */
feedfs_status tensor_compile_steps(struct plan_tensor *tensor, const struct first_features *features,
                                   bool for_device, struct arena *memory, int *line, feedfs_error *err);

/* The JSON that tells a reader what the tensor is. `ending` holds the rescales at its end, with the layout
 * and dtype asked for. NULL when out of memory. */
const char *tensor_metadata(const struct plan_tensor *tensor, bool is_picture, bool channel_axis,
                            const struct picture_finish *ending, struct arena *memory);

/* Sets `cached_ops` and `shape_ops`, given the ops and `fixed_ops`. */
void tensor_choose_stops(struct plan_tensor *tensor);

feedfs_status plan_list_outputs(struct plan *plan, struct arena *memory, feedfs_error *err);
feedfs_status plan_prepare_header(struct plan *plan, struct arena *memory, feedfs_error *err);
void plan_take_digests(struct plan *plan);

/* The digest of the values that the plan's `cached` lists at present. */
struct digest plan_recipe(const struct plan *plan);

void type_add_digest(struct digest *digest, const struct type *type);
void origin_add_digest(struct digest *digest, const struct origin *origin);
/* Adds all that decides the tensor's final value, but for its draws. */
void tensor_add_digest(struct digest *digest, const struct plan_tensor *tensor);

/* Moves the text into `memory`. NULL when out of memory. */
const char *text_keep(struct text *text, struct arena *memory);

#endif
