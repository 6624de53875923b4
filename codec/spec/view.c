/* The keys of a view, and how views inherit them from the top level. */
#include <inttypes.h>

#include "codec/spec/parts.h"
#include "codec/yaml/scalar.h"
#include "codec/yaml/values.h"

#define DEFAULT_BUCKET_WINDOW 50
#define MAX_FILTERS 256

struct filter_draft {
    struct spec_filter filter;
    struct slice tensor;
};

/* A view as written. `filter` and `bucket` hold names of tensors, whose indexes differ from view to view. */
struct draft {
    struct spec_view view;
    const struct filter_draft *filters;
    struct slice bucket_by;
};

#define AT(member) FIELD_AT(struct draft, view.member)
#define SPAN(first, last) FIELD_SPAN(struct draft, view.first, view.last)

static const struct draft defaults = {.view = {.batch_size = 256, .epochs = 1, .max_skipped = 0.05}};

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
        if (!value_is_string(node_at(node, i)))
            return field_refuse(parser, field->name, node_at(node, i), expected);
        files[i] = node_string(node_at(node, i));
    }
    return FEEDFS_OK;
}

static void print_files(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_view *view = owner;
    for (size_t i = 0; i < view->file_count; i++) {
        text_add(out, "\n      - ");
        scalar_print_text(out, slice_of(view->files[i]));
    }
}

static const struct field shuffle_fields[] = {
    {"window", &value_count, AT(shuffle_window), .required = true, .low = 1, .high = INT64_MAX},
    {0},
};

static feedfs_status read_shuffle(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    struct spec_view *view = owner;
    view->shuffle = true;
    view->shuffle_window = 0;
    if (node->kind == NODE_MAP)
        return fields_read(parser, shuffle_fields, "'shuffle'", node, owner, NULL);
    if (!value_as_flag(node, &view->shuffle))
        return field_refuse(parser, field->name, node, "true, false or {window: RECORDS}");
    return FEEDFS_OK;
}

static void print_shuffle(const struct field *field, const void *owner, struct text *out)
{
    if (((const struct spec_view *)owner)->shuffle_window)
        fields_print_inline(shuffle_fields, owner, out);
    else
        value_flag.print(field, owner, out);
}

static feedfs_status read_fraction(struct parser *parser, const struct field *field, const struct node *node,
                                   void *owner)
{
    struct spec_number number;
    if (!scalar_read_number(node->text, &number) || !(number.real >= 0 && number.real <= 1))
        return field_refuse(parser, field->name, node, "a fraction from 0 to 1, such as 0.05");
    *(double *)field_place(field, owner) = number.real;
    return FEEDFS_OK;
}

static void print_fraction(const struct field *field, const void *owner, struct text *out)
{
    scalar_print_real(out, *(const double *)field_place(field, owner), false);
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
    view->split = defaults.view.split;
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
    {"tensor", &value_name, FIELD_AT(struct filter_draft, tensor), .required = true, .is_name = true},
    {"min_length", &value_count, FIELD_AT(struct filter_draft, filter.min_length), .high = INT64_MAX},
    {"max_length", &value_count, FIELD_AT(struct filter_draft, filter.max_length), .high = INT64_MAX},
    {0},
};

static feedfs_status read_filters(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    (void)field;
    struct draft *draft = owner;
    struct filter_draft *filters;
    draft->view.filter_count = value_is_off(node) ? 0 : node_length(node);
    if (draft->view.filter_count > MAX_FILTERS)
        return parser_fail(parser, node->line, "there are %zu filters, and the limit is %d", node->count,
                           MAX_FILTERS);
    TRY(parser_allocate(parser, draft->view.filter_count, sizeof *filters, (void *)&filters));
    draft->filters = filters;
    for (size_t i = 0; i < draft->view.filter_count; i++) {
        struct spec_filter *filter = &filters[i].filter;
        *filter = (struct spec_filter){.max_length = UINT64_MAX, .line = node_at(node, i)->line};
        TRY(fields_read(parser, filter_fields, "a filter", node_at(node, i), &filters[i], NULL));
        if (filter->min_length > filter->max_length)
            return parser_fail(parser, filter->line,
                               "'min_length' is above 'max_length', so no record would be left");
    }
    return FEEDFS_OK;
}

