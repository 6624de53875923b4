#include "codec/steps/gates.h"

/* Sets a chance apart from the step's other draws, which it then leaves as they are. */
#define CHANCE_PART 1

static bool has_own_chance(const struct step_type *type)
{
    for (const struct field *key = type->keys; key && key->name; key++) {
        if (strcmp(key->name, "chance") == 0)
            return true;
    }
    return false;
}

static feedfs_status leave_out(struct parser *parser, const struct node **map, const char *key)
{
    struct node *rest;
    struct node_item *items;
    TRY(parser_allocate(parser, 1, sizeof *rest, (void *)&rest));
    TRY(parser_allocate(parser, (*map)->count, sizeof *items, (void *)&items));
    *rest = (struct node){.kind = NODE_MAP, .line = (*map)->line, .weight = (*map)->weight, .items = items};
    for (size_t i = 0; i < (*map)->count; i++) {
        if (!node_is((*map)->items[i].key, key))
            items[rest->count++] = (*map)->items[i];
    }
    *map = rest;
    return FEEDFS_OK;
}

feedfs_status step_read_chance(struct parser *parser, const struct node **node, struct step *step)
{
    static const struct field key = {"chance", &value_share, FIELD_AT(struct step, chance)};
    static const char *const other_names[] = {"p", "prob", "probability"};
    step->chance = step->type->usual_chance ?: 1;
    for (size_t i = 0; *node && i < COUNT_OF(other_names); i++) {
        if (node_find(*node, other_names[i]))
            return parser_fail(parser, (*node)->line, "unknown key '%s'; write 'chance'", other_names[i]);
    }
    const struct node *given = *node && !has_own_chance(step->type) ? node_find(*node, key.name) : NULL;
    if (given && !node_is_null(given))
        TRY(key.type->read(parser, &key, given, step));
    step->has_chance = step->chance < 1;
    return given ? leave_out(parser, node, key.name) : FEEDFS_OK;
}

static void print_type(const struct type *type, struct text *out)
{
    int64_t dims[MAX_RANK + 3];
    int rank = type->rank;
    memcpy(dims, type->dims, rank * sizeof *dims);
    if (type->form == FORM_PICTURES) {
        dims[rank++] = type->picture.size.height ?: DIM_RAGGED;
        dims[rank++] = type->picture.size.width ?: DIM_RAGGED;
        dims[rank] = type->picture.channels;
        rank += type->picture.channel_axis;
    }
    text_printf(out, "%s %s", dtype_name(type->dtype), dims_text(dims, (int)min_u64(rank, MAX_RANK)).chars);
}

static feedfs_status check_same_type(const struct op *op, const char *key, feedfs_error *err)
{
    bool moves_lengths = op->axes.count && !op->type->draw && type_ragged_axes(&op->in);
    if (op->flags & OP_SELECTS || op->in.form == FORM_STRINGS || moves_lengths)
        return error_set(err, FEEDFS_ERR_SPEC, "%s is for steps that keep shape and dtype, and this one %s",
                         key,
                         op->flags & OP_SELECTS ? "picks items"
                         : moves_lengths        ? "moves a variable axis"
                                                : "takes strings");
    struct text in = {0}, out = {0};
    print_type(&op->in, &in);
    print_type(&op->out, &out);
    feedfs_status status = in.failed || out.failed ? error_nomem(err) : FEEDFS_OK;
    if (status == FEEDFS_OK && !slice_equal(text_slice(&in), text_slice(&out)))
        status = error_set(err, FEEDFS_ERR_SPEC,
                           "%s is for steps that keep shape and dtype, and this one turns %s into %s%s", key,
                           in.data, out.data,
                           op->out.dtype == FEEDFS_FLOAT32 && op->in.dtype != FEEDFS_FLOAT32
                               ? "; `scale: 1` before it would make floats for every row"
                               : "");
    text_free(&in);
    text_free(&out);
    return status;
}

/* The op of the `one_of` that a step at that depth stands in. */
static const struct op *find_choice(const struct program *program, size_t depth)
{
    const struct op *op = &program->ops[program->op_count - 1];
    while (!op->type->branches || op->step->branch.depth + 1 != depth)
        op--;
    return op;
}

feedfs_status program_gate_step(struct program *program, const struct step *step, size_t first,
                                feedfs_error *err)
{
    struct gate *gates = arena_zeroed(program->memory, 2, sizeof *gates), *last = NULL;
    if (!gates)
        return error_nomem(err);
    if (step->branch.depth) {
        const struct op *choice = find_choice(program, step->branch.depth);
        *(last = gates) = (struct gate){choice->draw_part, step->branch.low, step->branch.high, choice->gate};
    }
    if (step->has_chance) {
        gates[1] = (struct gate){random_derive(step->draw_part, CHANCE_PART), 0, step->chance, last};
        last = &gates[1];
    }
    for (struct op *op = program->ops + first; op < program->ops + program->op_count; op++) {
        if (!op->type->name) /* it only prepares or checks, which every row needs */
            continue;
        TRY(check_same_type(op, step->has_chance ? "`chance`" : "`one_of`", err));
        op->gate = last;
        op->flags |= step_flags(step) & (OP_RANDOM | OP_BY_COPY);
    }
    return FEEDFS_OK;
}

bool op_is_chosen(const struct op *op, const struct run *run)
{
    struct op chosen = *op;
    if (op->gate && op->step->has_chance)
        chosen.gate = op->gate->outer;
    return op_happens(&chosen, run);
}
