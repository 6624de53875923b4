/* Telling whether one place in the file system lies inside another. */
#ifndef FEEDFS_CACHE_SYSTEM_PATH_H
#define FEEDFS_CACHE_SYSTEM_PATH_H

#include <limits.h>

#include "codec/base/address.h"

/* realpath for a path whose last parts may not exist. */
bool path_make_real(const char *path, char resolved[PATH_MAX]);

/* Whether `path` is `folder` or lies under it. Both are resolved already. */
bool path_within(const char *path, const char *folder);

#endif
