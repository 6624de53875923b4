#include "tools/cli/inspect/column.h"

#include <inttypes.h>
#include <math.h>

#include "codec/base/base64.h"
#include "codec/base/error.h"
#include "codec/kernels/kernels.h"

feedfs_status shown_batch_parse(struct shown_batch *batch, struct slice bytes, feedfs_error *err)
{
    batch->bytes = bytes;
    TRY(batch_file_parse(&batch->file, bytes, err));
    return batch_file_traits(&batch->file, &batch->memory, &batch->traits, err);
}

void shown_batch_free(struct shown_batch *batch)
{
    batch_file_free(&batch->file);
    arena_free(&batch->memory);
}

long double value_at(const uint8_t *values, feedfs_dtype dtype, uint64_t index)
{
    const uint8_t *at = values + index * dtype_size(dtype);
    if (dtype == FEEDFS_UINT64)
        return load_u64(at);
    if (dtype == FEEDFS_INT64)
        return (int64_t)load_u64(at);
    double real; /* holds any other dtype exactly */
    kernels_at(SIMD_NONE)->cast(&real, FEEDFS_FLOAT64, at, dtype, 1);
    return real;
}

void value_describe(long double value, feedfs_dtype dtype, bool as_json, struct text *out)
{
    if (dtype_is_float(dtype)) {
        const char *quote = as_json && !isfinite(value) ? "\"" : "";
        text_add(out, quote);
        text_real(out, (double)value, dtype != FEEDFS_FLOAT64);
        text_add(out, quote);
    } else if (dtype == FEEDFS_BOOL) {
        text_add(out, value != 0 ? "true" : "false");
    } else if (value < 0) {
        text_printf(out, "%" PRId64, (int64_t)value);
    } else {
        text_printf(out, "%" PRIu64, (uint64_t)value);
    }
}

/* The generated tensor NAME + suffix + level, where level 1 is not written. NULL if there is none. */
static const struct file_tensor *find_companion(const struct shown_batch *batch, const char *name,
                                                const char *suffix, unsigned level)
{
    size_t name_size = strlen(name), suffix_size = strlen(suffix);
    char digit[] = {level > 1 ? (char)('0' + level) : '\0', '\0'};
    for (size_t i = 0; i < batch->file.tensor_count; i++) {
        const char *other = batch->file.tensors[i].name;
        if (batch->traits[i].kind == TRAIT_GENERATED && strncmp(other, name, name_size) == 0 &&
            strncmp(other + name_size, suffix, suffix_size) == 0 &&
            strcmp(other + name_size + suffix_size, digit) == 0)
            return &batch->file.tensors[i];
    }
    return NULL;
}

static feedfs_status refuse(const struct file_tensor *tensor, const char *cause, feedfs_error *err)
{
    return error_set(err, FEEDFS_ERR_DATA, "tensor \"%s\" is damaged: %s", tensor->name, cause);
}

/* *items comes in as the number of items that the offsets must cover, and leaves as the number of lists. */
static feedfs_status check_offsets(const struct file_tensor *tensor, const uint8_t *offsets, uint64_t *items,
                                   feedfs_error *err)
{
    if (tensor->dtype != FEEDFS_INT64 || tensor->rank != 1 || tensor->shape[0] == 0)
        return refuse(tensor, "it is no list of int64 offsets", err);
    uint64_t last = 0;
    for (uint64_t i = 0; i < tensor->shape[0]; i++) {
        if (load_u64(offsets + 8 * i) < last)
            return refuse(tensor, "its offsets do not rise", err);
        last = load_u64(offsets + 8 * i);
    }
    if (load_u64(offsets) != 0 || last != *items)
        return refuse(tensor, "its offsets do not cover the values", err);
    *items = tensor->shape[0] - 1;
    return FEEDFS_OK;
}

static feedfs_status open_levels(struct shown_column *column, const struct shown_batch *batch,
                                 feedfs_error *err)
{
    const struct file_tensor *levels[MAX_FILE_RANK];
    unsigned count = 0;
    while (count < MAX_FILE_RANK &&
           (levels[count] = find_companion(batch, column->tensor->name, ".offsets", count + 1)))
        count++;
    column->ragged_levels = count;
    column->depth += count;
    while (count-- > 0) {
        column->offsets[count] = batch->bytes.data + levels[count]->offset;
        TRY(check_offsets(levels[count], column->offsets[count], &column->rows, err));
    }
    return FEEDFS_OK;
}

