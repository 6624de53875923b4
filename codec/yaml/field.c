#include "codec/yaml/field.h"

#include "codec/base/typo.h"

#define MOST_FIELDS 32
#define MOST_WORDS_LISTED 48

void parser_blame(const struct parser *parser, int line)
{
    /* For a dict, place_blame's path already names the step and the tensor. */
    if (parser->step && !parser->dict_root)
        error_prefix(parser->err, "%s", parser->step);
    if (parser->tensor && !parser->dict_root)
        error_prefix(parser->err, "tensor '%s'", parser->tensor);
    if (parser->view)
        error_prefix(parser->err, "view '%s'", parser->view);
    place_blame(parser->origin, parser->dict_root, line, parser->err);
}

feedfs_status parser_allocate(struct parser *parser, size_t count, size_t size, void *pointer_out)
{
    void *memory = arena_zeroed(parser->memory, count, size);
    memcpy(pointer_out, (const void *)&memory, sizeof memory);
    return memory ? FEEDFS_OK : error_nomem(parser->err);
}

void field_explain(const struct parser *parser, const char *name, const struct node *node,
                   const char *expected)
{
    if (node->kind == NODE_SCALAR)
        error_format(parser->err, FEEDFS_ERR_SPEC, 0, "'%s' must be %s, not '%.80s'", name, expected,
                     node_string(node));
    else
        error_format(parser->err, FEEDFS_ERR_SPEC, 0, "'%s' must be %s", name, expected);
    parser_blame(parser, node->line);
}

static const char *nearest_word(struct slice written, const char *const *words)
{
    const char *nearest = NULL;
    size_t least = TYPO_FAR;
    for (; *words; words++) {
        size_t distance = typo_distance(written, slice_of(*words));
        if (distance < least) {
            nearest = *words;
            least = distance;
        }
    }
    return nearest;
}

void field_suggest(const struct parser *parser, const char *what, const struct node *node,
                   const char *const *words)
{
    const char *nearest = nearest_word(node->text, words);
    struct text fix = {0};
    if (nearest)
        text_printf(&fix, "; did you mean '%s'?", nearest);
    if (words[0] && (words[1] || !nearest)) {
        size_t i = 0;
        for (; words[i] && i < MOST_WORDS_LISTED; i++)
            text_printf(&fix, "%s%s", i ? ", " : " (known: ", words[i]);
        text_add(&fix, words[i] ? ", ...)" : ")");
    }
    error_format(parser->err, FEEDFS_ERR_SPEC, 0, "unknown %s '%.80s'%s", what, node_string(node),
                 text_string(&fix));
    parser_blame(parser, node->line);
    text_free(&fix);
}

static feedfs_status refuse_key(struct parser *parser, const struct field *fields, const struct node *key)
{
    const char *names[MOST_FIELDS + 1] = {0};
    for (size_t i = 0; i < MOST_FIELDS && fields[i].name; i++)
        names[i] = fields[i].name;
    if (key->style == NODE_BARE && strchr(node_string(key), ':'))
        return parser_fail(parser, key->line, "unknown key '%.80s'; put a space after the colon",
                           node_string(key));
    return field_unknown(parser, "key", key, names);
}

static bool is_unset(const struct field *field, const struct node *value)
{
    return !value || (node_is_null(value) && (!field->is_name || value->text.size == 0));
}

/* `key:` with nothing after it is more often a forgotten value than a wish for the default. */
static feedfs_status warn_of_empty(struct parser *parser, const struct node *key)
{
    struct spec_warnings *warnings = parser->warnings;
    if (warnings->count == MAX_SPEC_WARNINGS)
        return FEEDFS_OK;
    feedfs_error warning;
    struct parser here = *parser;
    here.err = &warning;
    (void)parser_fail(&here, key->line,
                      "'%s' has no value, so its default applies; give it one%s, or write null",
                      node_string(key), node_is(key, "pad") ? ", such as 'longest'" : "");
    const char *message = arena_copy(parser->memory, warning.message, strlen(warning.message));
    if (!message)
        return error_nomem(parser->err);
    warnings->messages[warnings->count++] = message;
    return FEEDFS_OK;
}

static feedfs_status require_fields(struct parser *parser, const struct field *fields, const char *what,
                                    const struct node *map)
{
    for (; fields->name; fields++) {
        if (fields->required && is_unset(fields, node_find(map, fields->name)))
            return parser_fail(parser, map->line, "%s needs the key '%s'", what, fields->name);
    }
    return FEEDFS_OK;
}

feedfs_status fields_read(struct parser *parser, const struct field *fields, const char *what,
                          const struct node *map, void *owner, const void *defaults)
{
    if (map->kind != NODE_MAP && !node_is_null(map))
        return parser_fail(parser, map->line, "%s must be a map of keys and values, such as {%s: ...}", what,
                           fields->name);
    for (size_t i = 0; i < map->count; i++) {
        const struct node_item *item = &map->items[i];
        const struct field *field = fields;
        while (field->name && !node_is(item->key, field->name))
            field++;
        if (!field->name)
            return refuse_key(parser, fields, item->key);
        if (!is_unset(field, item->value)) {
            if (field->type)
                TRY(field->type->read(parser, field, item->value, owner));
            continue;
        }
        if (item->value->text.size == 0 && !field->may_be_empty)
            TRY(warn_of_empty(parser, item->key));
        if (defaults)
            memcpy(field_place(field, owner), field_place(field, defaults), field->size);
    }
    return require_fields(parser, fields, what, map);
}

feedfs_status fields_read_short(struct parser *parser, const struct field *fields, const char *what,
                                const struct node *node, void *owner)
{
    if (node->kind == NODE_MAP || node_is_null(node))
        return fields_read(parser, fields, what, node, owner, NULL);
    TRY(fields->type->read(parser, fields, node, owner));
    return require_fields(parser, fields + 1, what, node);
}

static void print_fields(const struct field *fields, const void *owner, int indent, struct text *out)
{
    bool first = true;
    for (; fields->name; fields++) {
        struct text value = {0};
        if (fields->type->print)
            fields->type->print(fields, owner, &value);
        if (value.size > 0 && indent < 0)
            text_printf(out, "%s%s: %s", first ? "" : ", ", fields->name, value.data);
        else if (value.size > 0)
            text_printf(out, "%*s%s:%s%s\n", indent, "", fields->name, value.data[0] == '\n' ? "" : " ",
                        value.data);
        first &= value.size == 0;
        out->failed |= value.failed;
        text_free(&value);
    }
}

void fields_print_inline(const struct field *fields, const void *owner, struct text *out)
{
    text_add(out, "{");
    print_fields(fields, owner, -1, out);
    text_add(out, "}");
}

void fields_print_lines(const struct field *fields, const void *owner, int indent, struct text *out)
{
    print_fields(fields, owner, indent, out);
}
