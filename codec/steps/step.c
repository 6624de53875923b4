/* Reads and prints a step by its table. */
#include "codec/steps/step.h"

#include "codec/steps/gates.h"

#define STEP(name) extern const struct step_type step_##name;
#include "codec/steps/registry.def"
#undef STEP

const struct step_type *const step_types[] = {
#define STEP(name) &step_##name,
#include "codec/steps/registry.def"
    NULL};

static feedfs_status find_type(struct parser *parser, const struct node *name, struct step *step)
{
    const char *names[COUNT_OF(step_types)] = {0};
    for (size_t i = 0; step_types[i]; i++) {
        step->type = step_types[i];
        names[i] = step->type->name;
        if (node_is(name, names[i]))
            return FEEDFS_OK;
    }
    if (strchr(node_string(name), ':'))
        return parser_fail(parser, name->line, "unknown step '%.80s'; put a space after the colon",
                           node_string(name));
    return field_unknown(parser, "step", name, names);
}

static bool has_lone_key(const struct step_type *type)
{
    return type->keys && strcmp(type->keys->name, type->name) == 0;
}

static bool has_other_keys(const struct step_type *type, const struct node *node)
{
    if (node->kind != NODE_MAP)
        return !type->example && !node_is_null(node);
    size_t known = 0;
    for (const struct field *key = type->keys; key && key->name; key++)
        known += node_find(node, key->name) != NULL;
    return known < node->count;
}

static feedfs_status read_arguments(struct parser *parser, const struct node *node, const struct step *step,
                                    void *args)
{
    const struct step_type *type = step->type;
    if (!node || node_is_null(node) || (node->kind == NODE_MAP && node->count == 0)) {
        if (type->example)
            return parser_fail(parser, step->line, "this step needs arguments, as in '%s: %s'", type->name,
                               type->example);
        return FEEDFS_OK;
    }
    if (!type->keys)
        return parser_fail(parser, node->line, "this step takes no arguments%s; write only its name",
                           type->takes == TAKES_PICTURES ? " but {chance: P}" : "");
    if (type->keys_example && node->kind != NODE_MAP)
        return parser_fail(parser, node->line, "name its keys, as in %s", type->keys_example);
    if (type->read)
        return type->read(parser, node, args);
    if (has_lone_key(type))
        return type->keys->type->read(parser, type->keys, node, args);
    return fields_read_short(parser, type->keys, "this step", node, args);
}

/* Compares the key's values as printed, since arguments may hold pointers and padding. Prints that of `args`
 * to `value`, whose `failed` also stands for the other's. */
static bool key_differs(const struct field *key, const void *args, const struct field *other_key,
                        const void *others, struct text *value)
{
    struct text other = {0};
    text_clear(value);
    key->type->print(key, args, value);
    other_key->type->print(other_key, others, &other);
    bool differs = !slice_equal(text_slice(value), text_slice(&other));
    value->failed |= other.failed;
    text_free(&other);
    return differs;
}

/* A key at its default is left out, so that a step can gain keys and keep its digest. */
static feedfs_status digest_keys(struct step *step, feedfs_error *err)
{
    struct text value = {0};
    for (const struct field *key = step->type->keys; key && key->name; key++) {
        if (!key->digest_slot && key_differs(key, step->args, key, step->type->defaults, &value)) {
            digest_add_string(&step->keys, key->name);
            digest_add_string(&step->keys, text_string(&value));
        }
    }
    if (step_gives_chance(step))
        digest_add_number(&step->keys, double_bits(step->chance));
    bool failed = value.failed;
    text_free(&value);
    return failed ? error_nomem(err) : FEEDFS_OK;
}

feedfs_status step_read(struct parser *parser, const struct node *node, struct step *step)
{
    bool has_arguments = node->kind == NODE_MAP;
    if (node->kind == NODE_LIST || (has_arguments && node->count != 1))
        return parser_fail(parser, node->line,
                           "a step is a name, or one 'name: arguments'; start each step with its own '-', "
                           "and put its arguments in { }");
    const struct node *name = has_arguments ? node->items[0].key : node;
    *step = (struct step){.line = name->line};
    TRY(find_type(parser, name, step));
    return step_read_arguments(parser, has_arguments ? node->items[0].value : NULL, step);
}

feedfs_status steps_read(struct parser *parser, const struct node *node, struct step_list *list)
{
    struct step steps[MAX_STEPS];
    size_t count = 0;
    if (node_length(node) > MAX_STEPS)
        return parser_fail(parser, node->line, "there are %zu steps, and the limit is %d", node->count,
                           MAX_STEPS);
    for (size_t i = 0; i < node_length(node); i++) {
        struct step step;
        TRY(step_read(parser, node_at(node, i), &step));
        size_t within = step.type->branches ? step.type->branches(step.args, NULL) : 0;
        if (count + 1 + within > MAX_STEPS)
            return parser_fail(parser, step.line,
                               "with those in one_of, there are more steps than the limit of %d", MAX_STEPS);
        steps[count++] = step;
        count += within ? step.type->branches(step.args, &steps[count]) : 0;
    }
    *list = (struct step_list){arena_copy(parser->memory, steps, count * sizeof *steps), count};
    return list->steps ? FEEDFS_OK : error_nomem(parser->err);
}

