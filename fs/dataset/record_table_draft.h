/* A table's rows while a part is read. How narrow a column can be is known only at the end, so until then
 * each row is noted as the columns in which it differs from the row before. */
#ifndef FEEDFS_FS_DATASET_RECORD_TABLE_DRAFT_H
#define FEEDFS_FS_DATASET_RECORD_TABLE_DRAFT_H

#include "cache/system/workspace.h"
#include "fs/dataset/record_table.h"

struct record_table_draft {
    uint32_t *row;            /* for the caller to fill before record_table_draft_add */
    feedfs_error first_error; /* of the first bad record */

    struct loan *loan;
    size_t columns;
    struct column_range *ranges;
    uint8_t *changes;
    size_t size, capacity;
    bool too_large; /* for the workspace. Rows are then measured, but not stored */

    struct record_table head; /* the caller adds to `skipped`, `bad_marks` and `total_length` */
};

/* Close it even if this fails. Its memory is kept in the loan's workspace. */
feedfs_status record_table_draft_open(struct record_table_draft *draft, size_t columns, struct loan *loan,
                                      feedfs_error *err);
void record_table_draft_close(struct record_table_draft *draft);

/* Counts the row as kept. It may repay the loan. */
feedfs_status record_table_draft_add(struct record_table_draft *draft, feedfs_error *err);

/* Ends the rows, and returns the size of the table. */
uint64_t record_table_draft_end(struct record_table_draft *draft);

/* The table, for the caller to free, of an ended draft that is not too large. NULL when out of memory. */
struct record_table *record_table_draft_pack(struct record_table_draft *draft);

#endif
