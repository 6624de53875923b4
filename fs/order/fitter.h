/* A fit in the making, for the ways of making one. Records without a value take no place, and are in no row.
 */
#ifndef FEEDFS_FS_ORDER_FITTER_H
#define FEEDFS_FS_ORDER_FITTER_H

#include "fs/order/fit.h"

struct fitter {
    struct preparation *work;
    const struct plan *plan;
    const struct classes *classes;
    const uint32_t *lengths; /* of each class in each lane */
    struct fit_node *nodes;
    size_t count, capacity;
};

/* Appends the node in which some rows of the parent go on. */
feedfs_status fitter_add(struct fitter *fitter, uint32_t parent, uint32_t rows, uint32_t class,
                         uint32_t copies, uint32_t first_member);

/* For an array that grows under the preparation's meter: makes room for one item past `count`. */
feedfs_status fitter_make_room(struct fitter *fitter, void **items, size_t count, size_t *capacity,
                               size_t size);
void fitter_free(struct fitter *fitter, void *items, size_t capacity, size_t size);

/* For one lane, and for several. */
feedfs_status fit_best(struct fitter *fitter);
feedfs_status fit_lanes(struct fitter *fitter);

#endif