static feedfs_status open_lengths(struct shown_column *column, const struct shown_batch *batch,
                                  feedfs_error *err)
{
    const struct file_tensor *shapes = find_companion(batch, column->tensor->name, ".shapes", 1);
    const struct file_tensor *lengths = shapes ?: find_companion(batch, column->tensor->name, ".lengths", 1);
    if (!lengths)
        return FEEDFS_OK;
    unsigned axes = shapes ? column->depth : 1;
    if (lengths->dtype != FEEDFS_INT32 || lengths->rank != (shapes ? 2 : 1) ||
        lengths->shape[0] != column->rows || (shapes && shapes->shape[1] != axes) ||
        column->ragged_levels > 0 || column->depth == 0)
        return refuse(lengths,
                      shapes ? "it is not one int32 for each axis of each padded row"
                             : "it is not one int32 for each padded row",
                      err);
    column->lengths = batch->bytes.data + lengths->offset;
    column->padded_axes = axes;
    column->pads_left = column->traits->pads_left;
    for (uint64_t i = 0; i < column->rows * axes; i++)
        if (load_u32(column->lengths + 4 * i) > column->tensor->shape[1 + i % axes])
            return refuse(lengths, "a length exceeds the padded one", err);
    return FEEDFS_OK;
}

static bool has_coordinates(const struct tensor_traits *traits)
{
    return traits->follows.format != TRAIT_NO_FORMAT;
}

static feedfs_status open_visible(struct shown_column *column, const struct shown_batch *batch,
                                  feedfs_error *err)
{
    const struct file_tensor *tensor = column->tensor;
    const struct file_tensor *visible = find_companion(batch, tensor->name, ".visible", 1);
    if (!visible)
        return FEEDFS_OK;
    if (visible->dtype != FEEDFS_BOOL || visible->rank == 0 || visible->rank + 1 != tensor->rank ||
        memcmp(visible->shape, tensor->shape, visible->rank * sizeof *visible->shape) != 0)
        return refuse(visible, "it is not one bool for each box or point", err);
    column->visible = batch->bytes.data + visible->offset;
    return FEEDFS_OK;
}

static feedfs_status open_tensor(struct shown_column *column, const struct shown_batch *batch,
                                 const struct file_tensor *tensor, feedfs_error *err)
{
    *column = (struct shown_column){
        .tensor = tensor,
        .traits = &batch->traits[tensor - batch->file.tensors],
        .values = batch->bytes.data + tensor->offset,
        .depth = tensor->rank ? tensor->rank - 1 : 0,
        .rows = tensor->rank ? tensor->shape[0] : 1,
    };
    /* Empty rows take no bytes, so the file's size does not bound how many of them it can claim. */
    uint64_t items = 1;
    for (unsigned axis = 0; axis < tensor->rank && tensor->shape[axis] > 0; axis++)
        items = saturating_product(items, tensor->shape[axis]);
    if (tensor->size == 0 && items > MAX_BATCH_SIZE)
        return refuse(tensor, "it has more empty rows than a batch can", err);
    if (column->traits->kind == TRAIT_GENERATED)
        return FEEDFS_OK;
    TRY(open_levels(column, batch, err));
    TRY(open_lengths(column, batch, err));
    if (column->traits->kind == TRAIT_STRING && (tensor->dtype != FEEDFS_UINT8 || column->depth == 0))
        return refuse(tensor, "its strings are not lists of bytes", err);
    column->rows = min_u64(column->rows, batch->file.rows);
    return has_coordinates(column->traits) ? open_visible(column, batch, err) : FEEDFS_OK;
}

/* The boxes or points whose NAME.visible this is, or NULL. */
static const struct file_tensor *find_owner(const struct shown_batch *batch,
                                            const struct file_tensor *visible)
{
    for (size_t i = 0; i < batch->file.tensor_count; i++) {
        const struct file_tensor *owner = &batch->file.tensors[i];
        if (has_coordinates(&batch->traits[i]) &&
            find_companion(batch, owner->name, ".visible", 1) == visible)
            return owner;
    }
    return NULL;
}

