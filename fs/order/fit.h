/* How whole records fit into rows. It places lengths and not records, so it is the
 * same for every seed, and its size follows the number of distinct lengths. */
#ifndef FEEDFS_FS_ORDER_FIT_H
#define FEEDFS_FS_ORDER_FIT_H

#include "fs/order/classes.h"

/* Rows that hold the same lengths so far: those of some rows of the parent, and then `copies` of one class.
 */
struct fit_node {
    uint32_t parent, parent_row; /* its row I continues the parent's row parent_row + I */
    uint32_t class, copies;
    uint32_t first_member; /* its row I takes the class's members from first_member + I * copies on */
    uint32_t records;      /* in each row so far */
    uint32_t rows;         /* the first so many go no further */
};

struct fit {
    const struct fit_node *nodes; /* the first is the empty row */
    const struct fit_end {
        uint64_t first_row, node;
    } * ends; /* the nodes that have `rows`, which are numbered through */
    size_t end_count;
    uint64_t rows;
    uint64_t values; /* in all rows and lanes */
};

/* How many places the record takes in a lane. */
static inline uint32_t fit_length(const struct plan_lane *lane, struct kept_record record)
{
    return min_u64(kept_record_length(record, lane->tensor), lane->length);
}

/* Sets the groundwork's `classes` and `fit`. */
feedfs_status fit_prepare(struct preparation *work);

#endif
