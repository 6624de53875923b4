/* What indexing learned by looking inside one part's records: a packed row for each record that is kept. It
 * is stored as it stands in memory, under a key that holds its version. */
#ifndef FEEDFS_FS_ENGINE_SURVEY_H
#define FEEDFS_FS_ENGINE_SURVEY_H

#include "codec/error.h"

enum survey_column_name {
    SURVEY_LEFT_OUT, /* how many of the part's earlier records are not kept */
    SURVEY_BAD,      /* 1 for a bad record that is kept so that its batch fails */
    SURVEY_EXTENTS,  /* the first of the plan's extents */
};

/* Each column takes only the bytes that its range needs, so a constant one takes none. */
struct survey_column {
    uint32_t least, offset, mask;
};

/* The columns are followed by the rows, and those by the message of the first skipped record. */
struct survey {
    uint64_t size; /* of all of it */
    uint64_t kept, skipped;
    uint64_t bad_marks;    /* a sum of hashes of the bad records' numbers */
    uint64_t total_length; /* under `pack` */
    uint32_t rows_offset, row_size;
    struct survey_column columns[];
};

static inline uint32_t survey_value(const struct survey *survey, uint64_t row, size_t column)
{
    const struct survey_column *at = &survey->columns[column];
    const uint8_t *rows = (const uint8_t *)survey + survey->rows_offset;
    return at->least + (load_u32(rows + row * survey->row_size + at->offset) & at->mask);
}

static inline const char *survey_first_error(const struct survey *survey)
{
    return (const char *)survey + survey->rows_offset + survey->kept * survey->row_size;
}

struct dataset;
struct workshop;

/* Gives every part its survey, from the store if it is there. */
feedfs_status survey_dataset(struct dataset *dataset, const struct workshop *workshop, feedfs_error *err);

#endif
