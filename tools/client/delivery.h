/* Batches as descriptors, for the parts of libfeedfs that map or copy them in their own way. */
#ifndef FEEDFS_TOOLS_CLIENT_DELIVERY_H
#define FEEDFS_TOOLS_CLIENT_DELIVERY_H

#include "codec/batch/file.h"
#include "tools/client/feedfs.h"

/* Both descriptors are the receiver's to close. */
struct delivery {
    int ticket;    /* read-only; it, or a mapping of it, keeps the bytes as they are */
    uint64_t size; /* of the batch, which starts at offset 0 */

    /* The slot that holds the batch. For a plain file, `anchor` is -1 and `slot` 0. */
    int anchor;        /* read-only; neither it nor a mapping of it keeps the bytes */
    uint64_t slot;     /* among one feedfs_view's deliveries, equal ids are the same memory */
    uint64_t capacity; /* how much of the anchor may be mapped; at least `size` */
};

/* Opens the same view again, with a connection, stride (1) and timeout (none) of its own. Batches
 * that come by hand-off leave up to `deferral` to the GPU, plain files never do, and the
 * route may change from one batch to the next: go by each batch's traits. The info is the plain view's. */
feedfs_status client_open_for_device(feedfs_view **out, const feedfs_view *view, enum deferral deferral,
                                     feedfs_error *err);

/* feedfs_view_take without any mapping: the header is read with pread, by batch_file_read. After a failure
 * there is no descriptor to close. */
feedfs_status client_receive(feedfs_view *view, uint64_t epoch, uint64_t number, struct delivery *out,
                             struct batch_file *header, feedfs_error *err);

/* Whether client_receive of this batch would find it waiting. Never waits, and asks for the batch if that has
 * not been done. True for plain files, where nobody can tell. */
bool client_is_ready(feedfs_view *view, uint64_t epoch, uint64_t number);

/* Closes whichever descriptors are not -1, and sets them to that. */
void delivery_close(struct delivery *delivery);

#endif
