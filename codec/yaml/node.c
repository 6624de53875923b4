#include "codec/yaml/node.h"

#include <inttypes.h>
#include <stdlib.h>
#include <yaml.h>

#include "codec/base/base64.h"
#include "codec/base/bounds.h"
#include "codec/base/string_map.h"
#include "codec/base/text_file.h"
#include "codec/base/vector.h"
#include "codec/yaml/json.h"

#define BYTES_PER_WEIGHT 64 /* a text counts as one more node for each this many bytes */

struct loader {
    yaml_parser_t parser;
    yaml_event_t event;
    struct slice text;
    struct string_map anchors; /* to nodes */
    uint64_t weight;
    const char *origin;
    struct arena *arena;
    feedfs_error *err;
};

#define fail(loader, line, ...)                                                                              \
    (error_format((loader)->err, FEEDFS_ERR_SPEC, 0, __VA_ARGS__),                                           \
     error_prefix((loader)->err, "%s:%d", (loader)->origin, line), FEEDFS_ERR_SPEC)

static int line_at(struct slice text, size_t offset)
{
    int line = 1;
    for (size_t i = 0; i < offset && i < text.size; i++)
        line += text.data[i] == '\n';
    return line;
}

/* libyaml's marks count characters. */
static uint8_t character_at(struct slice text, size_t index)
{
    for (size_t at = 0; at < text.size; at++) {
        if ((text.data[at] & 0xc0) != 0x80 && index-- == 0)
            return text.data[at];
    }
    return 0;
}

static bool holds(struct slice text, const char *part)
{
    return memmem(text.data, text.size, part, strlen(part));
}

static const char *syntax_fix(const struct loader *loader)
{
    uint8_t found = character_at(loader->text, loader->parser.problem_mark.index);
    const char *context = loader->parser.context ? loader->parser.context : "";
    if (found == '\t')
        return "indent with spaces, not tabs";
    if (holds(loader->text, "```"))
        return "remove the ``` lines of Markdown";
    if (found == '@' || found == '%' || found == '`' || strstr(context, "alias"))
        return "put quotes around a name that starts with a sign, such as \"@record\" or \"*.tfrecord\"";
    if (holds(loader->text, "\xc2\xa0"))
        return "replace the no-break spaces, as copied from a web page, by plain ones";
    if (holds(loader->text, "// "))
        return "start comments with #, not //";
    if (strstr(context, "quoted"))
        return "check its quotes and backslashes";
    if (strstr(context, "flow"))
        return "check the commas, and that each [ and { is closed";
    return "check the indentation, and put quotes around text that holds ': '";
}

static feedfs_status fail_syntax(struct loader *loader)
{
    const yaml_parser_t *parser = &loader->parser;
    if (parser->error == YAML_MEMORY_ERROR)
        return error_nomem(loader->err);
    if (parser->error == YAML_READER_ERROR)
        return fail(loader, line_at(loader->text, parser->problem_offset),
                    "%s; a spec is YAML or JSON, saved as UTF-8", parser->problem);
    int last = line_at(loader->text, loader->text.size - 1);
    int line = (int)min_u64(parser->problem_mark.line + 1, last), start = (int)parser->context_mark.line + 1;
    if (parser->context && start < line)
        return fail(loader, line, "%s %s that starts on line %d; %s", parser->problem, parser->context, start,
                    syntax_fix(loader));
    return fail(loader, line, "%s; %s", parser->problem, syntax_fix(loader));
}

static feedfs_status advance(struct loader *loader)
{
    yaml_event_delete(&loader->event);
    return yaml_parser_parse(&loader->parser, &loader->event) ? FEEDFS_OK : fail_syntax(loader);
}

static int event_line(const struct loader *loader)
{
    return (int)loader->event.start_mark.line + 1;
}

static feedfs_status charge(struct loader *loader, uint64_t weight, int depth)
{
    loader->weight += weight;
    if (loader->weight > MAX_SPEC_NODES)
        return fail(loader, event_line(loader),
                    "the spec has more than %" PRIu64 " keys and values, with its aliases expanded",
                    MAX_SPEC_NODES);
    if (depth > MAX_SPEC_DEPTH)
        return fail(loader, event_line(loader), "the spec nests more than %d levels deep", MAX_SPEC_DEPTH);
    return FEEDFS_OK;
}

static feedfs_status keep_anchor(struct loader *loader, const char *name, const struct node *node)
{
    const struct node **kept =
        (const struct node **)string_map_add(&loader->anchors, slice_of(name), sizeof(void *));
    if (!kept)
        return error_nomem(loader->err);
    *kept = node;
    return FEEDFS_OK;
}