feedfs_status step_read_arguments(struct parser *parser, const struct node *node, struct step *step)
{
    parser->step = step->type->name;
    TRY(step_read_chance(parser, &node, step));
    if (node && has_lone_key(step->type) && node->count == 1 && node_find(node, "value"))
        node = node_find(node, "value");
    if (step->type->variant && node && has_other_keys(step->type, node))
        step->type = step->type->variant;
    void *args = arena_copy(parser->memory, step->type->defaults, step->type->args_size);
    if (!args)
        return error_nomem(parser->err);
    step->args = args;

    TRY(read_arguments(parser, node, step, args));
    const char *fault = step->type->check ? step->type->check(args) : NULL;
    if (fault)
        return parser_fail(parser, step->line, "%s", fault);
    parser->step = NULL;
    return digest_keys(step, parser->err);
}

feedfs_status step_settle(struct parser *parser, struct step *step, bool unrolls, const struct step *model)
{
    const struct step_type *type = step->type;
    if (!type->settle)
        return FEEDFS_OK;
    void *args = arena_copy(parser->memory, step->args, type->args_size);
    if (!args)
        return error_nomem(parser->err);
    const char *fault = type->settle(args, unrolls, model ? model->args : NULL);
    if (fault)
        return parser_fail(parser, step->line, "%s: %s", type->name, fault);
    step->args = args;
    step->keys = (struct digest){0};
    return digest_keys(step, parser->err);
}

static bool moves_places(const struct step *step)
{
    const struct step_type *type = step->type;
    if (!type->branches)
        return type->motions || type->flags & OP_SCRAMBLES ||
               (type->takes != TAKES_PICTURES && type->flags & (OP_RANDOM | OP_CUTS)) ||
               (type->takes == TAKES_NUMBERS && type->effect == EFFECT_MOVES);
    bool moves = false;
    for (size_t i = 1; i <= type->branches(step->args, NULL); i++)
        moves |= !step[i].type->branches && moves_places(&step[i]);
    return moves;
}

enum draw_kind step_draw_kind(const struct step *step)
{
    unsigned flags = step_flags(step);
    if (!(flags & OP_RANDOM))
        return DRAW_NONE;
    return flags & OP_SELECTS ? DRAW_SELECTS : moves_places(step) ? DRAW_MOVES : DRAW_VALUES;
}

void steps_number_draws(struct step *steps, size_t count, const char *name)
{
    struct digest key = {0};
    uint64_t places[DRAW_NONE] = {0};
    digest_add_string(&key, name);
    for (size_t i = 0; i < count; i++) {
        enum draw_kind kind = step_draw_kind(&steps[i]);
        if (kind != DRAW_NONE)
            steps[i].draw_part = random_derive(key.low, ((uint64_t)kind << 32) + ++places[kind]);
    }
}

void step_print(const struct step *step, struct text *out)
{
    const struct step_type *type = step->type;
    struct text keys = {0};
    if (has_lone_key(type))
        type->keys->type->print(type->keys, step->args, &keys);
    else if (type->keys)
        fields_print_inline(type->keys, step->args, &keys);
    text_add(out, type->name);
    if (step->has_chance || type->usual_chance) {
        if (has_lone_key(type))
            text_printf(out, ": {value: %s, ", text_string(&keys));
        else if (keys.size > strlen("{}"))
            text_printf(out, ": %.*s, ", (int)keys.size - 1, keys.data);
        else
            text_add(out, ": {");
        text_add(out, "chance: ");
        scalar_print_real(out, step->chance, false);
        text_add(out, "}");
    } else if (type->keys && strcmp(text_string(&keys), "{}") != 0) {
        text_printf(out, ": %s", text_string(&keys));
    }
    out->failed |= keys.failed;
    text_free(&keys);
}

static void add_list(struct digest *digest, struct spec_numbers list)
{
    digest_add_number(digest, list.count);
    for (const struct spec_number *number = list.items; list.count--; number++)
        DIGEST_ADD_NUMBERS(digest, number->is_integer ? number->integer : 0, double_bits(number->real));
}

void step_add_digest(struct digest *digest, const struct step *step)
{
    uint64_t words[SLOT_LIST - 1] = {0};
    struct spec_numbers lists[2] = {0};
    for (const struct field *key = step->type->keys; key && key->name; key++) {
        const void *value = field_place(key, step->args);
        if (key->digest_slot == SLOT_LIST || key->digest_slot == SLOT_SECOND_LIST)
            memcpy(&lists[key->digest_slot - SLOT_LIST], value, sizeof *lists);
        else if (key->digest_slot && key->digest_slot < SLOT_LIST)
            memcpy(&words[key->digest_slot - 1], value, key->size);
    }
    digest_add_string(digest, step->type->name);
    digest_add(digest, words, sizeof words);
    add_list(digest, lists[0]);
    add_list(digest, lists[1]);
    if (step->type->digest)
        step->type->digest(step->args, digest);
    if (!digest_equal(step->keys, (struct digest){0}))
        DIGEST_ADD_NUMBERS(digest, step->keys.low, step->keys.high);
}

const char *step_differing_draw_key(const struct step *a, const struct step *b, bool *out_of_memory)
{
    struct text value = {0};
    const char *name =
        a->has_chance != b->has_chance || (a->has_chance && a->chance != b->chance) ? "chance" : NULL;
    for (const struct field *key = a->type->keys; key && key->name && !name; key++) {
        for (const struct field *other = b->type->keys; key->shapes_draw && other && other->name; other++) {
            if (other->shapes_draw && strcmp(key->name, other->name) == 0 &&
                key_differs(key, a->args, other, b->args, &value))
                name = key->name;
        }
    }
    *out_of_memory |= value.failed;
    text_free(&value);
    return name;
}
