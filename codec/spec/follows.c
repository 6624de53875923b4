/* The tensor key `follows`: which tensor leads, and what of it the follower's step depends on. */
#include "codec/spec/parts.h"
#include "codec/steps/follow.h"

static feedfs_status read_follows(struct parser *parser, const struct field *field, const struct node *node,
                                  void *owner)
{
    struct step *step;
    TRY(parser_allocate(parser, 1, sizeof *step, (void *)&step));
    *(const struct step **)field_place(field, owner) = step;
    return follow_read(parser, node, step);
}

static void print_follows(const struct field *field, const void *owner, struct text *out)
{
    const struct step *step = *(const struct step *const *)field_place(field, owner);
    if (step)
        follow_print(step->args, out);
}

const struct field_type spec_follows_type = {read_follows, print_follows};

const struct follow *spec_tensor_follow(const struct spec_tensor *tensor)
{
    return step_follow(steps_find_follow(tensor->steps, tensor->step_count));
}

const struct spec_tensor *spec_tensor_base(const struct spec_view *view, const struct spec_tensor *tensor)
{
    return tensor->from_tensor.data ? spec_find_tensor(view, (const char *)tensor->from_tensor.data) : NULL;
}

/* Two tensors that are made from one have been through its steps alike. */
static size_t count_shared_steps(const struct spec_view *view, const struct spec_tensor *tensor,
                                 const struct spec_tensor *leader)
{
    for (const struct spec_tensor *base = spec_tensor_base(view, tensor); base;
         base = spec_tensor_base(view, base)) {
        for (const struct spec_tensor *other = leader; other; other = spec_tensor_base(view, other)) {
            if (other == base)
                return base->step_count;
        }
    }
    return 0;
}

static void take_moves(struct follow *follow, const struct spec_tensor *leader)
{
    for (const struct step *step = leader->steps; step < leader->steps + leader->step_count; step++) {
        bool draws = step_draw_kind(step) == DRAW_MOVES;
        if (!draws && !step->type->motions)
            continue;
        follow->is_random |= draws;
        step_add_digest(&follow->moves, step);
        DIGEST_ADD_NUMBERS(&follow->moves, step->draw_part, draws && step->by_copy, step->branch.depth);
    }
    const struct spec_pad *pad = &leader->pad;
    if (follow->as < FOLLOW_BOXES || !pad->given || leader->hidden)
        return;
    DIGEST_ADD_NUMBERS(&follow->moves, pad->on_left, pad->truncate, leader->channels_first);
    for (int level = 0; level < MAX_RAGGED; level++)
        DIGEST_ADD_NUMBERS(&follow->moves, pad_size(&pad->to, level), pad_size(&pad->max, level),
                           pad_size(&pad->multiple, level));
}

/* Whether the leader has the same fixed crop or resize, after the steps that the two share. */
static bool is_repeated(const struct step *step, const struct spec_tensor *leader, size_t shared_steps)
{
    struct digest own = {0};
    step_add_digest(&own, step);
    for (size_t i = shared_steps; i < leader->step_count && step->type->motions; i++) {
        struct digest other = {0};
        step_add_digest(&other, &leader->steps[i]);
        if (digest_equal(own, other))
            return true;
    }
    return false;
}

static feedfs_status check_pair(struct parser *parser, const struct spec_tensor *tensor,
                                const struct spec_tensor *leader, const struct follow *follow)
{
    int line = tensor->follows->line;
    const struct follow *earlier = spec_tensor_follow(tensor), *further = spec_tensor_follow(leader);
    if (earlier)
        return parser_fail(parser, line,
                           "it already follows '%.80s', through 'from_tensor'; start it from the feature",
                           earlier->tensor.data);
    if (further)
        return parser_fail(parser, line, "'%s' follows '%.80s' itself, so follow that one", leader->name,
                           further->tensor.data);
    if (tensor->part_count || leader->part_count || tensor->from_record || leader->from_record)
        return parser_fail(parser, line,
                           "'follows' is for tensors that read features; with 'concat', let the parts follow "
                           "and be followed");
    for (size_t i = follow->shared_steps; i < tensor->step_count && follow->as <= FOLLOW_LABELS; i++) {
        if (step_draw_kind(&tensor->steps[i]) == DRAW_MOVES ||
            is_repeated(&tensor->steps[i], leader, follow->shared_steps))
            return parser_fail(parser, tensor->steps[i].line,
                               "its own %s would take it out of line with '%s', whose crops and flips "
                               "'follows' already repeats; remove the step",
                               tensor->steps[i].type->name, leader->name);
    }
    if (tensor->step_count == MAX_STEPS)
        return parser_fail(parser, line, "'follows' counts as a step, and the limit is %d", MAX_STEPS);
    return FEEDFS_OK;
}

feedfs_status spec_add_follow(struct parser *parser, const struct spec_view *view, struct spec_tensor *tensor,
                              size_t leader_index)
{
    const struct spec_tensor *leader = &view->tensors[leader_index];
    struct follow *follow = arena_copy(parser->memory, tensor->follows->args, sizeof *follow);
    struct step *steps;
    if (!follow)
        return error_nomem(parser->err);
    follow->leader_index = leader_index;
    follow->shared_steps = count_shared_steps(view, tensor, leader);
    TRY(check_pair(parser, tensor, leader, follow));
    take_moves(follow, leader);
    TRY(parser_allocate(parser, tensor->step_count + 1, sizeof *steps, (void *)&steps));
    for (size_t i = 0; i < tensor->step_count; i++)
        steps[i] = tensor->steps[i];
    steps[tensor->step_count] = *tensor->follows;
    steps[tensor->step_count++].args = follow;
    tensor->steps = steps;
    return FEEDFS_OK;
}
