/* Descriptors that are closed in a forked child. A child that kept its parent's socket would hide the
 * parent's death from the other end, or take its replies. */
#ifndef FEEDFS_FS_HANDOFF_UNFORKED_H
#define FEEDFS_FS_HANDOFF_UNFORKED_H

#include "codec/base/list.h"

/* Starts as UNFORKED_NONE, and must not move while open. */
struct unforked {
    int fd; /* -1 when closed, as it is in a child */
    struct link link;
};

#define UNFORKED_NONE ((struct unforked){.fd = -1})

/* Takes over `fd`. Returns false, with the cause in errno, if that is -1 or memory has run out. */
bool unforked_adopt(struct unforked *holder, int fd);

/* Accepts one that is closed. */
void unforked_close(struct unforked *holder);

#endif