static feedfs_status load_alias(struct loader *loader, int depth, const struct node **out)
{
    const char *name = (const char *)loader->event.data.alias.anchor;
    const struct node **found = (const struct node **)string_map_find(&loader->anchors, slice_of(name));
    if (!found)
        return fail(loader, event_line(loader),
                    "no anchor &%s ends before this alias; if it is a pattern, put quotes around it", name);
    *out = *found;
    return charge(loader, (*out)->weight, depth + (*out)->height);
}

static feedfs_status load_scalar(struct loader *loader, struct node *node)
{
    struct slice text = {loader->event.data.scalar.value, loader->event.data.scalar.length};
    const char *tag = (const char *)loader->event.data.scalar.tag;
    uint8_t *copy = arena_copy(loader->arena, text.data, text.size);
    if (!copy)
        return error_nomem(loader->err);
    node->text = (struct slice){copy, text.size};
    if (!tag) {
        node->style = loader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE ? NODE_BARE : NODE_QUOTED;
    } else if (strcmp(tag, "tag:yaml.org,2002:binary") == 0) {
        node->style = NODE_BINARY;
        feedfs_status status = base64_decode(text, BASE64_YAML, &node->text, loader->arena, loader->err);
        if (status == FEEDFS_ERR_DATA)
            return fail(loader, node->line, "!!binary must be followed by base64");
        TRY(status);
    } else if (strcmp(tag, YAML_STR_TAG) == 0) {
        node->style = NODE_QUOTED;
    } else if (strcmp(tag, YAML_INT_TAG) != 0 && strcmp(tag, YAML_FLOAT_TAG) != 0 &&
               strcmp(tag, YAML_BOOL_TAG) != 0 && strcmp(tag, YAML_NULL_TAG) != 0) {
        return fail(loader, node->line, "unknown tag '%s'; put quotes around text that starts with '!'", tag);
    }
    return charge(loader, text.size / BYTES_PER_WEIGHT, 0);
}

typedef VECTOR(struct node_item) item_vector;

static int compare_keys(const void *a, const void *b)
{
    const struct node_item *left = *(struct node_item *const *)a, *right = *(struct node_item *const *)b;
    int order = slice_compare(left->key->text, right->key->text);
    return order ? order : (left > right) - (left < right);
}

/* The first `own` items were written in the map itself. Of merged ones, the first of each key stays. */
static feedfs_status drop_repeats(struct loader *loader, struct node_item *items, size_t *count, size_t own)
{
    struct node_item **sorted = (struct node_item **)arena_zeroed(loader->arena, *count, sizeof *sorted);
    if (!sorted)
        return error_nomem(loader->err);
    for (size_t i = 0; i < *count; i++)
        sorted[i] = &items[i];
    qsort((void *)sorted, *count, sizeof *sorted, compare_keys);
    for (size_t i = 1; i < *count; i++) {
        const struct node *key = sorted[i]->key, *before = sorted[i - 1]->key;
        if (!slice_equal(key->text, before->text))
            continue;
        if (sorted[i] < items + own)
            return fail(loader, key->line, "the key '%s' is on line %d too; remove one of them",
                        node_string(key), before->line);
        sorted[i]->value = NULL;
    }
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        if (items[i].value)
            items[kept++] = items[i];
    }
    *count = kept;
    return FEEDFS_OK;
}

static feedfs_status merge_maps(struct loader *loader, const struct node *maps, item_vector *merged)
{
    for (size_t i = 0; i < node_length(maps); i++) {
        const struct node *map = node_at(maps, i);
        if (map->kind != NODE_MAP)
            return fail(loader, event_line(loader), "'<<' merges maps; put quotes around it if it is a name");
        for (size_t j = 0; j < map->count; j++)
            vector_push(merged, map->items[j]);
    }
    return FEEDFS_OK;
}

static feedfs_status load_node(struct loader *loader, int depth, const struct node **out);

static feedfs_status gather_items(struct loader *loader, int depth, struct node *node, item_vector *items,
                                  item_vector *merged)
{
    for (;;) {
        TRY(advance(loader));
        if (loader->event.type == YAML_SEQUENCE_END_EVENT || loader->event.type == YAML_MAPPING_END_EVENT)
            return FEEDFS_OK;
        struct node_item item = {0};
        if (node->kind == NODE_MAP) {
            TRY(load_node(loader, depth + 1, &item.key));
            if (item.key->kind != NODE_SCALAR)
                return fail(loader, item.key->line, "a key must be text; put quotes around it");
            TRY(advance(loader));
        }
        TRY(load_node(loader, depth + 1, &item.value));
        node->height = (int)max_u64(node->height, item.value->height + 1);
        if (item.key && item.key->style == NODE_BARE && node_is(item.key, "<<"))
            TRY(merge_maps(loader, item.value, merged));
        else
            vector_push(items, item);
    }
}

