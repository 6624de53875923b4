/* The keys of a view, and how views inherit them from the top level. */
#include <inttypes.h>

#include "codec/spec/parts.h"

#define AT(member) FIELD_AT(struct spec_view, member)
#define SPAN(first, last) FIELD_SPAN(struct spec_view, first, last)

static const struct spec_view defaults = {.batch_size = 256, .epochs = 1, .max_skipped = 0.05};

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

static const struct field_type fraction_type = {read_fraction, print_fraction},
                               tensors_type = {spec_read_tensors, NULL};

static const struct field top_fields[] = {
    {.name = "version"},
    {.name = "views"},
    {"files", &spec_files_type, SPAN(files, file_count)},
    {"batch_size", &value_count, AT(batch_size), .low = 1, .high = MAX_BATCH_SIZE},
    {"seed", &value_count, AT(seed), .high = UINT64_MAX},
    {"epochs", &value_count, AT(epochs), .low = 1, .high = MAX_EPOCH},
    {"shuffle", &spec_shuffle_type, SPAN(shuffle, shuffle_lanes)},
    {"last_batch", &value_choice, AT(last_batch), FIELD_WORDS(LAST_BATCH_WORDS)},
    {"on_error", &value_choice, AT(skip_errors), FIELD_WORDS("fail", "skip")},
    {"max_skipped", &fraction_type, AT(max_skipped)},
    {"split", &spec_split_type, AT(split)},
    {"filter", &spec_filters_type, AT(filter_count)},
    {"bucket", &spec_bucket_type, AT(bucket)},
    {"pack", &spec_pack_type, AT(pack)},
    {"unroll", &spec_unroll_type, AT(unroll)},
    {"balance", &spec_balance_type, AT(balance)},
    {"mix", &spec_mix_type, AT(mix)},
    {"rows", &value_count, AT(rows), .omit_zero = true, .low = 1, .high = MAX_EPOCH_ROWS},
    {"echo", &value_count, AT(echo), .omit_zero = true, .low = 1, .high = MAX_ECHO},
    {"blend", &spec_blend_type, AT(blend)},
    {.name = "tensors", &tensors_type, .may_be_empty = true}, /* `infer` may put only comments under it */
    {0},
};

static const struct field *const view_fields = top_fields + 2;

static bool is_for_mixtures(const struct field *field)
{
    static const char *const keys[] = {"batch_size", "seed", "epochs", "last_batch", "bucket",
                                       "mix",        "rows", "echo",   "blend"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        if (strcmp(field->name, keys[i]) == 0)
            return true;
    }
    return false;
}

/* Drops what a mixture inherits that is for its sources. `map` has the view's own keys. */
static feedfs_status strip_mixture(struct parser *parser, const struct node *map, struct spec_view *view)
{
    for (const struct field *field = view_fields; field->name; field++) {
        if (is_for_mixtures(field))
            continue;
        if (spec_gives(map, field->name))
            return parser_fail(
                parser, node_find(map, field->name)->line,
                "a mixture has the rows of its sources, so '%s' belongs to those, or at the top",
                field->name);
        memcpy(field_place(field, view), field_place(field, &defaults), field->size);
    }
    view->tensor_count = 0;
    view->echo = spec_gives(map, "echo") ? view->echo : 0; /* the sources have inherited it too */
    if (!view->mix.phases->rows)
        return FEEDFS_OK;
    view->rows = 0;
    if (spec_gives(map, "rows"))
        return parser_fail(parser, view->mix.line,
                           "an epoch is the phases together; remove the view's 'rows'");
    return FEEDFS_OK;
}

static feedfs_status finish_source(struct parser *parser, const struct node *map, struct spec_view *view)
{
    if (view->tensor_count == 0)
        return parser_fail(parser, view->line,
                           "there are no 'tensors'; `feedfs infer SOURCE` prints a spec to start from");
    if (!view->balance.by.name.data) {
        view->rows = 0;
        if (spec_gives(map, "rows"))
            return parser_fail(
                parser, node_find(map, "rows")->line,
                "'rows' is the length of an epoch of 'mix' or 'balance', and there is neither");
    }
    TRY(spec_link_tensors(parser, view));
    return spec_finish_filters(parser, view);
}

static feedfs_status finish_view(struct parser *parser, const struct node *map,
                                 const struct spec_overrides *overrides, struct spec_view *view)
{
    view->origin = parser->origin;
    view->dict_root = parser->dict_root;
    if (overrides && overrides->batch_size)
        view->batch_size = overrides->batch_size;
    if (overrides && overrides->has_seed)
        view->seed = view->top_seed = overrides->seed;
    TRY((view->mix.count ? strip_mixture : finish_source)(parser, map, view));
    return spec_finish_rows(parser, view);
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

/* `view` starts as the top level. */
static feedfs_status read_view(struct parser *parser, const struct node_item *item,
                               const struct spec_overrides *overrides, struct spec_view *view)
{
    const char *fault = spec_view_name_fault(item->key->text);
    view->name = parser->view = node_string(item->key);
    view->line = item->key->line;
    if (fault)
        return parser_fail(parser, item->key->line, "its name becomes a folder's, so it %s", fault);
    TRY(fields_read(parser, view_fields, "a view", item->value, view, &defaults));
    return finish_view(parser, item->value, overrides, view);
}

feedfs_status spec_read_views(struct parser *parser, const struct node *root,
                              const struct spec_overrides *overrides, struct spec *spec)
{
    struct spec_view top = defaults, *views;
    top.name = "all";
    top.line = root->line;
    TRY(fields_read(parser, top_fields, "a spec", root, &top, NULL));
    top.top_seed = top.seed;
    if (top.mix.count)
        return parser_fail(parser, top.mix.line,
                           "'mix' names other views, so it belongs in a view of its own under 'views'");

    const struct node *map = spec_gives(root, "views") ? node_find(root, "views") : NULL;
    if (map && (map->kind != NODE_MAP || map->count == 0))
        return field_refuse(parser, "views", map,
                            "a map from names to views, such as {train: {files: train-*}}");
    if (map && map->count > MAX_VIEWS)
        return parser_fail(parser, map->line, "there are %zu views, and the limit is %d", map->count,
                           MAX_VIEWS);
    spec->view_count = map ? map->count : 1;
    TRY(parser_allocate(parser, spec->view_count, sizeof *views, (void *)&views));
    spec->views = views;
    views[0] = top;
    if (!map) {
        TRY(finish_view(parser, root, overrides, views));
        return spec_link_blends(parser, views, 1);
    }

    for (size_t i = 0, tensors = 0; i < map->count; i++) {
        views[i] = top;
        TRY(read_view(parser, &map->items[i], overrides, &views[i]));
        tensors += views[i].tensor_count;
        if (tensors > MAX_SPEC_TENSORS)
            return parser_fail(parser, views[i].line, "the views have more than %" PRIu64 " tensors in all",
                               MAX_SPEC_TENSORS);
    }
    TRY(spec_link_mixtures(parser, views, map->count));
    return spec_link_blends(parser, views, map->count);
}

void spec_print_view(const struct spec_view *view, struct text *out)
{
    struct field fields[COUNT_OF(top_fields)] = {0}, *next = fields;
    for (const struct field *field = view_fields; field->name; field++) {
        if (!view->mix.count || is_for_mixtures(field))
            *next++ = *field;
    }
    scalar_print_key(out, 2, slice_of(view->name));
    text_add(out, "\n");
    fields_print_lines(fields, view, 4, out);
    spec_print_tensors(view, out);
}
