/* Where a transfer's bytes go. */
#ifndef FEEDFS_CACHE_SYSTEM_BYTE_SINK_H
#define FEEDFS_CACHE_SYSTEM_BYTE_SINK_H

#include "codec/base/error.h"

/* Takes bytes in order, each once. A failure ends the transfer, and is its result. */
struct byte_sink {
    feedfs_status (*take)(void *context, struct slice bytes, feedfs_error *err);
    void *context;
};

#endif
