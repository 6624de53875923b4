#include "fs/dataset/record_table_draft.h"

#include <stdlib.h>

#include "codec/base/bounds.h"

/* A row of changes is pairs of varints, the number of columns passed plus 1 and the new value, and then a 0.
 */
#define MOST_CHANGE_BYTES 10
#define FIRST_CAPACITY (16 << 10)

struct column_range {
    uint32_t last, least, most;
};

feedfs_status record_table_draft_open(struct record_table_draft *draft, size_t columns, struct loan *loan,
                                      feedfs_error *err)
{
    *draft = (struct record_table_draft){.row = calloc(columns, sizeof *draft->row),
                                         .ranges = calloc(columns, sizeof *draft->ranges),
                                         .loan = loan,
                                         .columns = columns};
    return draft->row && draft->ranges ? FEEDFS_OK : error_nomem(err);
}

void record_table_draft_close(struct record_table_draft *draft)
{
    pages_discard(draft->changes, draft->capacity);
    free(draft->changes);
    workspace_unkeep(draft->loan->workspace, draft->capacity);
    free(draft->ranges);
    free(draft->row);
}

static size_t longest_row(const struct record_table_draft *draft)
{
    return draft->columns * MOST_CHANGE_BYTES + 1;
}

static feedfs_status make_room(struct record_table_draft *draft, feedfs_error *err)
{
    size_t more = max_u64(max_u64(FIRST_CAPACITY, longest_row(draft)), draft->capacity / 2);
    draft->too_large = draft->too_large || !loan_keep(draft->loan, more);
    if (draft->too_large) {
        draft->size = 0;
        return draft->changes ? FEEDFS_OK : workspace_refuse(draft->loan->workspace, "indexing", more, err);
    }
    uint8_t *grown = realloc(draft->changes, draft->capacity + more);
    if (!grown) {
        workspace_unkeep(draft->loan->workspace, more);
        return error_nomem(err);
    }
    draft->changes = grown;
    draft->capacity += more;
    return FEEDFS_OK;
}

static uint8_t *put_varint(uint8_t *at, uint32_t value)
{
    for (; value >= 0x80; value >>= 7)
        *at++ = (uint8_t)(value | 0x80);
    *at = (uint8_t)value;
    return at + 1;
}

feedfs_status record_table_draft_add(struct record_table_draft *draft, feedfs_error *err)
{
    if (UNLIKELY(draft->capacity - draft->size < longest_row(draft)))
        TRY(make_room(draft, err));
    const uint32_t *row = draft->row;
    struct column_range *ranges = draft->ranges;
    size_t columns = draft->columns;
    if (UNLIKELY(draft->kept++ == 0)) {
        for (size_t column = 0; column < columns; column++)
            ranges[column].least = ranges[column].most = row[column];
    }
    uint8_t *at = draft->changes + draft->size;
    for (size_t column = 0, passed = 0; column < columns; column++) {
        struct column_range range = ranges[column];
        uint32_t value = row[column];
        if (value == range.last)
            continue;
        ranges[column] =
            (struct column_range){value, min_u64(range.least, value), max_u64(range.most, value)};
        at = put_varint(put_varint(at, column + 1 - passed), value);
        passed = column + 1;
    }
    *at = 0;
    draft->size = at + 1 - draft->changes;
    return FEEDFS_OK;
}

static struct record_table_column fit_column(struct column_range range, uint32_t *row_size)
{
    struct record_table_column fitted = {.least = range.least, .offset = *row_size};
    for (; fitted.mask < range.most - range.least; ++*row_size)
        fitted.mask = fitted.mask << 8 | 0xff;
    return fitted;
}

static void write_head(const struct record_table_draft *draft, struct record_table *head)
{
    *head = (struct record_table){.kept = draft->kept,
                                  .skipped = draft->skipped,
                                  .bad_marks = draft->bad_marks,
                                  .total_length = draft->total_length,
                                  .rows_offset = sizeof *head + draft->columns * sizeof *head->columns};
    for (size_t column = 0; column < draft->columns; column++)
        fit_column(draft->ranges[column], &head->row_size);
    head->size = head->rows_offset + head->kept * head->row_size + strlen(draft->first_error.message) + 1;
}

uint64_t record_table_draft_bytes(const struct record_table_draft *draft)
{
    struct record_table head;
    write_head(draft, &head);
    return head.size;
}

static inline uint32_t take_varint(const uint8_t **at)
{
    uint32_t value = 0;
    for (int shift = 0;; shift += 7) {
        uint32_t byte = *(*at)++;
        value |= (byte & 0x7f) << shift;
        if (LIKELY(byte < 0x80))
            return value;
    }
}

/* Applies one row of changes to `row`, and returns the next. */
static const uint8_t *apply_changes(const uint8_t *at, uint32_t *row)
{
    for (size_t passed = 0; *at;) {
        passed += take_varint(&at);
        row[passed - 1] = take_varint(&at);
    }
    return at + 1;
}

struct record_table *record_table_draft_pack(struct record_table_draft *draft)
{
    struct record_table head;
    write_head(draft, &head);
    struct record_table *table = malloc(head.size + READ_SLACK);
    if (!table)
        return NULL;
    *table = head;
    uint32_t offset = 0, *row = memset(draft->row, 0, draft->columns * sizeof *row);
    for (size_t column = 0; column < draft->columns; column++)
        table->columns[column] = fit_column(draft->ranges[column], &offset);

    /* Each store may spill into what follows, which is written after it. */
    uint8_t *at = (uint8_t *)table + head.rows_offset;
    const uint8_t *changes = draft->changes;
    for (uint64_t i = 0; i < head.kept && head.row_size > 0; i++, at += head.row_size) {
        changes = apply_changes(changes, row);
        for (size_t column = 0, columns = draft->columns; column < columns; column++)
            store_u32(at + table->columns[column].offset, row[column] - table->columns[column].least);
    }
    size_t message_size = strlen(draft->first_error.message) + 1;
    memcpy(at, draft->first_error.message, message_size);
    memset(at + message_size, 0, READ_SLACK);
    return table;
}
