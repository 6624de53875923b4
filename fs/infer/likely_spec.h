/* Foresees the plan that the inferred spec will give some shards: from the first records that scans bring,
 * and then from each shard that is finished. */
#ifndef FEEDFS_FS_INFER_LIKELY_SPEC_H
#define FEEDFS_FS_INFER_LIKELY_SPEC_H

#include "fs/dataset/forecast.h"
#include "fs/infer/inference.h"

/* The caller sets the first six fields, and zeroes the others. Those in one list share a lock, which only
 * the atomic fields may be read without. */
struct likely_spec {
    const struct inference *inference;
    const struct tfds *tfds; /* as in a group */
    bool integer_ranges;
    struct meter *meter;             /* of the list's forecasts */
    struct likely_spec *const *list; /* of all, for other shards too, which may share a schema with these */
    struct likely_spec *next;

    struct data_profile profile;
    bool has_failed;                                    /* to add to that */
    uint64_t first_records, first_bytes, first_entries; /* that it has profiled itself */
    uint64_t next_guess;                                /* at so many records in the profile */
    struct guess *guesses;                              /* the latest first */
    const struct plan *_Atomic plan;                    /* as in a forecast; earlier ones stay valid */
    _Atomic bool is_settled;                            /* it has no use for a piece */
};

void likely_spec_learn(struct likely_spec *likely, const struct scan_piece *piece);
void likely_spec_add_shard(struct likely_spec *likely, const struct data_profile *profile);
void likely_spec_free(struct likely_spec *likely);

#endif
