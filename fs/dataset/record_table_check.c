/* A table may come from a portable index, which anyone can have written. So what the orders rely on without a
 * check of their own is checked here. A wrong length that passes makes its record's batch fail. */
#include <stdlib.h>

#include "codec/plan/record.h"
#include "fs/dataset/dataset.h"

static bool layout_is_sound(const struct record_table *table, size_t size, size_t columns, uint64_t records)
{
    size_t rows_offset = sizeof *table + columns * sizeof *table->columns;
    if (size <= rows_offset || table->size != size || table->rows_offset != rows_offset ||
        table->kept > records || table->skipped > records - table->kept ||
        table->kept * table->row_size >= size - rows_offset || ((const char *)table)[size - 1] != '\0')
        return false;
    for (size_t i = 0; i < columns; i++) {
        if (table->columns[i].offset > table->row_size)
            return false;
    }
    return true;
}

static bool records_rise(const struct record_table *table, uint64_t records)
{
    const struct record_table_column *column = &table->columns[RECORD_TABLE_LEFT_OUT];
    uint64_t left_out = column->least;
    for (uint64_t row = 0; row < table->kept && column->mask; row++) {
        uint32_t next = record_table_value(table, row, RECORD_TABLE_LEFT_OUT);
        if (next < left_out)
            return false;
        left_out = next;
    }
    return left_out <= records - table->kept;
}

static bool total_is_right(const struct record_table *table, const struct plan *plan)
{
    if (!plan->lane_count)
        return table->total_length == 0;
    const struct plan_tensor *tensor = plan->lanes->tensor;
    if (tensor->type.dims[0] != DIM_RAGGED)
        return table->total_length == table->kept * (uint64_t)tensor->type.dims[0];
    uint64_t total = 0;
    for (uint64_t row = 0; row < table->kept; row++)
        total += record_table_value(table, row, RECORD_TABLE_EXTENTS + tensor->extent);
    return total == table->total_length;
}

/* A bad record that is kept has made-up extents of at most 1. */
static bool rows_fit(const struct record_table *table, const struct plan *plan)
{
    if (!plan->view->pack.whole && !plan->view->bucket.max_values)
        return true;
    uint32_t *extents = calloc(plan->extent_count + 1, sizeof *extents);
    bool fit = extents;
    for (uint64_t row = 0; row < table->kept && fit; row++) {
        uint32_t largest = 0;
        for (size_t e = 0; e < plan->extent_count; e++) {
            extents[e] = record_table_value(table, row, RECORD_TABLE_EXTENTS + e);
            largest = max_u64(largest, extents[e]);
        }
        fit = record_table_value(table, row, RECORD_TABLE_BAD)
                  ? largest <= 1
                  : record_check_fit(plan, extents, NULL) == FEEDFS_OK;
    }
    free(extents);
    return fit;
}

bool record_table_is_sound(const struct record_table *table, size_t size, const struct plan *plan,
                           uint64_t records)
{
    return layout_is_sound(table, size, RECORD_TABLE_EXTENTS + plan->extent_count, records) &&
           records_rise(table, records) && total_is_right(table, plan) && rows_fit(table, plan);
}
