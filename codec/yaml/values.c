#include "codec/yaml/values.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

feedfs_status value_read_count(struct parser *parser, const char *name, const struct node *node, uint64_t low,
                               uint64_t high, uint64_t *count)
{
    if (scalar_read_count(node->text, count) && *count >= low && *count <= high)
        return FEEDFS_OK;
    char expected[80];
    snprintf(expected, sizeof expected, "a whole number from %" PRIu64 " to %" PRIu64, low, high);
    return field_refuse(parser, name, node, expected);
}

static feedfs_status read_count(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    return value_read_count(parser, field->name, node, field->low, field->high, field_place(field, owner));
}

static void print_count(const struct field *field, const void *owner, struct text *out)
{
    uint64_t count = load_u64(field_place(field, owner));
    if ((count || !field->omit_zero) && count <= field->high)
        text_printf(out, "%" PRIu64, count);
}

const struct field_type value_count = {read_count, print_count};

bool value_as_flag(const struct node *node, bool *flag)
{
    static const char *const words[] = {"false", "true", "False", "True", "FALSE", "TRUE", "no", "yes", "No",
                                        "Yes",   "NO",   "YES",   "off",  "on",    "Off",  "On", "OFF", "ON"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (node_is(node, words[i])) {
            *flag = i % 2;
            return true;
        }
    }
    return false;
}

bool value_is_off(const struct node *node)
{
    bool flag;
    return node->style == NODE_BARE && value_as_flag(node, &flag) && !flag;
}

bool value_is_string(const struct node *node)
{
    return node->text.size > 0 && strlen(node_string(node)) == node->text.size;
}

static feedfs_status read_flag(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    if (!value_as_flag(node, field_place(field, owner)))
        return field_refuse(parser, field->name, node, "true or false");
    return FEEDFS_OK;
}

static void print_flag(const struct field *field, const void *owner, struct text *out)
{
    bool flag = *(const bool *)field_place(field, owner);
    if (flag || !field->omit_zero)
        text_add(out, flag ? "true" : "false");
}

const struct field_type value_flag = {read_flag, print_flag};

static feedfs_status read_word(struct parser *parser, const char *name, const struct node *node,
                               const char *const *words, uint32_t *index)
{
    if (node->kind != NODE_SCALAR)
        return parser_fail(parser, node->line, "'%s' must be one word, such as %s", name, words[0]);
    for (*index = 0; words[*index]; ++*index) {
        if (node_is(node, words[*index]))
            return FEEDFS_OK;
    }
    return field_unknown(parser, name, node, words);
}

static feedfs_status read_choice(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    uint32_t index;
    TRY(read_word(parser, field->name, node, field->words, &index));
    memcpy(field_place(field, owner), &index, field->size);
    return FEEDFS_OK;
}

static void print_choice(const struct field *field, const void *owner, struct text *out)
{
    uint32_t index = 0;
    memcpy(&index, field_place(field, owner), field->size);
    if (field->words[index] && (index || !field->omit_zero))
        text_add(out, field->words[index]);
}

const struct field_type value_choice = {read_choice, print_choice};

static feedfs_status read_dtype(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    const char *names[DTYPE_COUNT + 1] = {0};
    for (int i = 0; i < DTYPE_COUNT; i++)
        names[i] = dtype_name((feedfs_dtype)i);
    uint32_t index;
    TRY(read_word(parser, "dtype", node, names, &index));
    *(feedfs_dtype *)field_place(field, owner) = (feedfs_dtype)index;
    return FEEDFS_OK;
}

static void print_dtype(const struct field *field, const void *owner, struct text *out)
{
    const feedfs_dtype *dtype = field_place(field, owner);
    if (*dtype != DTYPE_NOT_GIVEN)
        text_add(out, dtype_name(*dtype));
}

const struct field_type value_dtype = {read_dtype, print_dtype};

static feedfs_status read_number(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    if (!scalar_read_number(node->text, field_place(field, owner)))
        return field_refuse(parser, field->name, node, "a number");
    return FEEDFS_OK;
}

static void print_number(const struct field *field, const void *owner, struct text *out)
{
    scalar_print_number(out, *(const struct spec_number *)field_place(field, owner));
}

const struct field_type value_number = {read_number, print_number};

static feedfs_status read_numbers(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    size_t count = node_length(node);
    struct spec_number *items;
    if (count == 0)
        return field_refuse(parser, field->name, node, "a number, or a list of at least one");
    TRY(parser_allocate(parser, count, sizeof *items, (void *)&items));
    for (size_t i = 0; i < count; i++) {
        if (!scalar_read_number(node_at(node, i)->text, &items[i]) || isnan(items[i].real))
            return field_refuse(parser, field->name, node_at(node, i), "a number or a list of numbers");
    }
    *(struct spec_numbers *)field_place(field, owner) =
        (struct spec_numbers){items, count, node->kind == NODE_LIST};
    return FEEDFS_OK;
}

