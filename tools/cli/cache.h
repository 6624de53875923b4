/* What the actions of `feedfs cache` share: a list of the things in a cache folder. */
#ifndef FEEDFS_TOOLS_CLI_CACHE_H
#define FEEDFS_TOOLS_CLI_CACHE_H

#include "cache/folder.h"
#include "codec/base/vector.h"
#include "tools/cli/command.h"

/* An index, an inflated or local copy, a shard's entry points, a table, or a folder of samples. */
struct cache_item {
    enum store_kind kind;
    struct digest key; /* unused for samples */
    const char *path;
    const char *source; /* "" if it is not known */
    uint64_t bytes;
    uint64_t shards, records, samples; /* for samples only */
    time_t modified;
    bool in_use;
};

static inline struct slice source_folder_of(const struct cache_item *item)
{
    const char *slash = strrchr(item->source, '/');
    size_t size = slash ? max_u64(slash - item->source, 1) : 0; /* the root keeps its slash */
    return (struct slice){(const uint8_t *)item->source, size};
}

struct cache_contents {
    struct store *store; /* NULL if the folder does not exist */
    const char *folder;
    VECTOR(struct cache_item) list; /* by kind, then source */
    uint64_t bytes;
};

feedfs_status cache_list(const struct cache_contents *contents, bool all, bool json, feedfs_error *err);

#endif
