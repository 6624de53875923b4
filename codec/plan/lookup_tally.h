/* Counts what one `lookup` finds in some records, to tell a vocabulary that does not fit the data. */
#ifndef FEEDFS_CODEC_PLAN_LOOKUP_TALLY_H
#define FEEDFS_CODEC_PLAN_LOOKUP_TALLY_H

#include "codec/base/string_map.h"
#include "codec/plan/plan.h"

/* Starts as {tensor, op}. Empty strings and defaults are not counted. */
struct lookup_tally {
    const struct plan_tensor *tensor;
    const struct op *op;
    uint64_t found, unknown;
    struct string_map unknown_values; /* the first ones, trimmed and in lower case */
};

/* A bad record counts for nothing. */
feedfs_status lookup_tally_add(struct lookup_tally *tally, const struct feature *found, struct run *run);

/* Whether it has found so much that more records need not be read. */
bool lookup_tally_is_settled(const struct lookup_tally *tally);

/* Appends a warning to `fault` if no value was found, or if near misses outnumber those found. A near miss
 * differs from an entry only by case, spaces, quotes or a column of counts. */
void lookup_tally_judge(const struct lookup_tally *tally, struct text *fault);

void lookup_tally_free(struct lookup_tally *tally);

#endif