static void print_numbers(const struct field *field, const void *owner, struct text *out)
{
    const struct spec_numbers *numbers = field_place(field, owner);
    text_add(out, numbers->is_list ? "[" : "");
    for (size_t i = 0; i < numbers->count; i++) {
        text_add(out, i ? ", " : "");
        scalar_print_number(out, numbers->items[i]);
    }
    text_add(out, numbers->is_list ? "]" : "");
}

const struct field_type value_numbers = {read_numbers, print_numbers};

feedfs_status value_read_real(struct parser *parser, const struct field *field, const struct node *node,
                              void *owner, double low, double high, const char *expected)
{
    struct spec_number number;
    if (!scalar_read_number(node->text, &number) || !(number.real >= low && number.real <= high))
        return field_refuse(parser, field->name, node, expected);
    *(double *)field_place(field, owner) = number.real + 0.0; /* without the sign of a zero */
    return FEEDFS_OK;
}

static feedfs_status read_real(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    return value_read_real(parser, field, node, owner, -DBL_MAX, DBL_MAX, "a finite number");
}

static feedfs_status read_share(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    return value_read_real(parser, field, node, owner, 0, 1, "a number from 0 to 1");
}

static void print_real(const struct field *field, const void *owner, struct text *out)
{
    double real = *(const double *)field_place(field, owner);
    if (real != 0 || !field->omit_zero)
        scalar_print_real(out, real, false);
}

const struct field_type value_real = {read_real, print_real}, value_share = {read_share, print_real};

static feedfs_status read_range(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    struct spec_number low, high;
    if (node_length(node) != 2 || !scalar_read_number(node_at(node, 0)->text, &low) ||
        !scalar_read_number(node_at(node, 1)->text, &high) || !isfinite(low.real) || !isfinite(high.real) ||
        low.real > high.real)
        return field_refuse(parser, field->name, node, "two numbers, [LOW, HIGH], the lower one first");
    double *range = field_place(field, owner);
    range[0] = low.real;
    range[1] = high.real;
    return FEEDFS_OK;
}

static void print_range(const struct field *field, const void *owner, struct text *out)
{
    const double *range = field_place(field, owner);
    text_add(out, "[");
    scalar_print_real(out, range[0], false);
    text_add(out, ", ");
    scalar_print_real(out, range[1], false);
    text_add(out, "]");
}

const struct field_type value_range = {read_range, print_range};

feedfs_status value_read_shape(struct parser *parser, const char *key, const struct node *node,
                               struct spec_shape *shape, struct slice *names)
{
    if (node_length(node) > MAX_RANK)
        return parser_fail(parser, node->line, "'%s' has %zu axes, and the limit is %d", key, node->count,
                           MAX_RANK);
    *shape = (struct spec_shape){.rank = (int)node_length(node)};
    uint64_t values = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        const struct node *item = node_at(node, axis);
        uint64_t size;
        struct spec_number number;
        bool is_number = scalar_read_number(item->text, &number);
        shape->dims[axis] = DIM_RAGGED;
        if (node_is_null(item) || (is_number && number.real == -1))
            continue;
        if (names && !is_number && value_is_string(item) && !scalar_read_count(item->text, &size)) {
            names[axis] = item->text;
            continue;
        }
        if (!scalar_read_count(item->text, &size) || size == 0)
            return field_refuse(parser, key, item, "a list of sizes above 0, such as [28, 28] or [-1, 4]");
        values = saturating_product(values, size);
        shape->dims[axis] = (int64_t)size;
    }
    if (values > MAX_VALUE_BYTES)
        return parser_fail(parser, node->line, "'%s' holds more than the limit of %" PRIu64 " values", key,
                           MAX_VALUE_BYTES);
    return FEEDFS_OK;
}

static feedfs_status read_shape(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    return value_read_shape(parser, field->name, node, field_place(field, owner), NULL);
}

struct dims_text dims_text(const int64_t *dims, int rank)
{
    struct dims_text text = {"["};
    size_t size = 1;
    for (int axis = 0; axis < rank; axis++)
        size +=
            snprintf(text.chars + size, sizeof text.chars - size, "%s%" PRId64, axis ? ", " : "", dims[axis]);
    text.chars[size] = ']';
    return text;
}

void value_print_dims(struct text *out, const int64_t *dims, int rank)
{
    text_add(out, dims_text(dims, rank).chars);
}

static void print_shape(const struct field *field, const void *owner, struct text *out)
{
    const struct spec_shape *shape = field_place(field, owner);
    if (shape->rank != RANK_NOT_GIVEN)
        value_print_dims(out, shape->dims, shape->rank);
}

const struct field_type value_shape = {read_shape, print_shape};

static feedfs_status read_name(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    if (node->kind != NODE_SCALAR)
        return field_refuse(parser, field->name, node, "one name");
    *(struct slice *)field_place(field, owner) = node->text;
    return FEEDFS_OK;
}

static void print_name(const struct field *field, const void *owner, struct text *out)
{
    const struct slice *name = field_place(field, owner);
    if (name->data)
        scalar_print_text(out, *name);
}

const struct field_type value_name = {read_name, print_name};
