/* Finds every bad record, by doing all the work of a batch on each. */
#ifndef FEEDFS_FS_ENGINE_CHECK_H
#define FEEDFS_FS_ENGINE_CHECK_H

#include "fs/engine/engine.h"

struct finding {
    const char *shard; /* its name */
    uint64_t record, offset;
    const char *view;    /* the first that reads the record */
    const char *message; /* the place, the feature and the cause */
    bool ends_shard;     /* a broken length or a cut: no later record of the shard can be read */
};

struct check_totals {
    uint64_t shards, records; /* each counted once, however many views read it */
    uint64_t findings;
};

typedef void finding_visitor(void *context, const struct finding *finding);

/* Visits each bad record once, on the calling thread, by shard and then by number. Bad records are no
 * failure. */
feedfs_status engine_check(const struct engine_options *options, finding_visitor *visit, void *context,
                           struct check_totals *totals, feedfs_error *err);

#endif
