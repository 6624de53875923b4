/* Mounts of object stores. They make a request for each open file and each jump in it, and read far ahead.
 * What the kernel has cached of a file is lost whenever it is opened again. */
#ifndef FEEDFS_FS_SOURCE_STORAGE_STORE_MOUNTS_H
#define FEEDFS_FS_SOURCE_STORAGE_STORE_MOUNTS_H

#include <stdbool.h>

/* `folder` is absolute, and has no links. */
bool is_on_store_mount(const char *folder);

#endif
