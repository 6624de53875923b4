/* Maps batches privately and writably, and keeps slots mapped from one batch to the next.
 *
 * Faulting a batch's pages in and unmapping them costs more than reading them. So a slot is mapped through
 * its anchor, which does not hold the bytes, while the ticket does. When the batch is released only the
 * ticket is closed, and the map goes on a cache until its slot comes round again. Past a few open idle,
 * tickets are mapped instead, so that a hoard of batches costs no descriptors.
 *
 * A page that a reader wrote to is a private copy, and would hide the next batch's bytes. Making one takes a
 * page fault. So a map is reused only if the process has had no fault since it was last known to be clean,
 * or else if /proc/self/pagemap shows no such page. Wherever these cannot be seen to work, each ticket is
 * simply mapped. */
#ifndef FEEDFS_TOOLS_CLIENT_BATCH_MAP_H
#define FEEDFS_TOOLS_CLIENT_BATCH_MAP_H

#include "tools/client/delivery.h"

struct map_cache;

struct batch_map {
    uint8_t *base;
    uint64_t size; /* of the mapping */

    /* Only for a mapping of an anchor. */
    struct map_cache *cache;
    uint64_t slot;
    uint64_t faults; /* the count when it was last known to be clean */
    struct hold *hold;
};

/* NULL if memory has run out. */
struct map_cache *map_cache_new(void);

/* Accepts NULL. Its open idle stay good. */
void map_cache_close(struct map_cache *cache);

/* False once it is known that anchors are of no use. */
bool map_cache_is_usable(const struct map_cache *cache);

/* One thread at a time for each cache, which may be NULL. It may take over the delivery's ticket. */
feedfs_status batch_map_open(struct batch_map *map, struct map_cache *cache, struct delivery *delivery,
                             feedfs_error *err);

/* From any thread. Accepts {0}. */
void batch_map_close(struct batch_map *map);

#endif
