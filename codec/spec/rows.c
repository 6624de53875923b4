/* The keys that make rows of records, order them and put them into batches. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "codec/spec/parts.h"

#define AT(member) FIELD_AT(struct spec_view, member)
#define DEFAULT_BUCKET_WINDOW 50
#define MOST_POWER 8
#define MOST_LANES 65536

static const struct field shuffle_fields[] = {
    {"window", &value_count, AT(shuffle_window), .required = true, .low = 1, .high = INT64_MAX},
    {"lanes", &value_count, AT(shuffle_lanes), .omit_zero = true, .low = 1, .high = MOST_LANES},
    {0},
};

static feedfs_status read_shuffle(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    struct spec_view *view = owner;
    view->shuffle = true;
    view->shuffle_window = view->shuffle_lanes = 0;
    if (node->kind == NODE_MAP)
        TRY(fields_read(parser, shuffle_fields, "'shuffle'", node, owner, NULL));
    else if (!value_as_flag(node, &view->shuffle))
        return field_refuse(parser, field->name, node, "true, false or {window: RECORDS}");
    if (view->shuffle_lanes == 1) /* which is a plain window, and has its bytes */
        view->shuffle_lanes = 0;
    return FEEDFS_OK;
}

static void print_shuffle(const struct field *field, const void *owner, struct text *out)
{
    if (((const struct spec_view *)owner)->shuffle_window)
        fields_print_inline(shuffle_fields, owner, out);
    else
        value_flag.print(field, owner, out);
}

static const struct field unroll_fields[] = {
    {"tensor", &value_name, AT(unroll.tensor.name), .required = true, .is_name = true},
    {"stride", &value_count, AT(unroll.stride), .low = 1, .high = INT32_MAX},
    {0},
};

static feedfs_status read_unroll(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    struct spec_view *view = owner;
    memset(&view->unroll, 0, field->size);
    if (value_is_off(node))
        return FEEDFS_OK;
    view->unroll.stride = 1;
    view->unroll.line = node->line;
    return fields_read_short(parser, unroll_fields, "'unroll'", node, owner);
}

static void print_unroll(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    if (((const struct spec_view *)owner)->unroll.stride)
        fields_print_inline(unroll_fields, owner, out);
}

static int compare_lengths(const void *a, const void *b)
{
    return slice_compare(((const struct spec_length *)a)->tensor.name,
                         ((const struct spec_length *)b)->tensor.name);
}

static feedfs_status read_lengths(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    struct spec_pack *pack = &((struct spec_view *)owner)->pack;
    if (node->kind != NODE_MAP || node->count == 0)
        return value_read_count(parser, field->name, node, 1, INT32_MAX, &pack->length);
    struct spec_length *lengths;
    TRY(parser_allocate(parser, node->count, sizeof *lengths, (void *)&lengths));
    for (size_t i = 0; i < node->count; i++) {
        lengths[i].tensor.name = node->items[i].key->text;
        TRY(value_read_count(parser, field->name, node->items[i].value, 1, INT32_MAX, &lengths[i].length));
    }
    qsort(lengths, node->count, sizeof *lengths, compare_lengths);
    pack->lengths = lengths;
    pack->length_count = node->count;
    return FEEDFS_OK;
}

static void print_lengths(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_pack *pack = &((const struct spec_view *)owner)->pack;
    if (pack->length)
        text_printf(out, "%" PRIu64, pack->length);
    for (size_t i = 0; i < pack->length_count; i++) {
        spec_print_inline_key(out, i, pack->lengths[i].tensor.name);
        text_printf(out, "%" PRIu64 "%s", pack->lengths[i].length, i + 1 == pack->length_count ? "}" : "");
    }
}

static const struct field_type lengths_type = {read_lengths, print_lengths};

static const struct field pack_fields[] = {
    {"length", &lengths_type, AT(pack.length), .required = true},
    {"whole", &value_flag, AT(pack.whole), .omit_zero = true},
    {0},
};

static feedfs_status read_pack(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    (void)field;
    struct spec_pack *pack = &((struct spec_view *)owner)->pack;
    *pack = (struct spec_pack){.given = !value_is_off(node), .line = node->line};
    if (pack->given)
        TRY(fields_read_short(parser, pack_fields, "'pack'", node, owner));
    if (pack->length_count && !pack->whole)
        return parser_fail(parser, node->line,
                           "tensors with lengths of their own cannot be cut at one place; add 'whole: true'");
    return FEEDFS_OK;
}

static void print_pack(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    if (((const struct spec_view *)owner)->pack.given)
        fields_print_inline(pack_fields, owner, out);
}

