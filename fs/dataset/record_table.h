/* What indexing learned by looking inside one part's records: a short row for each record that is kept. It
 * is stored as it stands in memory, under a key that holds its version. */
#ifndef FEEDFS_FS_DATASET_RECORD_TABLE_H
#define FEEDFS_FS_DATASET_RECORD_TABLE_H

#include "codec/base/error.h"

enum record_table_column_name {
    RECORD_TABLE_LEFT_OUT, /* how many of the part's earlier records are not kept */
    RECORD_TABLE_BAD,      /* 1 for a bad record that is kept so that its batch fails */
    RECORD_TABLE_EXTENTS,  /* the first of the plan's extents */
};

/* Each column takes only the bytes that its range needs, so a constant one takes none. */
struct record_table_column {
    uint32_t least, offset, mask;
};

/* The columns are followed by the rows, and those by the message of the first bad record. Release 0.1.0 wrote
 * one only if it was skipped. */
struct record_table {
    uint64_t size; /* of all of it */
    uint64_t kept, skipped;
    uint64_t bad_marks;    /* a sum of hashes of the bad records' numbers */
    uint64_t total_length; /* under `pack` */
    uint32_t rows_offset, row_size;
    struct record_table_column columns[];
};

static inline uint32_t record_table_value(const struct record_table *table, uint64_t row, size_t column)
{
    const struct record_table_column *at = &table->columns[column];
    const uint8_t *rows = (const uint8_t *)table + table->rows_offset;
    return at->least + (load_u32(rows + row * table->row_size + at->offset) & at->mask);
}

static inline const char *record_table_first_error(const struct record_table *table)
{
    return (const char *)table + table->rows_offset + table->kept * table->row_size;
}

struct dataset;
struct dataset_resources;
struct part;
struct pass_thread;
struct plan;
struct store;

/* Whether `size` bytes, followed by READ_SLACK, can be the plan's table of so many records. */
bool record_table_is_sound(const struct record_table *table, size_t size, const struct plan *plan,
                           uint64_t records);

/* Gives every part its table, from the store if it is there. */
feedfs_status record_tables_provide(struct dataset *dataset, const struct dataset_resources *resources,
                                    feedfs_error *err);

/* Stands in for pass_inspect. A bad record needs a message only if it is the part's first. */
typedef feedfs_status record_judge(void *context, struct pass_thread *thread, const struct part *part,
                                   uint64_t record, bool *kept, uint32_t *extents);

/* Puts the part's table in the store, where record_tables_provide will find it. The plan's verdicts must not
 * depend on `shard_start`. */
feedfs_status record_table_save(struct store *store, const struct plan *plan, const struct part *part,
                                record_judge *judge, void *context, struct pass_thread *thread);

#endif