static void print_filters(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_view *view = owner;
    for (size_t i = 0; i < view->filter_count; i++) {
        struct filter_draft named = {view->filters[i], slice_of(view->tensors[view->filters[i].tensor].name)};
        text_add(out, "\n      - ");
        fields_print_inline(filter_fields, &named, out);
    }
}

static const struct field bucket_fields[] = {
    {"by", &value_name, FIELD_AT(struct draft, bucket_by), .required = true, .is_name = true},
    {"window", &value_count, AT(bucket.window), .low = 1, .high = MAX_BUCKET_RECORDS},
    {0},
};

static feedfs_status read_bucket(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    (void)field;
    struct spec_view *view = owner;
    view->bucket.window = value_is_off(node) ? 0 : DEFAULT_BUCKET_WINDOW;
    view->bucket.line = node->line;
    return view->bucket.window ? fields_read_short(parser, bucket_fields, "'bucket'", node, owner)
                               : FEEDFS_OK;
}

static void print_bucket(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    if (((const struct spec_view *)owner)->bucket.window)
        fields_print_inline(bucket_fields, owner, out);
}

static const struct field pack_fields[] = {
    {"length", &value_count, AT(pack.length), .required = true, .low = 1, .high = INT32_MAX},
    {0},
};

static feedfs_status read_pack(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    (void)field;
    struct spec_view *view = owner;
    view->pack.length = 0;
    view->pack.line = node->line;
    return value_is_off(node) ? FEEDFS_OK : fields_read_short(parser, pack_fields, "'pack'", node, owner);
}

static void print_pack(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    if (((const struct spec_view *)owner)->pack.length)
        fields_print_inline(pack_fields, owner, out);
}

static const struct field_type files_type = {read_files, print_files},
                               shuffle_type = {read_shuffle, print_shuffle},
                               fraction_type = {read_fraction, print_fraction},
                               split_type = {read_split, print_split},
                               filters_type = {read_filters, print_filters},
                               bucket_type = {read_bucket, print_bucket}, pack_type = {read_pack, print_pack},
                               tensors_type = {spec_read_tensors, NULL};

static const struct field top_fields[] = {
    {.name = "version"},
    {.name = "views"},
    {"files", &files_type, SPAN(files, file_count)},
    {"batch_size", &value_count, AT(batch_size), .low = 1, .high = MAX_BATCH_SIZE},
    {"seed", &value_count, AT(seed), .high = UINT64_MAX},
    {"epochs", &value_count, AT(epochs), .low = 1, .high = MAX_EPOCH},
    {"shuffle", &shuffle_type, SPAN(shuffle, shuffle_window)},
    {"last_batch", &value_choice, AT(last_batch), FIELD_WORDS(LAST_BATCH_WORDS)},
    {"on_error", &value_choice, AT(skip_errors), FIELD_WORDS("fail", "skip")},
    {"max_skipped", &fraction_type, AT(max_skipped)},
    {"split", &split_type, AT(split)},
    {"filter", &filters_type, AT(filter_count)},
    {"bucket", &bucket_type, AT(bucket)},
    {"pack", &pack_type, AT(pack)},
    {.name = "tensors", &tensors_type, .may_be_empty = true}, /* `infer` may put only comments under it */
    {0},
};

static const struct field *const view_fields = top_fields + 2;

static feedfs_status find_tensor(struct parser *parser, const struct spec_view *view, struct slice name,
                                 int line, size_t *index)
{
    for (*index = 0; *index < view->tensor_count; ++*index) {
        if (slice_equal(name, slice_of(view->tensors[*index].name)))
            return FEEDFS_OK;
    }
    const char **names;
    TRY(parser_allocate(parser, view->tensor_count + 1, sizeof *names, (void *)&names));
    for (size_t i = 0; i < view->tensor_count; i++)
        names[i] = view->tensors[i].name;
    struct node written = {.line = line, .text = name};
    return field_unknown(parser, "tensor", &written, names);
}