static feedfs_status read_class_weights(struct parser *parser, const struct field *field,
                                        const struct node *node, void *owner)
{
    struct spec_balance *balance = &((struct spec_view *)owner)->balance;
    struct slice *values;
    double *weights;
    TRY(spec_read_weights(parser, field->name, node, "a map from values to weights, such as {0: 3, 1: 1}",
                          &weights));
    TRY(parser_allocate(parser, node->count, sizeof *values, (void *)&values));
    for (size_t i = 0; i < node->count; i++)
        values[i] = node->items[i].key->text;
    balance->values = values;
    balance->weights = weights;
    balance->count = node->count;
    return FEEDFS_OK;
}

static void print_class_weights(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_balance *balance = &((const struct spec_view *)owner)->balance;
    spec_print_weights(out, balance->values, balance->weights, balance->count);
}

static feedfs_status read_power(struct parser *parser, const struct field *field, const struct node *node,
                                void *owner)
{
    struct spec_number *power = field_place(field, owner);
    if (!scalar_read_number(node->text, power) || !(fabs(power->real) <= MOST_POWER))
        return field_refuse(parser, field->name, node,
                            "a number from -8 to 8: 0 draws all values alike, and 1 as often as they occur");
    return FEEDFS_OK;
}

static void print_power(const struct field *field, const void *owner, struct text *out)
{
    if (((const struct spec_view *)owner)->balance.count == 0)
        value_number.print(field, owner, out);
}

static const struct field_type power_type = {read_power, print_power},
                               class_weights_type = {read_class_weights, print_class_weights};

static const struct field balance_fields[] = {
    {"by", &value_name, AT(balance.by.name), .required = true, .is_name = true},
    {"power", &power_type, AT(balance.power)},
    {"weights", &class_weights_type, AT(balance.count)},
    {0},
};

static feedfs_status read_balance(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    (void)field;
    struct spec_balance *balance = &((struct spec_view *)owner)->balance;
    *balance = (struct spec_balance){.power.is_integer = true, .line = node->line};
    if (!value_is_off(node))
        TRY(fields_read_short(parser, balance_fields, "'balance'", node, owner));
    if (balance->count && spec_gives(node, "power"))
        return parser_fail(parser, node->line, "'balance' takes 'power' or 'weights'; remove one");
    return FEEDFS_OK;
}

static void print_balance(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    if (((const struct spec_view *)owner)->balance.by.name.data)
        fields_print_inline(balance_fields, owner, out);
}

static feedfs_status read_by(struct parser *parser, const struct field *field, const struct node *node,
                             void *owner)
{
    struct spec_bucket *bucket = &((struct spec_view *)owner)->bucket;
    struct spec_link *by;
    bucket->by_count = node_length(node);
    if (bucket->by_count == 0)
        return field_refuse(parser, field->name, node, "a tensor's name, or a list of at least one");
    TRY(parser_allocate(parser, bucket->by_count, sizeof *by, (void *)&by));
    bucket->by = by;
    for (size_t i = 0; i < bucket->by_count; i++)
        TRY(value_name.read(parser, &(struct field){.name = field->name}, node_at(node, i), &by[i].name));
    return FEEDFS_OK;
}

static void print_by(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    const struct spec_bucket *bucket = &((const struct spec_view *)owner)->bucket;
    text_add(out, bucket->by_count > 1 ? "[" : "");
    for (size_t i = 0; i < bucket->by_count; i++) {
        text_add(out, i ? ", " : "");
        scalar_print_text(out, bucket->by[i].name);
    }
    text_add(out, bucket->by_count > 1 ? "]" : "");
}

static const struct field_type by_type = {read_by, print_by};

static const struct field bucket_fields[] = {
    {"by", &by_type, AT(bucket.by_count), .required = true, .is_name = true},
    {"window", &value_count, AT(bucket.window), .omit_zero = true, .low = 1, .high = MAX_BUCKET_RECORDS},
    {"max_values", &value_count, AT(bucket.max_values), .omit_zero = true, .low = 1, .high = MAX_BATCH_BYTES},
    {0},
};

static feedfs_status read_bucket(struct parser *parser, const struct field *field, const struct node *node,
                                 void *owner)
{
    (void)field;
    struct spec_bucket *bucket = &((struct spec_view *)owner)->bucket;
    *bucket = (struct spec_bucket){.line = node->line};
    if (value_is_off(node))
        return FEEDFS_OK;
    TRY(fields_read_short(parser, bucket_fields, "'bucket'", node, owner));
    if (bucket->window && bucket->max_values)
        return parser_fail(parser, node->line, "'max_values' sorts all rows at once; remove 'window'");
    if (!bucket->window && !bucket->max_values)
        bucket->window = DEFAULT_BUCKET_WINDOW;
    return FEEDFS_OK;
}

