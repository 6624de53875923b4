/* A tensor's `pad`. */
#include <inttypes.h>

#include "codec/spec/parts.h"

#define AT(member) FIELD_AT(struct spec_pad, member)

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

static feedfs_status read_truncate(struct parser *parser, const struct field *field, const struct node *node,
                                   void *owner)
{
    struct spec_pad *pad = owner;
    bool cuts = true;
    if (!node_is(node, "left") && !node_is(node, "right") && !value_as_flag(node, &cuts))
        return field_refuse(parser, field->name, node, "true or false, or left to cut the start");
    pad->truncate = cuts ? TRUNCATE_RIGHT : TRUNCATE_NONE;
    if (node_is(node, "left"))
        pad->truncate = TRUNCATE_LEFT;
    return FEEDFS_OK;
}

static void print_truncate(const struct field *field, const void *owner, struct text *out)
{
    static const char *const words[] = {"false", "true", "left"};
    text_add(out, words[*(const enum truncate *)field_place(field, owner)]);
}

static const struct field_type length_type = {read_pad_length, print_pad_length},
                               truncate_type = {read_truncate, print_truncate};

static const struct field pad_fields[] = {
    {"to", &length_type, AT(to)},
    {"multiple", &value_count, AT(multiple), .low = 1, .high = INT32_MAX},
    {"value", &value_number, AT(value)},
    {"truncate", &truncate_type, AT(truncate)},
    {"max", &value_count, AT(max), .omit_zero = true, .low = 1, .high = INT32_MAX},
    {"side", &value_choice, AT(on_left), .omit_zero = true, FIELD_WORDS("right", "left")},
    {"fill_rows", &value_flag, AT(fill_rows), .omit_zero = true},
    {0},
};

static feedfs_status read_pad(struct parser *parser, const struct field *field, const struct node *node,
                              void *owner)
{
    struct spec_pad *pad = field_place(field, owner);
    if (value_as_flag(node, &pad->given))
        return FEEDFS_OK;
    pad->given = true;
    pad->line = node->line;
    TRY(fields_read_short(parser, pad_fields, "'pad'", node, pad));
    if (pad->max && pad->to)
        return parser_fail(parser, node->line, "'max' bounds 'to: longest', and 'to' is fixed; remove one");
    if (pad->max % pad->multiple)
        return parser_fail(parser, node->line, "'max' must be a multiple of 'multiple'");
    return FEEDFS_OK;
}

static void print_pad(const struct field *field, const void *owner, struct text *out)
{
    const struct spec_pad *pad = field_place(field, owner);
    if (pad->given)
        fields_print_inline(pad_fields, pad, out);
}

const struct field_type spec_pad_type = {read_pad, print_pad};

feedfs_status spec_check_pad(struct parser *parser, const struct spec_view *view, const struct spec_pad *pad)
{
    if (view->pack.whole && (pad->to || pad->max || pad->multiple > 1 || pad->on_left))
        return parser_fail(parser, pad->line,
                           "'pack' sets the rows' length, so 'pad' takes only 'value', 'truncate' and "
                           "'fill_rows'");
    if (!view->pack.whole && pad->truncate && !pad->to && !pad->max)
        return parser_fail(parser, pad->line, "'truncate' needs a length, as in {to: 128, truncate: true}");
    return FEEDFS_OK;
}
