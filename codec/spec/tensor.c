/* The keys of a tensor. */
#include <inttypes.h>
#include <stdlib.h>

#include "codec/spec/parts.h"

#define AT(member) FIELD_AT(struct spec_tensor, member)
#define NAME_INDENT 6
#define KEY_INDENT 8

static bool names_the_record(const struct node *node)
{
    return node->style != NODE_BINARY && node_is(node, "@record");
}

static feedfs_status read_from(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    struct spec_tensor *tensor = owner;
    tensor->from_record = names_the_record(node);
    tensor->stacked = node->kind == NODE_LIST;
    tensor->from_count = tensor->from_record ? 0 : node_length(node);
    if (tensor->stacked && (node->count == 0 || node->count > MAX_FEATURES))
        return parser_fail(parser, node->line, "'from' must list from 1 to %d features", MAX_FEATURES);
    struct slice *names;
    TRY(parser_allocate(parser, tensor->from_count, sizeof *names, (void *)&names));
    for (size_t i = 0; i < tensor->from_count; i++) {
        const struct node *name = node_at(node, i);
        if (name->kind != NODE_SCALAR)
            return field_refuse(parser, field->name, name,
                                "a feature's name or a list of names; put quotes around one that holds ': '");
        if (names_the_record(name))
            return parser_fail(parser, name->line,
                               "\"@record\" cannot be stacked; give it a tensor of its own");
        names[i] = name->text;
    }
    tensor->from = names;
    return FEEDFS_OK;
}

static void print_from(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_tensor *tensor = owner;
    text_add(out, tensor->from_record ? "\"@record\"" : "");
    text_add(out, tensor->stacked ? "[" : "");
    for (size_t i = 0; i < tensor->from_count; i++) {
        text_add(out, i ? ", " : "");
        scalar_print_feature(out, tensor->from[i]);
    }
    text_add(out, tensor->stacked ? "]" : "");
}

static bool default_as_number(const struct node *node, struct spec_number *number)
{
    bool truth = node_is(node, "true") || node_is(node, "True");
    if (node->style != NODE_BARE)
        return false;
    if (!truth && !node_is(node, "false") && !node_is(node, "False"))
        return scalar_read_number(node->text, number);
    *number = (struct spec_number){true, truth, truth};
    return true;
}

static feedfs_status flatten_default(struct parser *parser, const struct node *node,
                                     struct spec_default *fallback, struct spec_number *numbers,
                                     struct slice *strings)
{
    if (node->kind == NODE_MAP)
        return field_refuse(parser, "default", node, "a number, a string or a list of them");
    for (size_t i = 0; i < node->count; i++)
        TRY(flatten_default(parser, node_at(node, i), fallback, numbers, strings));
    if (node->kind == NODE_SCALAR) {
        if (!default_as_number(node, &numbers[fallback->count]))
            fallback->numbers = NULL;
        strings[fallback->count++] = node->text;
    }
    return FEEDFS_OK;
}

static feedfs_status read_default(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    struct spec_default *fallback = field_place(field, owner);
    struct spec_number *numbers;
    struct slice *strings;
    TRY(parser_allocate(parser, node->weight, sizeof *numbers, (void *)&numbers));
    TRY(parser_allocate(parser, node->weight, sizeof *strings, (void *)&strings));
    *fallback = (struct spec_default){true, node->kind == NODE_LIST, 0, numbers, strings};
    return flatten_default(parser, node, fallback, numbers, strings);
}

static void print_default(const struct field *field, const void *owner, struct text *out)
{
    const struct spec_default *fallback = field_place(field, owner);
    text_add(out, fallback->is_list ? "[" : "");
    for (size_t i = 0; i < fallback->count; i++) {
        text_add(out, i ? ", " : "");
        if (fallback->numbers)
            text_append(out, fallback->strings[i].data, fallback->strings[i].size);
        else
            scalar_print_quoted(out, fallback->strings[i]);
    }
    text_add(out, fallback->is_list ? "]" : "");
}