static void print_bucket(const struct field *field, const void *owner, struct text *out)
{
    (void)field;
    if (((const struct spec_view *)owner)->bucket.by_count)
        fields_print_inline(bucket_fields, owner, out);
}

const struct field_type spec_shuffle_type = {read_shuffle, print_shuffle},
                        spec_unroll_type = {read_unroll, print_unroll},
                        spec_pack_type = {read_pack, print_pack},
                        spec_balance_type = {read_balance, print_balance},
                        spec_bucket_type = {read_bucket, print_bucket};

static feedfs_status check_pairs(struct parser *parser, const struct spec_view *view)
{
    bool balances = view->balance.by.name.data, packs = view->pack.given;
    bool budgets = view->bucket.max_values, windows = view->shuffle_window;
    const struct {
        bool is_wrong;
        int line;
        const char *why;
    } pairs[] = {
        {packs && view->bucket.by_count, view->pack.line,
         "'pack' leaves no padding for 'bucket' to save; remove one of them"},
        {packs && view->unroll.stride, view->pack.line,
         "'unroll' makes several rows of a record, and 'pack' one row of several; remove one of them"},
        {packs && balances, view->balance.line,
         "a row of 'pack' holds several records, so it has no one value for 'balance'; mix packed views "
         "that each have a 'filter'"},
        {budgets && (balances || view->mix.count), view->bucket.line,
         "'max_values' forms its batches once, but 'mix' and 'balance' give other rows each epoch; use "
         "'window' in its place"},
        {budgets && view->echo > 1, view->bucket.line,
         "'max_values' puts each row into one batch, which leaves no room for 'echo'; use 'window' in its "
         "place"},
        {windows && balances, view->balance.line,
         "'balance' takes records from all over, so a 'window' cannot keep reads together; write 'shuffle: "
         "true'"},
        {windows && (budgets || view->pack.whole), budgets ? view->bucket.line : view->pack.line,
         "'whole' and 'max_values' put records from all over side by side, so a 'window' cannot keep reads "
         "together; write 'shuffle: true'"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        if (pairs[i].is_wrong)
            return parser_fail(parser, pairs[i].line, "%s", pairs[i].why);
    }
    if (saturating_product(view->bucket.window, view->batch_size) > MAX_BUCKET_RECORDS)
        return parser_fail(parser, view->bucket.line,
                           "a 'bucket' window holds at most %" PRIu64 " records; lower 'window'",
                           MAX_BUCKET_RECORDS);
    return FEEDFS_OK;
}

static feedfs_status finish_lengths(struct parser *parser, struct spec_view *view)
{
    struct spec_pack *pack = &view->pack;
    struct spec_length *lengths;
    TRY(spec_own_copy(parser, &pack->lengths, pack->length_count, sizeof *lengths, (void *)&lengths));
    for (size_t i = 0; i < pack->length_count; i++)
        TRY(spec_follow_link(parser, view, &lengths[i].tensor, pack->line));
    for (size_t i = 0, next = 0; i < view->tensor_count; i++) {
        bool has_length = next < pack->length_count && lengths[next].tensor.index == i;
        next += has_length;
        if (has_length == view->tensors[i].hidden)
            return parser_fail(parser, pack->line,
                               has_length
                                   ? "'%s' is not in the batch, so 'pack' takes no length for it"
                                   : "'pack' needs a length for '%s' too, or give that 'output: false'",
                               view->tensors[i].name);
    }
    return FEEDFS_OK;
}

feedfs_status spec_finish_rows(struct parser *parser, struct spec_view *view)
{
    TRY(check_pairs(parser, view));
    if (view->mix.count) /* its `bucket` names tensors of its sources */
        return FEEDFS_OK;
    struct spec_link *by;
    TRY(spec_own_copy(parser, &view->bucket.by, view->bucket.by_count, sizeof *by, (void *)&by));
    for (size_t i = 0; i < view->bucket.by_count; i++)
        TRY(spec_follow_link(parser, view, &by[i], view->bucket.line));
    TRY(spec_follow_link(parser, view, &view->unroll.tensor, view->unroll.line));
    TRY(spec_follow_link(parser, view, &view->balance.by, view->balance.line));
    return view->pack.length_count ? finish_lengths(parser, view) : FEEDFS_OK;
}
