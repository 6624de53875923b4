/* Where everything lies in one batch file. */
#ifndef FEEDFS_CODEC_BATCH_LAYOUT_H
#define FEEDFS_CODEC_BATCH_LAYOUT_H

#include "codec/plan/plan.h"

struct layout {
    const struct plan *plan;
    uint64_t rows;        /* that hold records */
    uint64_t stored_rows; /* with those that pad the last batch */

    /* Running totals: starts[row * sizing_extents + e] is the sum of extent e over the rows before `row`,
     * which goes up to `rows`. */
    const uint64_t *starts;
    const uint32_t *row_of;    /* under `pack`, the batch's row for each of those that pieces count along */
    const uint32_t *sources;   /* of each row, in a mixture */
    struct placement *outputs; /* as in the plan */
    uint64_t bytes;
};

/* Fills in `outputs` and `bytes`. A spec error past MAX_BATCH_BYTES. */
feedfs_status layout_place(struct layout *layout, struct arena *memory, feedfs_error *err);

/* Where a row starts at each level of a ragged tensor: [0] is the row, and [levels] its first value. */
static inline void layout_ragged_starts(const struct layout *layout, const struct plan_tensor *tensor,
                                        uint64_t row, uint64_t starts[MAX_RANK + 1])
{
    const uint64_t *sums = layout->starts + row * layout->plan->sizing_extents + tensor->extent;
    starts[0] = row;
    for (int level = 0; level < tensor->levels; level++) {
        int64_t dim = tensor->type.dims[level];
        starts[level + 1] = dim == DIM_RAGGED ? *sums++ : saturating_product(starts[level], dim);
    }
}

static inline uint64_t layout_extent(const struct layout *layout, uint64_t row, size_t extent)
{
    const uint64_t *sum = layout->starts + row * layout->plan->sizing_extents + extent;
    return sum[layout->plan->sizing_extents] - *sum;
}

#endif
