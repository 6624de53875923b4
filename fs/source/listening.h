/* Hearing the records of the shards that a source indexes. */
#ifndef FEEDFS_FS_SOURCE_LISTENING_H
#define FEEDFS_FS_SOURCE_LISTENING_H

#include "codec/base/string_map.h"
#include "fs/source/shards/listener.h"
#include "fs/source/source.h"

/* Later selections tell this listener of their scans, or with NULL nobody. None is told if the store cannot
 * be written, nor under `reindex`, which is going to change the shards' stamps. */
void source_listen(struct source *source, struct scan_listener *listener);

/* The files that some patterns pick, shards or not. Starts as {0}, which has none. */
struct picks {
    bool *listed; /* for each file of the listing */
    struct string_map addresses;
};

/* Takes patterns as source_select does, but reads nothing. A faulty one, or a shortage of memory, leaves
 * some files out. */
void picks_find(struct picks *picks, const struct source *source, const char *const *patterns,
                size_t pattern_count);
void picks_free(struct picks *picks);

/* Thread-safe. */
bool picks_have(const struct picks *picks, const struct source *source, const char *name);

#endif
