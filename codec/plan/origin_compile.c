/* Settles the kind, shape and defaults of a tensor's features. */
#include <inttypes.h>
#include <math.h>

#include "codec/base/decimal.h"
#include "codec/plan/origin.h"
#include "codec/steps/program.h"

feedfs_status first_features_kind(const struct first_features *features, size_t key, bool required,
                                  enum feature_kind *kind, feedfs_error *err)
{
    size_t votes[FEATURE_STEPS + 1] = {0};
    enum evidence best = EVIDENCE_NONE;
    *kind = FEATURE_NO_KIND;
    for (size_t i = 0; i < features->count; i++) {
        enum feature_kind shown;
        enum evidence evidence = feature_evidence(first_features_row(features, i)[key], &shown);
        if (evidence > best)
            memset(votes, 0, sizeof votes);
        best = evidence > best ? evidence : best;
        if (evidence == best && best >= EVIDENCE_KIND && ++votes[shown] > votes[*kind])
            *kind = shown;
    }
    if (best == EVIDENCE_NONE && required && features->count > 0)
        return wanted_missing(features->wanted->keys[key], features->first_records, err);
    return FEEDFS_OK;
}

static enum takes first_step_takes(const struct spec_tensor *tensor)
{
    for (size_t i = 0; i < tensor->step_count; i++) {
        if (tensor->steps[i].type->takes != TAKES_LISTS)
            return tensor->steps[i].type->takes;
    }
    return TAKES_NUMBERS;
}

/* For features that no record gives a kind. */
static enum feature_kind kind_from_spec(const struct spec_tensor *tensor)
{
    const struct spec_default *fallback = &tensor->fallback;
    enum takes takes = first_step_takes(tensor);
    if (takes == TAKES_STRINGS || takes == TAKES_STRINGS_OR_INTEGERS)
        return FEATURE_BYTES;
    if (fallback->count > 0 && !fallback->numbers)
        return FEATURE_BYTES;
    bool whole = fallback->count > 0 || (tensor->dtype != DTYPE_NOT_GIVEN && !dtype_is_float(tensor->dtype));
    for (size_t i = 0; i < fallback->count; i++)
        whole &= fallback->numbers[i].is_integer;
    return whole || takes == TAKES_INTEGERS || takes == TAKES_COMBINATIONS ? FEATURE_INT64 : FEATURE_FLOAT;
}

static feedfs_status settle_kind(struct origin *origin, struct column *columns,
                                 const struct spec_tensor *tensor, feedfs_error *err)
{
    const struct column *first[FEATURE_STEPS + 1] = {0};
    for (size_t i = origin->column_count; i-- > 0;)
        first[columns[i].kind] = &columns[i];
    const struct column *strings = first[FEATURE_BYTES], *numbers = first[FEATURE_FLOAT];
    if (!numbers && first_step_takes(tensor) != TAKES_STRINGS_OR_INTEGERS)
        numbers = first[FEATURE_INT64];
    if (strings && numbers)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "\"%s\" holds bytes and \"%s\" holds %s, so they cannot be stacked",
                         strings->name.data, numbers->name.data, feature_kind_name(numbers->kind));
    const struct column *widest = strings ? strings : numbers;
    if (!widest)
        widest = first[FEATURE_INT64];
    origin->kind = widest ? widest->kind : kind_from_spec(tensor);
    for (size_t i = 0; i < origin->column_count; i++) {
        if (columns[i].kind == FEATURE_NO_KIND)
            columns[i].kind = origin->kind;
    }
    return FEEDFS_OK;
}

static feedfs_status store_default(void *item, enum feature_kind kind, const struct spec_default *fallback,
                                   size_t index, feedfs_error *err)
{
    const struct slice *text = &fallback->strings[index];
    const struct spec_number *number = fallback->numbers ? &fallback->numbers[index] : NULL;
    if (kind == FEATURE_BYTES)
        *(struct slice *)item = *text;
    else if (number && kind == FEATURE_FLOAT)
        *(float *)item = (float)number->real;
    else if (number &&
             (number->is_integer || (number->real == floor(number->real) && fabs(number->real) <= 0x1p53)))
        *(int64_t *)item = number->is_integer ? number->integer : (int64_t)number->real;
    else
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the feature holds %s values, and the default \"%.*s\" is not one",
                         feature_kind_name(kind), (int)min_u64(text->size, 100), text->data);
    return FEEDFS_OK;
}

/* An int64 column among strings is hashed as decimal text, however its default was spelled. */
static bool respell_integer(struct slice *item, const struct spec_number *number, struct arena *memory)
{
    uint8_t *digits = number->is_integer ? arena_alloc(memory, DECIMAL_SIZE) : NULL;
    if (digits)
        *item = decimal_signed(digits, number->integer);
    return digits || !number->is_integer;
}

