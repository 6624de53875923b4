/* Keeps the entry points of the JPEGs in the record that a thread has last read. */
#ifndef FEEDFS_FS_ENGINE_ENTRY_KEEPER_H
#define FEEDFS_FS_ENGINE_ENTRY_KEEPER_H

#include "codec/jpeg/table.h"
#include "fs/dataset/dataset.h"

struct entry_keeper {
    struct jpeg_keeper keeper;
    struct kept_record record; /* the owner sets these two after each read */
    struct slice payload;
};

void entry_keeper_init(struct entry_keeper *keeper, struct jpeg_counts *counts);

/* Whether some JPEG of the record has had its entry points saved. The record is not read. */
bool entry_keeper_has_seen(struct kept_record record);

#endif
