/* The keys of a tensor. */
#include <stdlib.h>

#include "codec/spec/parts.h"
#include "codec/steps/named_shape.h"

#define AT(member) FIELD_AT(struct spec_tensor, member)
#define NAME_INDENT 6
#define KEY_INDENT 8

static bool is_word(const struct node *node, const char *word)
{
    return node->style != NODE_BINARY && node_is(node, word);
}

static feedfs_status read_from(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    struct spec_tensor *tensor = owner;
    tensor->from_record = is_word(node, "@record");
    tensor->from_bytes = is_word(node, "@bytes");
    tensor->stacked = node->kind == NODE_LIST;
    tensor->from_count = tensor->from_record || tensor->from_bytes ? 0 : node_length(node);
    if (tensor->stacked && (node->count == 0 || node->count > MAX_FEATURES))
        return parser_fail(parser, node->line, "'from' must list from 1 to %d features", MAX_FEATURES);
    struct slice *names;
    TRY(parser_allocate(parser, tensor->from_count, sizeof *names, (void *)&names));
    for (size_t i = 0; i < tensor->from_count; i++) {
        const struct node *name = node_at(node, i);
        if (name->kind != NODE_SCALAR)
            return field_refuse(parser, field->name, name,
                                "a feature's name or a list of names; put quotes around one that holds ': '");
        if (is_word(name, "@record") || is_word(name, "@bytes"))
            return parser_fail(parser, name->line, "\"%s\" cannot be stacked; give it a tensor of its own",
                               node_string(name));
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
    text_add(out, tensor->from_bytes ? "\"@bytes\"" : "");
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

static feedfs_status flatten_default(struct parser *parser, const char *key, const struct node *node,
                                     struct spec_default *fallback, struct spec_number *numbers,
                                     struct slice *strings)
{
    if (node->kind == NODE_MAP)
        return field_refuse(parser, key, node, "a number, a string or a list of them");
    for (size_t i = 0; i < node->count; i++)
        TRY(flatten_default(parser, key, node_at(node, i), fallback, numbers, strings));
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
    return flatten_default(parser, field->name, node, fallback, numbers, strings);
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
    struct step_list list;
    TRY(steps_read(parser, node, &list));
    tensor->steps = list.steps;
    tensor->step_count = list.count;
    return FEEDFS_OK;
}

static void print_steps(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_tensor *tensor = owner;
    size_t end = tensor->step_count - (tensor->follows != NULL);
    text_add(out, end > tensor->inherited_steps ? "" : "[]");
    for (size_t i = tensor->inherited_steps; i < end; i++) {
        if (tensor->steps[i].branch.depth)
            continue;
        text_printf(out, "\n%*s- ", KEY_INDENT + 2, "");
        step_print(&tensor->steps[i], out);
    }
}

/* A shape that is not plain leaves the feature flat, for prepend_reshape. */
static feedfs_status read_shape(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    struct named_shape named;
    TRY(value_named_shape.read(parser, &(struct field){.name = field->name}, node, &named));
    struct spec_tensor *tensor = owner;
    tensor->is_reshaped = !named_shape_is_plain(&named);
    tensor->shape = tensor->is_reshaped ? (struct spec_shape){1, {DIM_RAGGED}} : named.shape;
    return FEEDFS_OK;
}

static void print_shape(const struct field *field, const void *owner, struct text *out)
{
    value_shape.print(field, owner, out);
}

static feedfs_status prepend_reshape(struct parser *parser, const struct node *shape,
                                     struct spec_tensor *tensor)
{
    struct step *steps;
    if (tensor->step_count > 0 && tensor->steps->type->takes == TAKES_STRINGS)
        return parser_fail(
            parser, shape->line,
            "this 'shape' counts the feature's strings; give the shape of their contents to the "
            "step, as in 'decode_raw: {shape: [height, width, 3]}'");
    if (tensor->feature_list || tensor->stacked)
        return parser_fail(parser, shape->line,
                           "with 'feature_list' or a list in 'from', 'shape' has only sizes, or -1 first; "
                           "write 'shape: [-1]' and add a reshape step");
    if (tensor->step_count == MAX_STEPS)
        return parser_fail(parser, shape->line, "this 'shape' counts as a step, and the limit is %d",
                           MAX_STEPS);
    TRY(parser_allocate(parser, tensor->step_count + 1, sizeof *steps, (void *)&steps));
    for (size_t i = 0; i < tensor->step_count; i++)
        steps[i + 1] = tensor->steps[i];
    steps[0] = (struct step){.type = &step_reshape, .line = shape->line};
    tensor->steps = steps;
    tensor->step_count++;
    return step_read_arguments(parser, shape, steps);
}

static feedfs_status read_output(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    bool *hidden = field_place(field, owner);
    TRY(value_flag.read(parser, field, node, owner));
    *hidden = !*hidden;
    return FEEDFS_OK;
}

static void print_output(const struct field *field, const void *owner, struct text *out)
{
    text_add(out, *(const bool *)field_place(field, owner) ? "false" : "");
}

const struct field_type spec_default_type = {read_default, print_default};

static const struct field_type from_type = {read_from, print_from}, steps_type = {read_steps, print_steps},
                               output_type = {read_output, print_output},
                               shape_type = {read_shape, print_shape};

static const struct field tensor_fields[] = {
    {"from", &from_type, AT(from_count), .is_name = true},
    {"feature_list", &value_flag, AT(feature_list)},
    {"shape", &shape_type, AT(shape)},
    {"default", &spec_default_type, AT(fallback)},
    {"present", &value_flag, AT(present)},
    {"optional", &value_flag, AT(optional)},
    {"from_tensor", &value_name, AT(from_tensor), .is_name = true},
    {"concat", &spec_concat_type, AT(part_count)},
    {"steps", &steps_type, AT(step_count)},
    {"draws_like", &value_name, AT(draws_like), .is_name = true},
    {"follows", &spec_follows_type, .offset = offsetof(struct spec_tensor, follows), .size = sizeof(void *)},
    {"copies", &value_count, AT(copies), .omit_zero = true, .low = 1, .high = MAX_COPIES},
    {"dtype", &value_dtype, AT(dtype)},
    {"pad", &spec_pad_type, AT(pad)},
    {"layout", &value_choice, AT(channels_first), FIELD_WORDS("hwc", "chw")},
    {"output", &output_type, AT(hidden)},
    {0},
};

/* Those before these are for tensors that read features. */
static const struct field *const derived_fields = tensor_fields + 6;

static feedfs_status check_source(struct parser *parser, const struct node *map,
                                  const struct spec_tensor *tensor)
{
    if ((tensor->from_record || tensor->from_bytes) &&
        (tensor->feature_list || tensor->shape.rank || tensor->fallback.given || tensor->present))
        return parser_fail(
            parser, tensor->line,
            "%s that every record has; remove 'feature_list', 'shape', 'default' and 'present'",
            tensor->from_record ? "\"@record\" is one number" : "\"@bytes\" is one string");
    if (tensor->from_tensor.data && tensor->part_count)
        return parser_fail(parser, tensor->line, "it has both 'from_tensor' and 'concat'; remove one");
    for (const struct field *field = tensor_fields; spec_tensor_is_derived(tensor) && field < derived_fields;
         field++) {
        const struct node *value = node_find(map, field->name);
        if (value && !node_is_null(value))
            return parser_fail(parser, value->line,
                               "with '%s' it reads no feature, so '%s' belongs to the tensor that does",
                               tensor->part_count ? "concat" : "from_tensor", field->name);
    }
    return FEEDFS_OK;
}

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
    static const struct step no_steps[1];
    *tensor = (struct spec_tensor){.name = node_string(name),
                                   .steps = no_steps,
                                   .line = name->line,
                                   .from = &name->text,
                                   .from_count = 1,
                                   .dtype = DTYPE_NOT_GIVEN,
                                   .pad = {.multiple.of = {1}, .value = {.is_integer = true}}};
    parser->tensor = tensor->name;
    TRY(fields_read(parser, tensor_fields, "a tensor", item->value, tensor, NULL));
    TRY(check_source(parser, item->value, tensor));
    if (tensor->is_reshaped)
        TRY(prepend_reshape(parser, node_find(item->value, "shape"), tensor));
    tensor->from_count = spec_tensor_is_derived(tensor) ? 0 : tensor->from_count;
    steps_number_draws((struct step *)tensor->steps, tensor->step_count,
                       tensor->draws_like.data ? (const char *)tensor->draws_like.data : tensor->name);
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

void spec_print_tensors(const struct spec_view *view, struct text *out)
{
    if (view->tensor_count)
        text_printf(out, "%*stensors:\n", NAME_INDENT - 2, "");
    for (size_t i = 0; i < view->tensor_count; i++) {
        scalar_print_key(out, NAME_INDENT, slice_of(view->tensors[i].name));
        text_add(out, "\n");
        fields_print_lines(spec_tensor_is_derived(&view->tensors[i]) ? derived_fields : tensor_fields,
                           &view->tensors[i], KEY_INDENT, out);
    }
}
