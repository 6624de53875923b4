/* Appends frames to a set's segments within the quota, and publishes those. Thread-safe. */
#ifndef FEEDFS_CACHE_SAMPLES_WRITER_H
#define FEEDFS_CACHE_SAMPLES_WRITER_H

#include "cache/samples/state.h"

/* The frames of `rows`, end to end: `head`, then `body`, then the zeros that the last one may lack. */
struct frames {
    const struct segment_row *rows;
    size_t count;
    struct slice head, body;
};

struct segment_place {
    uint32_t segment;
    uint64_t offset;
};

/* Writes as many of the frames as fit in one segment, and returns how many. They can be read at once. 0 means
 * that the first is larger than the whole limit, or that the cache is no longer `writable`. */
size_t writer_append(struct sample_set *set, const struct frames *frames, struct segment_place *place);

void writer_publish(struct sample_set *set);

/* Publishes too. */
void writer_end(struct sample_set *set);

/* Lets writes be tried again, if they were refused a while ago. */
void writer_retry(struct samples *samples);

#endif