static feedfs_status finish_view(struct parser *parser, const struct draft *draft,
                                 const struct spec_overrides *overrides, struct spec_view *view)
{
    *view = draft->view;
    view->origin = parser->origin;
    view->dict_root = parser->dict_root;
    if (overrides && overrides->batch_size)
        view->batch_size = overrides->batch_size;
    if (overrides && overrides->has_seed)
        view->seed = overrides->seed;
    if (view->tensor_count == 0)
        return parser_fail(parser, view->line,
                           "there are no 'tensors'; `feedfs infer SOURCE` prints a spec to start from");
    TRY(spec_check_draws(parser, view));
    if (view->bucket.window && view->pack.length)
        return parser_fail(parser, view->pack.line,
                           "'pack' leaves no padding for 'bucket' to save; remove one of them");
    if (saturating_product(view->bucket.window, view->batch_size) > MAX_BUCKET_RECORDS)
        return parser_fail(parser, view->bucket.line,
                           "a 'bucket' window holds at most %" PRIu64 " records; lower 'window'",
                           MAX_BUCKET_RECORDS);
    if (view->bucket.window)
        TRY(find_tensor(parser, view, draft->bucket_by, view->bucket.line, &view->bucket.tensor));

    struct spec_filter *filters;
    TRY(parser_allocate(parser, view->filter_count, sizeof *filters, (void *)&filters));
    view->filters = filters;
    for (size_t i = 0; i < view->filter_count; i++) {
        filters[i] = draft->filters[i].filter;
        TRY(find_tensor(parser, view, draft->filters[i].tensor, filters[i].line, &filters[i].tensor));
    }
    return FEEDFS_OK;
}

const char *spec_view_name_fault(struct slice name)
{
    static const char *const taken[] = {".", "..", "spec.yaml", "stats.json", "errors.log"};
    if (name.size == 0 || name.size > MAX_VIEW_NAME)
        return "must have from 1 to 200 bytes";
    for (size_t at = 0, size; at < name.size; at += size) {
        uint32_t c;
        size = utf8_decode((struct slice){name.data + at, name.size - at}, &c);
        if (size == 0 || utf8_is_control(c) || c == '/' || c == '@')
            return "must be UTF-8 without '/', '@' or control characters";
    }
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        if (slice_equal(name, slice_of(taken[i])))
            return "must not be one that the mount has already";
    }
    return NULL;
}

static feedfs_status read_view(struct parser *parser, const struct node_item *item, struct draft draft,
                               const struct spec_overrides *overrides, struct spec_view *view)
{
    const char *fault = spec_view_name_fault(item->key->text);
    draft.view.name = parser->view = node_string(item->key);
    draft.view.line = item->key->line;
    if (fault)
        return parser_fail(parser, item->key->line, "its name becomes a folder's, so it %s", fault);
    TRY(fields_read(parser, view_fields, "a view", item->value, &draft, &defaults));
    return finish_view(parser, &draft, overrides, view);
}

feedfs_status spec_read_views(struct parser *parser, const struct node *root,
                              const struct spec_overrides *overrides, struct spec *spec)
{
    struct draft top = defaults;
    top.view.name = "all";
    top.view.line = root->line;
    TRY(fields_read(parser, top_fields, "a spec", root, &top, NULL));

    const struct node *map = node_find(root, "views");
    if (map && node_is_null(map))
        map = NULL;
    if (map && (map->kind != NODE_MAP || map->count == 0))
        return field_refuse(parser, "views", map,
                            "a map from names to views, such as {train: {files: train-*}}");
    if (map && map->count > MAX_VIEWS)
        return parser_fail(parser, map->line, "there are %zu views, and the limit is %d", map->count,
                           MAX_VIEWS);

    struct spec_view *views;
    spec->view_count = map ? map->count : 1;
    TRY(parser_allocate(parser, spec->view_count, sizeof *views, (void *)&views));
    spec->views = views;
    if (!map)
        return finish_view(parser, &top, overrides, views);
    for (size_t i = 0, tensors = 0; i < map->count; i++) {
        TRY(read_view(parser, &map->items[i], top, overrides, &views[i]));
        tensors += views[i].tensor_count;
        if (tensors > MAX_SPEC_TENSORS)
            return parser_fail(parser, views[i].line, "the views have more than %" PRIu64 " tensors in all",
                               MAX_SPEC_TENSORS);
    }
    return FEEDFS_OK;
}

void spec_print_view(const struct spec_view *view, struct text *out)
{
    struct draft draft = {.view = *view, .bucket_by = slice_of(view->tensors[view->bucket.tensor].name)};
    scalar_print_key(out, 2, slice_of(view->name));
    text_add(out, "\n");
    fields_print_lines(view_fields, &draft, 4, out);
    spec_print_tensors(view, out);
}
