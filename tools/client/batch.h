/* Making the batches that feedfs.h hands out. */
#ifndef FEEDFS_TOOLS_CLIENT_BATCH_H
#define FEEDFS_TOOLS_CLIENT_BATCH_H

#include "tools/client/batch_map.h"

struct feedfs_tensor {
    const struct file_tensor *header;
    uint8_t *data;
};

/* Keeps the bytes of a batch that is not mapped, such as one on a GPU. */
struct batch_owner {
    void (*release)(struct batch_owner *owner);
};

struct feedfs_batch {
    struct batch_owner *owner; /* NULL if the bytes are in `map` */
    struct batch_map map;
    struct batch_file file;
    feedfs_tensor *tensors; /* by name, since their order in the file can change with their sizes */
};

/* Maps the delivery, which is still the caller's to close. `cache` may be NULL. Messages do not name the
 * batch. */
feedfs_status client_batch_new(feedfs_batch **out, struct map_cache *cache, struct delivery *delivery,
                               feedfs_error *err);

/* A batch whose tensors lie at their offsets from `base`, which is never read. It takes over the header,
 * leaving it {0}, and releases the owner, at once if it fails. */
feedfs_status client_batch_adopt(feedfs_batch **out, struct batch_file *header, uint8_t *base,
                                 struct batch_owner *owner, feedfs_error *err);

/* Returns `status`. If that is a failure, it releases *out, which may be NULL, and sets it to NULL. */
feedfs_status client_batch_result(feedfs_batch **out, feedfs_status status);

#endif
