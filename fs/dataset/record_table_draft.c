#include "fs/dataset/record_table_draft.h"

#include <stdlib.h>

#include "codec/base/bounds.h"
#include "codec/record/wire.h"

/* A row is noted as a pair of varints for each column that changed, and then a 0. The pair is the distance
 * from the last such column, and the new value. */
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
    if (UNLIKELY(draft->head.kept++ == 0)) {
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

uint64_t record_table_draft_end(struct record_table_draft *draft)
{
    struct record_table *head = &draft->head;
    head->rows_offset = sizeof *head + draft->columns * sizeof *head->columns;
    for (size_t column = 0; column < draft->columns; column++)
        fit_column(draft->ranges[column], &head->row_size);
    head->size = head->rows_offset + head->kept * head->row_size + strlen(draft->first_error.message) + 1;
    return head->size;
}

/* Takes one row's changes from the front of `changes`, and applies them to `row`. */
static void apply_changes(struct slice *changes, uint32_t *row)
{
    uint64_t distance, value;
    for (size_t passed = 0;
         wire_varint(changes, &distance) && distance > 0 && wire_varint(changes, &value);) {
        passed += distance;
        row[passed - 1] = value;
    }
}

struct record_table *record_table_draft_pack(struct record_table_draft *draft)
{
    struct record_table head = draft->head, *table = malloc(head.size + READ_SLACK);
    if (!table)
        return NULL;
    *table = head;
    uint32_t offset = 0, *row = memset(draft->row, 0, draft->columns * sizeof *row);
    for (size_t column = 0; column < draft->columns; column++)
        table->columns[column] = fit_column(draft->ranges[column], &offset);

    /* Each store may spill into what follows, which is written after it. */
    uint8_t *at = (uint8_t *)table + head.rows_offset;
    struct slice changes = {draft->changes, draft->size};
    for (uint64_t i = 0; i < head.kept && head.row_size > 0; i++, at += head.row_size) {
        apply_changes(&changes, row);
        for (size_t column = 0, columns = draft->columns; column < columns; column++)
            store_u32(at + table->columns[column].offset, row[column] - table->columns[column].least);
    }
    size_t message_size = strlen(draft->first_error.message) + 1;
    memcpy(at, draft->first_error.message, message_size);
    memset(at + message_size, 0, READ_SLACK);
    return table;
}
