/* An object's version: the best of what its server says about it, as text. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_VERSION_H
#define FEEDFS_FS_SOURCE_REMOTE_VERSION_H

#include "fs/source/remote/remote.h"

/* A string may be NULL or empty, and the time 0. */
struct version_marks {
    const char *etag, *generation;
    time_t modified;
};

/* False if the marks say nothing. */
bool version_make(char version[REMOTE_VERSION_BYTES], struct version_marks marks);

enum version_verdict { VERSION_SAME, VERSION_OTHER, VERSION_UNKNOWN };

enum version_verdict version_compare(const char *version, struct version_marks marks);

/* Whether it can be sent in If-Match. */
static inline bool version_is_etag(const char *version)
{
    return version[0] == '"';
}

#endif