/* A default is one value, a run along the last axis, or all the values of a row. */
static feedfs_status settle_defaults(struct origin *origin, struct column *columns,
                                     const struct spec_tensor *tensor, struct arena *memory,
                                     feedfs_error *err)
{
    struct spec_default fallback = tensor->fallback;
    uint64_t whole = origin->cell * origin->column_count, count = origin->cell;
    int64_t last_dim = tensor->stacked || tensor->shape.rank > 0 ? type_last_dim(&origin->type) : 1;
    const char *or_one = whole > 1 ? "1 or " : "";
    if (origin->variable && fallback.is_list && fallback.count % whole == 0)
        count = fallback.count / origin->column_count;
    else if (fallback.count != 1 && fallback.count != whole && (int64_t)fallback.count != last_dim)
        return error_set(err, FEEDFS_ERR_SPEC, "the default has %zu values, where the shape needs %s%" PRIu64,
                         fallback.count, origin->variable ? "1 or a multiple of " : or_one, whole);

    /* The copies are followed by READ_SLACK bytes, as a record's strings are. */
    struct slice *strings = arena_copy(memory, fallback.strings, fallback.count * sizeof *strings);
    if (!(fallback.strings = strings))
        return error_nomem(err);
    for (size_t i = 0; i < fallback.count; i++) {
        if (!(strings[i].data = arena_copy(memory, strings[i].data, strings[i].size)))
            return error_nomem(err);
    }

    size_t item_size = origin_item_size(origin);
    for (size_t c = 0; c < origin->column_count; c++) {
        uint8_t *items = arena_zeroed(memory, count, item_size);
        if (!items)
            return error_nomem(err);
        bool as_text = origin->kind == FEATURE_BYTES && columns[c].kind == FEATURE_INT64 && fallback.numbers;
        for (size_t i = 0; i < count; i++) {
            size_t index = (i * origin->column_count + c) % fallback.count;
            TRY(store_default(items + i * item_size, origin->kind, &fallback, index, err));
            if (as_text && !respell_integer((struct slice *)items + i, &fallback.numbers[index], memory))
                return error_nomem(err);
        }
        columns[c].fallback = items;
        columns[c].fallback_count = count;
    }
    return FEEDFS_OK;
}

static feedfs_status settle_type(struct origin *origin, const struct spec_tensor *tensor, feedfs_error *err)
{
    struct type *type = &origin->type;
    *type = (struct type){.form = origin->kind == FEATURE_BYTES ? FORM_STRINGS : FORM_NUMBERS,
                          .dtype = origin->kind == FEATURE_FLOAT ? FEEDFS_FLOAT32 : FEEDFS_INT64,
                          .item_rank = -1};
    TRY(type_append(type, &(struct spec_shape){origin->listed, {DIM_RAGGED}}, err));
    TRY(type_append(type, &tensor->shape, err));
    origin->cell = type_items_from(type, 0);
    TRY(type_append(type, &(struct spec_shape){tensor->stacked, {(int64_t)origin->column_count}}, err));
    if (saturating_product(type_items_from(type, 0), origin_item_size(origin)) >= MAX_VALUE_BYTES)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the shape is past the limit of %" PRIu64 " GiB for one record",
                         MAX_VALUE_BYTES >> 30);
    return FEEDFS_OK;
}

feedfs_status origin_compile(struct origin *origin, const struct spec_tensor *tensor,
                             const struct first_features *features, struct arena *memory, feedfs_error *err)
{
    if (tensor->from_record) {
        *origin = (struct origin){.source = ORIGIN_RECORD, .type = {.dtype = FEEDFS_INT64, .item_rank = -1}};
        return FEEDFS_OK;
    }
    if (tensor->from_bytes) {
        *origin = (struct origin){.source = ORIGIN_BYTES,
                                  .type = {.form = FORM_STRINGS, .dtype = FEEDFS_INT64, .item_rank = -1},
                                  .bytes_key = features->wanted->count};
        return FEEDFS_OK;
    }
    if (tensor->stacked && tensor->step_count > 0 && tensor->steps->type->takes == TAKES_COMBINATIONS)
        return combinations_compile(origin, tensor, features, memory, err);
    struct column *columns = arena_zeroed(memory, tensor->from_count, sizeof *columns);
    if (!columns)
        return error_nomem(err);
    *origin = (struct origin){.columns = columns,
                              .column_count = tensor->from_count,
                              .listed = tensor->feature_list,
                              .variable = tensor->shape.rank > 0 && tensor->shape.dims[0] == DIM_RAGGED};
    for (size_t i = 0; i < tensor->from_count; i++) {
        columns[i].name = tensor->from[i];
        columns[i].key = wanted_index(features->wanted, tensor->from[i], tensor->feature_list);
        TRY(first_features_kind(features, columns[i].key, !tensor->optional, &columns[i].kind, err));
    }
    TRY(settle_kind(origin, columns, tensor, err));
    TRY(settle_type(origin, tensor, err));
    if (tensor->fallback.given)
        TRY(settle_defaults(origin, columns, tensor, memory, err));

    bool scalars = !origin->listed && !origin->variable && origin->cell == 1 && origin->kind != FEATURE_BYTES;
    for (size_t i = 0; i < tensor->from_count; i++)
        scalars &= columns[i].kind == origin->kind;
    origin->source = scalars ? ORIGIN_SCALARS : ORIGIN_FEATURES;
    return FEEDFS_OK;
}