static feedfs_status read_steps(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    (void)field;
    struct spec_tensor *tensor = owner;
    struct step *steps;
    tensor->step_count = node_length(node);
    if (tensor->step_count > MAX_STEPS)
        return parser_fail(parser, node->line, "there are %zu steps, and the limit is %d", node->count,
                           MAX_STEPS);
    TRY(parser_allocate(parser, tensor->step_count, sizeof *steps, (void *)&steps));
    tensor->steps = steps;
    for (size_t i = 0; i < tensor->step_count; i++)
        TRY(step_read(parser, node_at(node, i), &steps[i]));
    return FEEDFS_OK;
}

static void print_steps(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_tensor *tensor = owner;
    text_add(out, tensor->step_count ? "" : "[]");
    for (size_t i = 0; i < tensor->step_count; i++) {
        text_printf(out, "\n%*s- ", KEY_INDENT + 2, "");
        step_print(&tensor->steps[i], out);
    }
}

static feedfs_status read_pad_length(struct parser *parser, const struct field *field,
                                     const struct node *node, void *owner)
{
    uint64_t length = 0;
    if (!node_is(node, "longest") &&
        (!scalar_read_count(node->text, &length) || length == 0 || length > INT32_MAX))
        return field_refuse(parser, "pad", node, "'longest' or a length from 1 to 2147483647");
    store_u64(field_place(field, owner), length);
    return FEEDFS_OK;
}

static void print_pad_length(const struct field *field, const void *owner, struct text *out)
{
    uint64_t length = load_u64(field_place(field, owner));
    if (length)
        text_printf(out, "%" PRIu64, length);
    else
        text_add(out, "longest");
}

static const struct field_type pad_length_type = {read_pad_length, print_pad_length};

static const struct field pad_fields[] = {
    {"to", &pad_length_type, FIELD_AT(struct spec_pad, to)},
    {"multiple", &value_count, FIELD_AT(struct spec_pad, multiple), .low = 1, .high = INT32_MAX},
    {"value", &value_number, FIELD_AT(struct spec_pad, value)},
    {"truncate", &value_flag, FIELD_AT(struct spec_pad, truncate)},
    {0},
};

static feedfs_status read_pad(struct parser *parser, const struct field *field, const struct node *node,
                              void *owner)
{
    struct spec_pad *pad = field_place(field, owner);
    if (value_as_flag(node, &pad->given))
        return FEEDFS_OK;
    pad->given = true;
    TRY(fields_read_short(parser, pad_fields, "'pad'", node, pad));
    if (pad->truncate && pad->to == 0)
        return parser_fail(parser, node->line, "'truncate' needs a length, as in {to: 128, truncate: true}");
    return FEEDFS_OK;
}

static void print_pad(const struct field *field, const void *owner, struct text *out)
{
    const struct spec_pad *pad = field_place(field, owner);
    if (pad->given)
        fields_print_inline(pad_fields, pad, out);
}

static const struct field_type from_type = {read_from, print_from},
                               default_type = {read_default, print_default},
                               steps_type = {read_steps, print_steps}, pad_type = {read_pad, print_pad};

static const struct field tensor_fields[] = {
    {"from", &from_type, AT(from_count), .is_name = true},
    {"feature_list", &value_flag, AT(feature_list)},
    {"shape", &value_shape, AT(shape)},
    {"default", &default_type, AT(fallback)},
    {"present", &value_flag, AT(present)},
    {"optional", &value_flag, AT(optional)},
    {"steps", &steps_type, AT(step_count)},
    {"draws_like", &value_name, AT(draws_like), .is_name = true},
    {"dtype", &value_dtype, AT(dtype)},
    {"pad", &pad_type, AT(pad)},
    {"layout", &value_choice, AT(channels_first), FIELD_WORDS("hwc", "chw")},
    {0},
};

