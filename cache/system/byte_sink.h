/* Where a transfer's bytes go. */
#ifndef FEEDFS_CACHE_SYSTEM_BYTE_SINK_H
#define FEEDFS_CACHE_SYSTEM_BYTE_SINK_H

#include "codec/base/error.h"
#include "codec/base/text.h"

/* Takes bytes in order, each once. A failure ends the transfer, and is its result. */
struct byte_sink {
    feedfs_status (*take)(void *context, struct slice bytes, feedfs_error *err);
    void *context;
};

static inline feedfs_status byte_sink_append(void *text, struct slice bytes, feedfs_error *err)
{
    text_append(text, bytes.data, bytes.size);
    return ((struct text *)text)->failed ? error_nomem(err) : FEEDFS_OK;
}

static inline struct byte_sink byte_sink_to_text(struct text *text)
{
    return (struct byte_sink){byte_sink_append, text};
}

#endif
