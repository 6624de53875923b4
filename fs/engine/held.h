/* The last records that a thread used only a part of. Their other rows then cost no reading or decoding, also
 * where the sample cache does not have them in memory. */
#ifndef FEEDFS_FS_ENGINE_HELD_H
#define FEEDFS_FS_ENGINE_HELD_H

#include "fs/dataset/dataset.h"

#define HELD_RECORDS 256
#define HELD_BYTES (128 << 20) /* beside the latest */

struct held_record {
    const struct plan *plan;
    struct kept_record entry;
    uint8_t *bytes; /* a sample, or with `is_stored` the record and its checksum */
    uint64_t size : 63, is_stored : 1;
};

/* Starts as {0}. */
struct held_records {
    size_t count;
    uint64_t bytes;
    uint16_t by_hash[4 * HELD_RECORDS];   /* how many, so that most misses need no search */
    struct held_record all[HELD_RECORDS]; /* the one used last first */
};

/* NULL if it is not held. The result lasts until the next call of any of these. */
const struct held_record *held_find(struct held_records *held, const struct plan *plan,
                                    struct kept_record entry);

/* Returns room for the record's bytes, or NULL if there is no memory. Its plan keeps `most` records. */
uint8_t *held_add(struct held_records *held, struct held_record record, size_t most, struct meter *meter);

void held_release(struct held_records *held, struct meter *meter);

#endif