feedfs_status column_open(struct shown_column *column, const struct shown_batch *batch,
                          const struct file_tensor *tensor, feedfs_error *err)
{
    const struct file_tensor *owner = tensor->dtype == FEEDFS_BOOL ? find_owner(batch, tensor) : NULL;
    TRY(open_tensor(column, batch, owner ?: tensor, err));
    if (owner) { /* NAME.visible has its owner's offsets and lengths, and one axis less */
        column->tensor = tensor;
        column->traits = &batch->traits[tensor - batch->file.tensors];
        column->values = column->visible;
        column->visible = NULL;
        column->depth--;
    }
    return FEEDFS_OK;
}

struct shown_span column_children(const struct shown_column *column, unsigned depth, uint64_t index)
{
    if (depth < column->ragged_levels) {
        const uint8_t *at = column->offsets[depth] + 8 * index;
        return (struct shown_span){load_u64(at), load_u64(at + 8)};
    }
    uint64_t size = column->tensor->shape[depth - column->ragged_levels + 1];
    uint64_t used = size, row = index;
    if (depth < column->padded_axes) {
        for (unsigned axis = 1; axis <= depth; axis++)
            row /= column->tensor->shape[axis];
        used = load_u32(column->lengths + 4 * (row * column->padded_axes + depth));
    }
    uint64_t begin = index * size + (column->pads_left ? size - used : 0);
    return (struct shown_span){begin, begin + used};
}

bool column_descend(const struct shown_column *column, struct shown_item *item, uint64_t place)
{
    if (item->depth >= column->depth)
        return false;
    struct shown_span children = column_children(column, item->depth, item->index);
    *item = (struct shown_item){item->depth + 1, children.begin + place};
    return place < children.end - children.begin;
}

bool column_find_copy(const struct shown_column *column, uint64_t row, uint64_t copy, struct shown_item *item)
{
    *item = (struct shown_item){0, row};
    return row < column->rows && (!column->traits->copies || column_descend(column, item, copy));
}

struct writer {
    const struct shown_column *column;
    struct text *out;
    size_t end; /* the size of `out` at which to stop */
    bool as_json;
};

static void write_text_string(const struct writer *writer, struct slice bytes)
{
    struct text *out = writer->out;
    uint32_t code_point;
    size_t at = 0;
    text_add(out, "\"");
    for (size_t size; at < bytes.size && out->size < writer->end; at += size) {
        size = max_u64(1, utf8_decode((struct slice){bytes.data + at, bytes.size - at}, &code_point));
        if (code_point == '"' || code_point == '\\')
            text_add(out, "\\");
        text_printable(out, (struct slice){bytes.data + at, size});
    }
    text_add(out, at < bytes.size ? "\"..." : "\"");
}

static void write_string(const struct writer *writer, struct slice bytes)
{
    if (!writer->as_json) {
        write_text_string(writer, bytes);
    } else if (utf8_valid(bytes)) {
        text_json_string(writer->out, bytes);
    } else {
        text_add(writer->out, "{\"base64\": \"");
        base64_encode(writer->out, bytes);
        text_add(writer->out, "\"}");
    }
}

static void write_item(const struct writer *writer, unsigned depth, uint64_t index)
{
    const struct shown_column *column = writer->column;
    feedfs_dtype dtype = column->tensor->dtype;
    if (depth == column->depth) {
        value_describe(value_at(column->values, dtype, index), dtype, writer->as_json, writer->out);
        return;
    }
    struct shown_span children = column_children(column, depth, index);
    if (depth + 1 == column->depth && column->traits->kind == TRAIT_STRING) {
        write_string(writer, (struct slice){column->values + children.begin, children.end - children.begin});
        return;
    }
    text_add(writer->out, "[");
    for (uint64_t child = children.begin; child < children.end; child++) {
        text_add(writer->out, child > children.begin ? ", " : "");
        if (writer->out->size >= writer->end) {
            text_add(writer->out, "...");
            break;
        }
        write_item(writer, depth + 1, child);
    }
    text_add(writer->out, "]");
}

void column_describe_row(const struct shown_column *column, uint64_t row, size_t limit, bool as_json,
                         struct text *out)
{
    size_t end = out->size + min_u64(limit, SIZE_MAX - out->size);
    write_item(&(struct writer){column, out, end, as_json}, 0, row);
}
