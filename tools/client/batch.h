/* Making the batches that feedfs.h hands out. */
#ifndef FEEDFS_TOOLS_CLIENT_BATCH_H
#define FEEDFS_TOOLS_CLIENT_BATCH_H

#include "tools/client/window.h"

struct feedfs_tensor {
    const struct file_tensor *header;
    uint8_t *data;
};

struct feedfs_batch {
    struct window window;
    struct batch_file file;
    feedfs_tensor *tensors; /* by name, since their order in the file can change with their sizes */
};

/* `shelf` may be NULL. The delivery is still the caller's to close. Messages name no place. */
feedfs_status client_batch_new(feedfs_batch **out, struct shelf *shelf, const struct delivery *delivery,
                               feedfs_error *err);

#endif
