/* Which records go into a batch: the shuffle, then `bucket` or `pack`. Part of the batch format. */
#ifndef FEEDFS_FS_ORDER_ORDER_H
#define FEEDFS_FS_ORDER_ORDER_H

#include "fs/engine/view.h"

/* Sees to it that the view's order tables will have room. It must have a batch. */
feedfs_status order_reserve(struct view *view, feedfs_error *err);

/* Each fills in the entries for the `layout.rows` rows of `contents`, of which there is at least one. */
feedfs_status order_rows(struct batch_name name, struct arena *memory, struct contents *contents,
                         feedfs_error *err);
feedfs_status order_packed(struct batch_name name, struct arena *memory, struct contents *contents,
                           feedfs_error *err);

#endif
