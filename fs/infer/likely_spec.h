/* Foresees the plan that the inferred spec will give some shards, from the first records that scans bring. */
#ifndef FEEDFS_FS_INFER_LIKELY_SPEC_H
#define FEEDFS_FS_INFER_LIKELY_SPEC_H

#include "fs/dataset/forecast.h"
#include "fs/infer/inference.h"

/* The caller sets the first three fields, and zeroes the others. */
struct likely_spec {
    const struct inference *inference;
    const struct tfds *tfds; /* as in a group */
    bool integer_ranges;

    struct data_profile profile;
    uint64_t records, bytes, next_guess; /* seen so far; and after how many records to guess again */
    struct guess *guesses;
    const struct plan *_Atomic plan; /* as in a forecast; earlier ones stay valid */
    _Atomic bool is_settled;         /* it learns no more */
};

/* One thread at a time. */
void likely_spec_learn(struct likely_spec *likely, const struct scan_piece *piece);
void likely_spec_free(struct likely_spec *likely);

#endif
