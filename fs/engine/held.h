/* The last few records that a thread used only a part of, as samples. Their other rows then cost no reading
 * or decoding, also where the sample cache does not have them in memory. */
#ifndef FEEDFS_FS_ENGINE_HELD_H
#define FEEDFS_FS_ENGINE_HELD_H

#include "codec/plan/record.h"
#include "fs/dataset/dataset.h"

#define HELD_RECORDS 8 /* so that a few sources of a mixture can each have one */

/* Starts as {0}. */
struct held_records {
    struct held_record {
        const struct plan *plan;
        struct kept_record entry;
        uint8_t *sample;
        size_t size;
    } all[HELD_RECORDS]; /* the one used last first */
    size_t count;
};

/* Fills the record's `cached` with values that last until the next call of any of these. */
bool held_find(struct held_records *held, const struct plan *plan, struct kept_record entry,
               struct record *record, struct arena *scratch);

/* Copies the record's `cached`. False if there is no memory for that. */
bool held_add(struct held_records *held, const struct plan *plan, struct kept_record entry,
              const struct record *record, struct meter *meter);

void held_release(struct held_records *held, struct meter *meter);

#endif
