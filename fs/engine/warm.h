/* Fills the index and the disk cache ahead of training. */
#ifndef FEEDFS_FS_ENGINE_WARM_H
#define FEEDFS_FS_ENGINE_WARM_H

#include "fs/engine/engine.h"

struct warm_totals {
    uint64_t records; /* in this part of the work, over all views */
    uint64_t decoded; /* the others were there already, or did not fit */
    uint64_t cached;  /* on disk at the end */
    uint64_t learned; /* JPEGs whose entry points were saved */
    uint64_t disk_bytes, disk_limit;
    bool disk_full;
    bool stopped_learning; /* for lack of room, unless `unsaved` gives another cause */
    feedfs_error unsaved;  /* why an index, a table or samples were not saved; samples may just lack room */
};

/* Does part `part` of `parts`, counted from 0, of each view's records. Progress is in records. With
 * `no_cache` it only indexes and learns entry points. A cache folder that cannot be written is an error. A
 * bad record ends it, and what was decoded until then is kept. */
feedfs_status engine_warm(const struct engine_options *options, uint64_t part, uint64_t parts,
                          struct warm_totals *totals, feedfs_error *err);

#endif
