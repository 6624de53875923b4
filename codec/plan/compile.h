/* The stages of plan_compile. */
#ifndef FEEDFS_CODEC_PLAN_COMPILE_H
#define FEEDFS_CODEC_PLAN_COMPILE_H

#include "codec/plan/plan.h"
#include "codec/steps/finish.h"

/* Fills the plan's `tensors`, and finds those that the view's keys name. */
feedfs_status plan_compile_tensors(struct plan *plan, const struct first_features *features, unsigned flags,
                                   struct arena *memory, feedfs_error *err);

/* Sets how a compiled tensor lies in a batch. */
feedfs_status tensor_settle_storage(const struct plan *plan, struct plan_tensor *tensor, feedfs_error *err);

/* Sets the lanes, and what the record table keeps. */
feedfs_status plan_settle_lengths(struct plan *plan, struct arena *memory, feedfs_error *err);

/* Compiles the ops of a tensor whose origin is set. A step's error also sets *line. */
feedfs_status tensor_compile_steps(struct plan_tensor *tensor, const struct spec_view *view,
                                   const struct first_features *features, unsigned flags,
                                   struct shared_tables *tables, struct arena *memory, int *line,
                                   feedfs_error *err);

/* Whether the GPU can do the program's ops, which lack their ending. If it cannot although they decode JPEGs,
 * `why` says why. */
bool parcel_can_carry(const struct program *program, const struct spec_tensor *spec, bool ends_on_gpu,
                      struct text *why);

/* For such a program, once it ends in uint8 pixels. */
int64_t parcel_row_bytes(const struct program *program);

/* What a reader is told of a tensor of pictures. */
struct picture_traits {
    bool channel_axis;
    const struct picture_finish *ending; /* the rescales at its end, with the layout and dtype asked for */
};

/* The JSON that tells a reader what the tensor is. `picture` is NULL unless it is pictures. NULL when out of
 * memory. */
const char *tensor_metadata(const struct plan_tensor *tensor, const struct picture_traits *picture,
                            struct slice why_no_parcels, struct arena *memory);

/* Sets `cached_ops`, `shape_ops` and `whole_ops`, given the ops and `fixed_ops`. */
void tensor_choose_stops(struct plan_tensor *tensor);

feedfs_status plan_list_outputs(struct plan *plan, struct arena *memory, feedfs_error *err);
feedfs_status plan_prepare_header(struct plan *plan, struct arena *memory, feedfs_error *err);
void plan_take_digests(struct plan *plan);

/* The digest of the values that the plan's `cached` lists at present. */
struct digest plan_recipe(const struct plan *plan);

/* How the tensor follows another, if its later steps leave each of its values in place; or NULL. */
const struct follow *tensor_follow(const struct plan_tensor *tensor);

bool tensor_decodes_pictures(const struct plan_tensor *tensor);

void tensor_add_libraries(struct digest *digest, const struct plan_tensor *tensor);
void type_add_digest(struct digest *digest, const struct type *type);
void origin_add_digest(struct digest *digest, const struct origin *origin);
/* Adds all that decides the tensor's final value, but for its draws. */
void tensor_add_digest(struct digest *digest, const struct plan_tensor *tensor);

/* Moves the text into `memory`. NULL when out of memory. */
const char *text_keep(struct text *text, struct arena *memory);

#endif
