/* Chooses the steps that give a feature's strings or numbers their meaning. Each function takes a choice
 * whose `shape` is settled, and one that returns a bool says whether the feature was of its sort. */
#ifndef FEEDFS_FS_INFER_DECODING_H
#define FEEDFS_FS_INFER_DECODING_H

#include "fs/infer/choice.h"

#define USUAL_SIDE 224

void decode_strings(struct choice *choice, const struct string_contents *contents);
bool decode_pictures(struct choice *choice, const struct string_contents *contents);
bool decode_sounds(struct choice *choice, const struct string_contents *contents);

/* By the choice's `array`, for numbers too. */
bool decode_array(struct choice *choice);

/* Writes the shape of the choice's `array`, as a step takes it. */
void array_print_shape(struct text *out, const struct array_form *form);

/* Adds a resize to pictures that differ in size and follow no other. `pixel_size` is in bytes. */
void size_pictures(struct choice *choice, const struct size_stats *heights, const struct size_stats *widths,
                   uint64_t channels, uint64_t pixel_size);

/* Whether so many more axes fit beside the feature's own, and one spare for steps or for missing values. */
bool has_room(const struct choice *choice, int axes, int variable);

/* Returns the steps, to add one to. */
struct text *next_step(struct choice *choice);

#endif
