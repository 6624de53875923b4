#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/base/error.h"
#include "tools/cli/inspect/forms.h"
#include "tools/cli/terminal/output.h"

struct summary {
    struct shown_column column;
    uint64_t numbers, nans;
    long double least, most, sum;
};

static const char *const kind_names[] = {
    [TRAIT_GENERATED] = "generated",
    [TRAIT_NUMBERS] = "numbers",
    [TRAIT_STRING] = "string",
    [TRAIT_PICTURE] = "picture",
};

static void measure(struct summary *summary)
{
    const struct file_tensor *tensor = summary->column.tensor;
    uint64_t count =
        summary->column.traits->kind == TRAIT_STRING ? 0 : tensor->size / dtype_size(tensor->dtype);
    summary->least = INFINITY;
    summary->most = -INFINITY;
    for (uint64_t i = 0; i < count; i++) {
        long double value = value_at(summary->column.values, tensor->dtype, i);
        if (isnan(value)) {
            summary->nans++;
            continue;
        }
        summary->least = value < summary->least ? value : summary->least;
        summary->most = value > summary->most ? value : summary->most;
        summary->sum += value;
    }
    summary->numbers = count - summary->nans;
}

static void describe_shape(const struct file_tensor *tensor, struct text *out)
{
    text_add(out, "[");
    for (unsigned axis = 0; axis < tensor->rank; axis++)
        text_printf(out, "%s%" PRIu64, axis ? ", " : "", tensor->shape[axis]);
    text_add(out, "]");
}

static void describe_cell(const struct summary *summary, long double value, feedfs_dtype dtype,
                          struct text *out)
{
    text_add(out, "\t");
    if (summary->numbers == 0)
        text_add(out, "-");
    else if (dtype_is_float(dtype))
        text_printf(out, "%.5g", isnan(value) ? NAN : (double)value);
    else
        value_describe(value, dtype, false, out);
}

static void describe_cells(const struct summary *summary, struct text *out)
{
    const struct file_tensor *tensor = summary->column.tensor;
    text_printable(out, slice_of(tensor->name));
    text_printf(out, "\t%s\t",
                summary->column.traits->kind == TRAIT_STRING ? "string" : dtype_name(tensor->dtype));
    describe_shape(tensor, out);
    describe_cell(summary, summary->least, tensor->dtype, out);
    describe_cell(summary, summary->most, tensor->dtype, out);
    describe_cell(summary, summary->sum / max_u64(1, summary->numbers), FEEDFS_FLOAT64, out);
    if (dtype_is_float(tensor->dtype))
        text_printf(out, "\t%" PRIu64 "\n", summary->nans);
    else
        text_add(out, "\t-\n");
}

static void describe_member(const struct summary *summary, const char *key, long double value,
                            feedfs_dtype dtype, struct text *out)
{
    text_printf(out, ", \"%s\": ", key);
    if (summary->numbers == 0)
        text_add(out, "null");
    else
        value_describe(value, dtype, true, out);
}

static void describe_object(const struct summary *summary, struct text *out)
{
    const struct file_tensor *tensor = summary->column.tensor;
    text_json_string(out, slice_of(tensor->name));
    text_printf(out, ": {\"kind\": \"%s\", \"dtype\": \"%s\", \"shape\": ",
                kind_names[summary->column.traits->kind], dtype_name(tensor->dtype));
    describe_shape(tensor, out);
    describe_member(summary, "min", summary->least, tensor->dtype, out);
    describe_member(summary, "max", summary->most, tensor->dtype, out);
    describe_member(summary, "mean", summary->sum / max_u64(1, summary->numbers), FEEDFS_FLOAT64, out);
    text_printf(out, ", \"nans\": %" PRIu64 "}", summary->nans);
}

static void describe_json(const struct batch_file *file, const struct summary *summaries, struct text *out)
{
    text_printf(out, "{\"epoch\": %" PRIu64 ", \"batch\": %" PRIu64 ", \"rows\": %" PRIu64 ", \"tensors\": {",
                file->epoch, file->batch, file->rows);
    for (size_t i = 0; i < file->tensor_count; i++) {
        text_add(out, i ? ",\n  " : "\n  ");
        describe_object(&summaries[i], out);
    }
    text_add(out, "\n}}\n");
}

static void describe_table(const struct batch_file *file, const struct summary *summaries, struct text *out)
{
    struct text cells = {0};
    text_printf(out, "epoch %" PRIu64 ", batch %" PRIu64 ", %" PRIu64 " row%s\n\n", file->epoch, file->batch,
                file->rows, plural(file->rows));
    text_add(&cells, "tensor\tdtype\tshape\tmin\tmax\tmean\tNaNs\n");
    for (size_t i = 0; i < file->tensor_count; i++)
        describe_cells(&summaries[i], &cells);
    table_lay_out(&cells, "lllrrrr", out);
    text_free(&cells);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct summary *)a)->column.tensor->name,
                  ((const struct summary *)b)->column.tensor->name);
}

feedfs_status summary_describe(const struct shown_batch *batch, bool as_json, struct text *out,
                               feedfs_error *err)
{
    const struct batch_file *file = &batch->file;
    struct summary *summaries = calloc(file->tensor_count, sizeof *summaries);
    if (!summaries)
        return error_nomem(err);
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; i < file->tensor_count && status == FEEDFS_OK; i++) {
        status = column_open(&summaries[i].column, batch, &file->tensors[i], err);
        measure(&summaries[i]);
    }
    if (status == FEEDFS_OK) {
        qsort(summaries, file->tensor_count, sizeof *summaries, compare_names);
        (as_json ? describe_json : describe_table)(file, summaries, out);
    }
    free(summaries);
    return status;
}