static feedfs_status load_items(struct loader *loader, int depth, struct node *node)
{
    item_vector all = {0}, merged = {0};
    feedfs_status status = gather_items(loader, depth, node, &all, &merged);
    size_t own = all.count;
    for (size_t i = 0; i < merged.count; i++)
        vector_push(&all, merged.items[i]);
    node->count = all.count;
    if (status == FEEDFS_OK && node->kind == NODE_MAP && node->count > 1)
        status = drop_repeats(loader, all.items, &node->count, own);
    if (status == FEEDFS_OK && node->count > 0)
        node->items = arena_copy(loader->arena, all.items, node->count * sizeof *all.items);
    if (status == FEEDFS_OK && (all.failed || merged.failed || (node->count > 0 && !node->items)))
        status = error_nomem(loader->err);
    vector_free(&all);
    vector_free(&merged);
    return status;
}

/* Starts at the node's first event and stops at its last. */
static feedfs_status load_node(struct loader *loader, int depth, const struct node **out)
{
    const yaml_event_t *event = &loader->event;
    if (event->type == YAML_ALIAS_EVENT)
        return load_alias(loader, depth, out);
    enum node_kind kind = NODE_SCALAR;
    const char *anchor = (const char *)event->data.scalar.anchor; /* the first member of all three events */
    if (event->type != YAML_SCALAR_EVENT)
        kind = event->type == YAML_SEQUENCE_START_EVENT ? NODE_LIST : NODE_MAP;
    const char *name = anchor ? arena_copy(loader->arena, anchor, strlen(anchor)) : NULL;
    struct node *node = arena_alloc(loader->arena, sizeof *node);
    if (!node || (anchor && !name))
        return error_nomem(loader->err);
    *node = (struct node){.kind = kind, .line = event_line(loader), .text = slice_of("")};
    *out = node;

    uint64_t weight_before = loader->weight;
    TRY(charge(loader, 1, depth));
    TRY(kind == NODE_SCALAR ? load_scalar(loader, node) : load_items(loader, depth, node));
    node->weight = loader->weight - weight_before;
    return name ? keep_anchor(loader, name, node) : FEEDFS_OK;
}

static feedfs_status load_stream(struct loader *loader, const struct node **root)
{
    static const struct node nothing = {.line = 1, .text = {(const uint8_t *)"", 0}};
    *root = &nothing;
    TRY(advance(loader));
    for (;;) {
        TRY(advance(loader));
        if (loader->event.type != YAML_DOCUMENT_START_EVENT)
            return FEEDFS_OK;
        const struct node *document;
        int line = event_line(loader);
        TRY(advance(loader));
        TRY(load_node(loader, 0, &document));
        TRY(advance(loader));
        if (node_is_null(*root))
            *root = document;
        else if (!node_is_null(document))
            return fail(loader, line, "a second document starts here; a spec is only one");
    }
}

feedfs_status node_parse(const struct node **root, struct slice bytes, const char *origin,
                         struct arena *arena, feedfs_error *err)
{
    struct loader loader = {.origin = origin, .arena = arena, .err = err};
    struct text text = {0}, yaml = {0};
    feedfs_status status;
    const char *fault = text_file_decode(&text, bytes);
    loader.text = text_slice(json_as_yaml(text_slice(&text), &yaml) ? &yaml : &text);
    if (fault) {
        status = fail(&loader, line_at(text_slice(&text), text.size), "%s; save the spec as UTF-8", fault);
    } else if (text.failed || yaml.failed || !yaml_parser_initialize(&loader.parser)) {
        status = error_nomem(err);
    } else {
        yaml_parser_set_input_string(&loader.parser, loader.text.data, loader.text.size);
        status = load_stream(&loader, root);
        string_map_free(&loader.anchors);
        yaml_event_delete(&loader.event);
        yaml_parser_delete(&loader.parser);
    }
    text_free(&yaml);
    text_free(&text);
    return status;
}

bool node_is_null(const struct node *node)
{
    return node->style == NODE_BARE && (node_is(node, "") || node_is(node, "~") || node_is(node, "null") ||
                                        node_is(node, "Null") || node_is(node, "NULL"));
}

const struct node *node_find(const struct node *map, const char *key)
{
    for (size_t i = 0; map->kind == NODE_MAP && i < map->count; i++) {
        if (node_is(map->items[i].key, key))
            return map->items[i].value;
    }
    return NULL;
}
