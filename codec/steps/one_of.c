/* one_of: draws which of its steps a row goes through. Those have ops of their own; see gates.h. */
#include <math.h>

#include "codec/steps/program.h"

struct one_of {
    struct step_list list;
    struct spec_numbers weights; /* none is all alike */
};

static feedfs_status read_list(struct parser *parser, const struct field *field, const struct node *node,
                               void *owner)
{
    const char *name = parser->step;
    parser->step = NULL;
    TRY(steps_read(parser, node, field_place(field, owner)));
    parser->step = name;
    return FEEDFS_OK;
}

static void print_list(const struct field *field, const void *owner, struct text *out)
{
    const struct step_list *list = field_place(field, owner);
    for (size_t i = 0; i < list->count; i++) {
        if (list->steps[i].branch.depth)
            continue;
        text_add(out, i ? ", " : "[");
        step_print(&list->steps[i], out);
    }
    text_add(out, list->count ? "]" : "");
}

static size_t count_branches(const struct one_of *choice)
{
    size_t count = 0;
    for (size_t i = 0; i < choice->list.count; i++)
        count += choice->list.steps[i].branch.depth == 0;
    return count;
}

static double weight_before(const struct one_of *choice, size_t branch)
{
    double sum = 0;
    for (size_t i = 0; i < branch; i++)
        sum += choice->weights.count ? choice->weights.items[i].real : 1;
    return sum;
}

/* Where the draws that choose that branch start. */
static double share_before(const struct one_of *choice, size_t branch)
{
    return weight_before(choice, branch) / weight_before(choice, count_branches(choice));
}

static const char *check(const void *args)
{
    const struct one_of *choice = args;
    if (choice->list.count == 0)
        return "'steps' must list at least one step";
    if (choice->weights.count && choice->weights.count != count_branches(choice))
        return "'weights' must have one number for each of its 'steps'";
    double total = weight_before(choice, count_branches(choice));
    bool is_sound = total > 0 && isfinite(total);
    for (size_t i = 0; i < choice->weights.count; i++)
        is_sound &= choice->weights.items[i].real >= 0;
    return is_sound ? NULL : "'weights' must be finite, not negative and not all 0";
}

static size_t branches(const void *args, struct step *out)
{
    const struct one_of *choice = args;
    for (size_t i = 0, branch = 0; out && i < choice->list.count; i++) {
        out[i] = choice->list.steps[i];
        if (out[i].branch.depth++ == 0) {
            out[i].branch.low = share_before(choice, branch);
            out[i].branch.high = share_before(choice, ++branch);
        }
    }
    return choice->list.count;
}

/* The gates of its steps read the same number. */
static feedfs_status draw_branch(const struct op *op, const int64_t *shape, struct dice dice,
                                 struct draw *draw, feedfs_error *err)
{
    (void)shape, (void)err;
    double place = rng_unit(&dice.rng);
    for (draw->numbers[0] = 0; place >= share_before(op->args, draw->numbers[0] + 1);)
        draw->numbers[0]++;
    return FEEDFS_OK;
}

static void describe(const struct op *op, const struct draw *draw, struct text *json)
{
    (void)op;
    text_printf(json, ", \"chosen\": %" PRId64, draw->numbers[0]);
}

static feedfs_status pass_on(const struct op *op, struct value *value, struct run *run)
{
    (void)op, (void)value, (void)run;
    return FEEDFS_OK;
}

static const struct field keys[] = {
    {"steps", &(const struct field_type){read_list, print_list}, FIELD_AT(struct one_of, list),
     .required = true},
    {"weights", &value_numbers, FIELD_AT(struct one_of, weights), .shapes_draw = true},
    {0},
};

const struct step_type step_one_of = {
    .name = "one_of",
    .keys = keys,
    STEP_ARGS(struct one_of, .list.count = 0),
    .example = "{steps: [random_flip, random_flip: {axes: [0]}]}",
    .check = check,
    .branches = branches,
    .takes = TAKES_ANYTHING,
    .effect = EFFECT_MOVES,
    .flags = OP_RANDOM | OP_SAME_SHAPE,
    .draw = draw_branch,
    .describe = describe,
    .apply = pass_on,
};