static feedfs_status read_tensor(struct parser *parser, const struct node_item *item,
                                 struct spec_tensor *tensor)
{
    const struct node *name = item->key;
    if (!value_is_string(name) || !utf8_valid(name->text))
        return parser_fail(
            parser, name->line,
            "a tensor's name must be UTF-8 text without NUL; choose another, and name the feature in 'from'");
    if (node_is(name, "__metadata__"))
        return parser_fail(parser, name->line,
                           "batch files keep the name '__metadata__' for themselves; write 'metadata: {from: "
                           "__metadata__}'");
    *tensor = (struct spec_tensor){.name = node_string(name),
                                   .line = name->line,
                                   .from = &name->text,
                                   .from_count = 1,
                                   .dtype = DTYPE_NOT_GIVEN,
                                   .pad = {.multiple = 1, .value = {.is_integer = true}}};
    parser->tensor = tensor->name;
    TRY(fields_read(parser, tensor_fields, "a tensor", item->value, tensor, NULL));
    if (tensor->from_record &&
        (tensor->feature_list || tensor->shape.rank || tensor->fallback.given || tensor->present))
        return parser_fail(parser, name->line,
                           "\"@record\" is one number that every record has; remove 'feature_list', 'shape', "
                           "'default' and 'present'");
    parser->tensor = NULL;
    return FEEDFS_OK;
}

static int compare_tensors(const void *a, const void *b)
{
    return strcmp(((const struct spec_tensor *)a)->name, ((const struct spec_tensor *)b)->name);
}

feedfs_status spec_read_tensors(struct parser *parser, const struct field *field, const struct node *map,
                                void *owner)
{
    struct spec_view *view = owner;
    if (map->kind != NODE_MAP)
        return field_refuse(parser, field->name, map,
                            "a map from names to tensors, such as {label: {}, x: {shape: [3]}}");
    struct spec_tensor *tensors;
    size_t count = map->count;
    if (count <= MAX_FEATURES) {
        TRY(parser_allocate(parser, count + view->tensor_count, sizeof *tensors, (void *)&tensors));
        for (size_t i = 0; i < map->count; i++)
            TRY(read_tensor(parser, &map->items[i], &tensors[i]));
        qsort(tensors, count, sizeof *tensors, compare_tensors);
        for (size_t i = 0; i < view->tensor_count; i++) {
            if (!bsearch(&view->tensors[i], tensors, map->count, sizeof *tensors, compare_tensors))
                tensors[count++] = view->tensors[i];
        }
        qsort(tensors, count, sizeof *tensors, compare_tensors);
        view->tensors = tensors;
        view->tensor_count = count;
    }
    if (count > MAX_FEATURES)
        return parser_fail(parser, map->line, "there are %zu tensors, and the limit is %d", count,
                           MAX_FEATURES);
    return FEEDFS_OK;
}

const struct spec_tensor *spec_find_tensor(const struct spec_view *view, const char *name)
{
    struct spec_tensor key = {.name = name};
    return bsearch(&key, view->tensors, view->tensor_count, sizeof key, compare_tensors);
}

feedfs_status spec_check_draws(struct parser *parser, const struct spec_view *view)
{
    for (size_t i = 0; i < view->tensor_count; i++) {
        const struct spec_tensor *tensor = &view->tensors[i];
        const char *name = (const char *)tensor->draws_like.data;
        if (!name)
            continue;
        const struct spec_tensor *model = spec_find_tensor(view, name);
        if (!model || model->draws_like.data || strlen(name) != tensor->draws_like.size)
            return parser_fail(parser, tensor->line,
                               "'draws_like' must name a tensor of view '%s' that has draws of its own",
                               view->name);
    }
    return FEEDFS_OK;
}

void spec_print_tensors(const struct spec_view *view, struct text *out)
{
    text_printf(out, "%*stensors:\n", NAME_INDENT - 2, "");
    for (size_t i = 0; i < view->tensor_count; i++) {
        scalar_print_key(out, NAME_INDENT, slice_of(view->tensors[i].name));
        text_add(out, "\n");
        fields_print_lines(tensor_fields, &view->tensors[i], KEY_INDENT, out);
    }
}
