/* The origin of a tensor that crosses its features: every way to take one value of each. */
#include "codec/plan/origin.h"
#include "codec/steps/fingerprint.h"
#include "codec/steps/program.h"

/* A list with a value for each feature gives each its own, so that strings and integers can both have one. */
static void choose_default(struct spec_default *fallback, size_t column, size_t columns,
                           struct spec_number *number)
{
    if (!fallback->is_list || fallback->count != columns)
        return;
    const struct slice *text = &fallback->strings[column];
    *fallback =
        (struct spec_default){true, false, 1, scalar_read_number(*text, number) ? number : NULL, text};
}

feedfs_status combinations_compile(struct origin *origin, const struct spec_tensor *tensor,
                                   const struct first_features *features, struct arena *memory,
                                   feedfs_error *err)
{
    size_t count = tensor->from_count;
    struct origin *inputs = arena_zeroed(memory, count, sizeof *inputs);
    struct column *columns = arena_zeroed(memory, count, sizeof *columns);
    if (!inputs || !columns)
        return error_nomem(err);
    if (tensor->shape.rank > 1 || (tensor->shape.rank && tensor->feature_list))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "%s combines single values or plain lists; write `shape: [-1]`, or with "
                         "`feature_list` no shape",
                         tensor->steps->type->name);
    for (size_t c = 0; c < count; c++) {
        struct spec_tensor alone = *tensor;
        struct spec_number number;
        alone.from = &tensor->from[c];
        alone.from_count = 1;
        alone.stacked = false;
        choose_default(&alone.fallback, c, count, &number);
        TRY(origin_compile(&inputs[c], &alone, features, memory, err));
        columns[c] = inputs[c].columns[0];
        if (inputs[c].kind == FEATURE_FLOAT)
            return error_set(err, FEEDFS_ERR_SPEC, "\"%s\" holds floats; put bucketize before %s",
                             columns[c].name.data, tensor->steps->type->name);
    }
    *origin = (struct origin){.source = ORIGIN_COMBINATIONS,
                              .kind = FEATURE_INT64,
                              .columns = columns,
                              .column_count = count,
                              .listed = inputs->listed,
                              .variable = inputs->variable,
                              .type = {.dtype = FEEDFS_INT64, .rank = inputs->type.rank, .item_rank = -1},
                              .inputs = inputs};
    uint64_t combinations = 1;
    for (size_t c = 0; c < count; c++)
        combinations = min_u64(saturating_product(combinations, inputs->cell), MAX_VALUE_BYTES);
    if (combinations * count * sizeof(int64_t) >= MAX_VALUE_BYTES)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the combinations are past the limit of %" PRIu64 " GiB for one record",
                         MAX_VALUE_BYTES >> 30);
    origin->type.dims[0] = inputs->listed || inputs->variable ? DIM_RAGGED : (int64_t)combinations;
    return type_append(&origin->type, &(struct spec_shape){1, {(int64_t)count}}, err);
}

static uint64_t number_at(const struct origin *input, const struct value *value, size_t index)
{
    if (input->kind != FEATURE_BYTES)
        return load_u64((const uint8_t *)value->items + index * sizeof(int64_t));
    const struct slice *string = (const struct slice *)value->items + index;
    return farmhash_fingerprint(string->data, string->size);
}

/* Each value stands in `repeats` rows running, and the column starts over until it has all its rows. */
static void write_column(uint8_t *to, size_t row_bytes, uint64_t rows, uint64_t repeats,
                         const struct origin *input, const struct value *value)
{
    for (size_t i = 0; i < value->count; i++) {
        uint64_t number = number_at(input, value, i);
        for (uint64_t first = i * repeats; first < rows; first += repeats * value->count) {
            for (uint64_t row = first; row < first + repeats; row++)
                store_u64(to + row * row_bytes, number);
        }
    }
}

feedfs_status combinations_read(const struct origin *origin, const struct feature *found, struct value *value,
                                struct run *run)
{
    size_t columns = origin->column_count;
    struct value *values;
    uint64_t rows = 1;
    run->destination = NULL;
    TRY(op_allocate(run, columns, sizeof *values, &values));
    for (size_t c = 0; c < columns; c++) {
        TRY(origin_read(&origin->inputs[c], found, 0, &values[c], run));
        rows = origin->listed ? values[c].count : saturating_product(rows, values[c].count);
        if (origin->listed && rows != values[0].count)
            return error_set(
                run->err, FEEDFS_ERR_DATA,
                "feature \"%s\": its length differs from that of \"%s\", with which it is crossed",
                origin->columns[c].name.data, origin->columns[0].name.data);
    }

    uint8_t *items;
    uint32_t *length;
    TRY(op_allocate(run, saturating_product(rows, columns), sizeof(int64_t), &items));
    TRY(op_allocate(run, 1, sizeof *length, &length));
    *length = rows;
    *value = (struct value){.items = items, .count = rows * columns, .ragged = {{length, 1}}};
    uint64_t repeats = 1; /* the last feature changes fastest */
    for (size_t c = columns; rows > 0 && !run->shapes_only && c-- > 0;) {
        write_column(items + c * sizeof(int64_t), columns * sizeof(int64_t), rows, repeats,
                     &origin->inputs[c], &values[c]);
        repeats *= origin->listed ? 1 : values[c].count;
    }
    return FEEDFS_OK;
}
