/* The order of an epoch's records. It is part of the batch format: any change here changes what a seed gives.
 */
#ifndef FEEDFS_FS_ORDER_SHUFFLE_H
#define FEEDFS_FS_ORDER_SHUFFLE_H

#include "fs/engine/view.h"

/* What a seed's draws are for. */
enum purpose { PURPOSE_ORDER, PURPOSE_WINDOW, PURPOSE_ROTATION, PURPOSE_BUCKET, PURPOSE_STEPS };

static inline uint64_t epoch_key(const struct view *view, uint64_t epoch, enum purpose purpose)
{
    return random_derive(random_derive(view->info.seed, epoch), purpose);
}

/* Writes the numbers, among the kept records, of `count` places of the epoch from `first` on. */
void shuffle_places(const struct view *view, uint64_t epoch, uint64_t first, size_t count, uint64_t *numbers);

typedef void run_visitor(void *context, uint64_t first_number, uint64_t count);

/* Under `shuffle: {window}`, visits the runs of neighbouring kept records that make up a window. */
void shuffle_visit_window(const struct view *view, uint64_t epoch, uint64_t window, run_visitor *visit,
                          void *context);

#endif
