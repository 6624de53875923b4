/* A batch file's tensors as nested lists, whether they are stored dense, padded or ragged. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_COLUMN_H
#define FEEDFS_TOOLS_CLI_INSPECT_COLUMN_H

#include "codec/base/text.h"
#include "codec/batch/file.h"

/* Starts as {0}. It borrows the file's bytes. */
struct shown_batch {
    struct slice bytes;
    struct batch_file file;
    const struct tensor_traits *traits; /* one for each tensor */
    struct arena memory;
};

feedfs_status shown_batch_parse(struct shown_batch *batch, struct slice bytes, feedfs_error *err);
void shown_batch_free(struct shown_batch *batch);

/* The numbers from `begin` to `end` - 1. */
struct shown_span {
    uint64_t begin, end;
};

/* One tensor as a tree. The items at depth 0 are the rows, and those at `depth` are single values. */
struct shown_column {
    const struct file_tensor *tensor;
    const struct tensor_traits *traits;
    const uint8_t *values;
    const uint8_t *offsets[MAX_FILE_RANK];
    const uint8_t *lengths; /* for each row, one for each of its `padded_axes` */
    const uint8_t *visible; /* of boxes and points: a bool for each, or NULL */
    unsigned padded_axes, ragged_levels, depth;
    bool pads_left;
    uint64_t rows; /* without those that only fill the batch */
};

/* Checks the tensor's offsets and lengths, so that no span leads outside the file. */
feedfs_status column_open(struct shown_column *column, const struct shown_batch *batch,
                          const struct file_tensor *tensor, feedfs_error *err);

/* The items one level down from item `index` at `depth`, without padding. */
struct shown_span column_children(const struct shown_column *column, unsigned depth, uint64_t index);

/* A list or a value in a column's tree. */
struct shown_item {
    unsigned depth;
    uint64_t index;
};

/* Moves *item to its child number `place`. False if it has no such child. */
bool column_descend(const struct shown_column *column, struct shown_item *item, uint64_t place);

/* That copy of a row, or the whole row of a tensor without `copies`. False if there is none. */
bool column_find_copy(const struct shown_column *column, uint64_t row, uint64_t copy,
                      struct shown_item *item);

/* A long double holds every value of every dtype. */
long double value_at(const uint8_t *values, feedfs_dtype dtype, uint64_t index);

/* Exactly, in few digits. In JSON, "nan", "inf" and "-inf" are strings. */
void value_describe(long double value, feedfs_dtype dtype, bool as_json, struct text *out);

/* One row as nested lists, with strings quoted, cut with "..." after about `limit` bytes. In JSON, a string
 * that is not UTF-8 becomes {"base64": "..."}. */
void column_describe_row(const struct shown_column *column, uint64_t row, size_t limit, bool as_json,
                         struct text *out);

#endif
