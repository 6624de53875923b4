/* The counters of stats.json. They need the engine's lock. */
#ifndef FEEDFS_FS_ENGINE_STATS_H
#define FEEDFS_FS_ENGINE_STATS_H

#include "fs/engine/decoder.h"

struct stats {
    uint64_t opened_ns, batches_built, batches_served, records_served, bytes_served, errors;
    uint64_t wait_ns;                         /* summed over readers */
    uint64_t stalled_ns, stalled_until;       /* while any reader waited */
    uint64_t active_ns, active_until, pauses; /* from the first request on, without long pauses */
    struct decoder_counts work;
};

void stats_count_request(struct stats *stats, uint64_t now_ns);

/* For a wait of `ns` that ended now. */
void stats_count_wait(struct stats *stats, uint64_t ns, uint64_t now_ns);

/* Adds a decoder's counts, and clears them. */
void stats_collect(struct stats *stats, struct decoder_counts *counts);

#endif
