/* A row's draws, for origins.json. */
#ifndef FEEDFS_CODEC_PLAN_DRAWS_H
#define FEEDFS_CODEC_PLAN_DRAWS_H

#include "codec/plan/record.h"

/* Appends a JSON object with a list of steps for each tensor that draws, under the run's `draw_key` and
 * `step`. It decodes no pixels. After a failure the text is incomplete. */
feedfs_status record_describe_draws(const struct plan *plan, struct slice bytes, uint64_t number,
                                    struct text *json, struct run *run);

/* About how long that text is. */
uint64_t plan_draws_bytes(const struct plan *plan);

#endif
