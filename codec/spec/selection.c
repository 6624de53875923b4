/* The keys that choose a view's records. */
#include "codec/base/address.h"
#include "codec/spec/parts.h"

#define AT(member) FIELD_AT(struct spec_view, member)
#define IN_FILTER(member) FIELD_AT(struct spec_filter, member)
#define MAX_FILTERS 256

static feedfs_status read_files(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    static const char expected[] = "a path or pattern under the source, or a list of at least one";
    struct spec_view *view = owner;
    const char **files;
    view->file_count = node_length(node);
    if (view->file_count == 0)
        return field_refuse(parser, field->name, node, expected);
    TRY(parser_allocate(parser, view->file_count, sizeof *files, (void *)&files));
    view->files = files;
    for (size_t i = 0; i < view->file_count; i++) {
        if (node_at(node, i)->kind == NODE_MAP)
            return parser_fail(
                parser, node_at(node, i)->line,
                "'files' is a map here, since YAML reads { } as one; put a pattern with braces in "
                "quotes, as in \"{train,extra}\"");
        if (!value_is_string(node_at(node, i)))
            return field_refuse(parser, field->name, node_at(node, i), expected);
        files[i] = node_string(node_at(node, i));
        feedfs_error cause;
        if (path_has_scheme(files[i]) && address_check(files[i], &cause) != FEEDFS_OK)
            return parser_fail(parser, node_at(node, i)->line, "files: %s", cause.message);
    }
    return FEEDFS_OK;
}

static void print_files(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_view *view = owner;
    for (size_t i = 0; i < view->file_count; i++) {
        struct slice file = slice_of(view->files[i]);
        if (!view->prints_queries)
            file.size = address_bare_size(view->files[i]);
        text_add(out, "\n      - ");
        scalar_print_text(out, file);
    }
}

static const struct field split_fields[] = {
    {"range", &value_range, AT(split.range), .required = true},
    {"by", &value_name, AT(split.by), .is_name = true},
    {0},
};

static feedfs_status read_split(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    (void)field;
    struct spec_view *view = owner;
    memset(&view->split, 0, sizeof view->split);
    if (value_is_off(node))
        return FEEDFS_OK;
    view->split.given = true;
    view->split.line = node->line;
    TRY(fields_read_short(parser, split_fields, "'split'", node, owner));
    const double *range = view->split.range;
    if (range[0] < 0 || range[1] > 1 || range[0] == range[1])
        return field_refuse(parser, "range", node, "a part of [0, 1] that is not empty, such as [0, 0.9]");
    return FEEDFS_OK;
}

static void print_split(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    if (((const struct spec_view *)owner)->split.given)
        fields_print_inline(split_fields, owner, out);
}

static const struct field filter_fields[] = {
    {"tensor", &value_name, IN_FILTER(tensor.name), .required = true, .is_name = true},
    {"min_length", &value_count, IN_FILTER(min_length), .high = INT64_MAX},
    {"max_length", &value_count, IN_FILTER(max_length), .high = INT64_MAX},
    {"in", &spec_default_type, IN_FILTER(in)},
    {"not_in", &spec_default_type, IN_FILTER(not_in)},
    {"min", &value_numbers, IN_FILTER(min)},
    {"max", &value_numbers, IN_FILTER(max)},
    {0},
};

static const char *filter_fault(const struct spec_filter *filter)
{
    if (filter->min_length > filter->max_length)
        return "'min_length' is above 'max_length', so no record would be left";
    if (filter->min.is_list || filter->max.is_list)
        return "'min' and 'max' are one number each";
    if (filter->min.count && filter->max.count && number_is_below(*filter->max.items, *filter->min.items))
        return "'min' is above 'max', so no record would be left";
    if (spec_filter_is_by_value(filter) && (filter->min_length || filter->max_length != UINT64_MAX))
        return "a filter is by length, for a sequence, or by value, for one number or string; write two";
    return NULL;
}

static feedfs_status read_filters(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    (void)field;
    struct spec_view *view = owner;
    struct spec_filter *filters;
    view->filter_count = value_is_off(node) ? 0 : node_length(node);
    if (view->filter_count > MAX_FILTERS)
        return parser_fail(parser, node->line, "there are %zu filters, and the limit is %d", node->count,
                           MAX_FILTERS);
    TRY(parser_allocate(parser, view->filter_count, sizeof *filters, (void *)&filters));
    view->filters = filters;
    for (size_t i = 0; i < view->filter_count; i++) {
        filters[i] = (struct spec_filter){.max_length = UINT64_MAX, .line = node_at(node, i)->line};
        TRY(fields_read(parser, filter_fields, "a filter", node_at(node, i), &filters[i], NULL));
        const char *fault = filter_fault(&filters[i]);
        if (fault)
            return parser_fail(parser, filters[i].line, "%s", fault);
    }
    return FEEDFS_OK;
}

static void print_filters(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_view *view = owner;
    for (size_t i = 0; i < view->filter_count; i++) {
        text_add(out, "\n      - ");
        fields_print_inline(filter_fields, &view->filters[i], out);
    }
}

const struct field_type spec_files_type = {read_files, print_files},
                        spec_split_type = {read_split, print_split},
                        spec_filters_type = {read_filters, print_filters};

feedfs_status spec_finish_filters(struct parser *parser, struct spec_view *view)
{
    struct spec_filter *filters;
    TRY(spec_own_copy(parser, &view->filters, view->filter_count, sizeof *filters, (void *)&filters));
    for (size_t i = 0; i < view->filter_count; i++)
        TRY(spec_follow_link(parser, view, &filters[i].tensor, filters[i].line));
    return FEEDFS_OK;
}
