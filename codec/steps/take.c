/* take: so many items from around one place on the first axis. */
#include "codec/steps/take.h"

#define MOST_ITEMS (1 << 24)

enum place { AT_FIRST, AT_CENTER, AT_RANDOM, AT_SPREAD, AT_STEP, AT_NOT_GIVEN };

struct take {
    uint64_t count; /* 0 is one item, without the axis */
    struct spec_number start;
    uint64_t stride;
    enum place at;
    bool zeros;
    uint64_t model_span; /* that of the step whose draws it repeats, if that differs from its own; else 0 */
    uint64_t survivors;  /* set by `compile`: how many of its items outlast the later steps that pick */
};

#define AT(member) FIELD_AT(struct take, member)

static const struct field keys[] = {
    {"count", &value_count, AT(count), .omit_zero = true, .low = 1, .high = MOST_ITEMS},
    {"start", &value_number, AT(start)},
    {"stride", &value_count, AT(stride), .low = 1, .high = INT32_MAX},
    {"at", &value_choice, AT(at), FIELD_WORDS("first", "center", "random", "spread", "step")},
    {"edge", &value_choice, AT(zeros), FIELD_WORDS("repeat", "zero")},
    {0},
};

static const char *check(const void *args)
{
    const struct take *take = args;
    if (!take->start.is_integer || take->start.integer < -INT32_MAX || take->start.integer > INT32_MAX)
        return "'start' must be a whole number from -2147483647 to 2147483647";
    if (take->at == AT_SPREAD && take->stride > 1)
        return "'at: spread' sets its own distances; remove 'stride'";
    return NULL;
}

/* From the first item to the last. */
static uint64_t span_of(const struct take *take)
{
    return saturating_difference(take->count, 1) * take->stride + 1;
}

static const char *settle(void *args, bool unrolls, const void *model)
{
    struct take *take = args;
    if (take->at == AT_NOT_GIVEN)
        take->at = unrolls ? AT_STEP : AT_FIRST;
    if (model && span_of(model) != span_of(take))
        take->model_span = span_of(model);
    return take->at == AT_STEP && !unrolls ? "'at: step' is for a view with 'unroll'" : NULL;
}

static void digest_take(const void *args, struct digest *digest)
{
    digest_add_number(digest, ((const struct take *)args)->model_span);
}

static unsigned more_flags(const void *args)
{
    const struct take *take = args;
    return (take->at == AT_RANDOM ? OP_RANDOM : 0) | (take->at == AT_STEP ? OP_BY_STEP : 0) |
           (take->zeros ? OP_BLANKS : 0);
}

static struct picks place_picks(const struct op *op, int64_t length, const struct run *run)
{
    const struct take *take = op->args;
    struct picks picks = {take->start.integer, (int64_t)take->stride, 1, .count = max_u64(take->count, 1)};
    if (run->sweep && op->flags & OP_VARIES) {
        picks.first = (int64_t)(run->sweep->turn * take->survivors) - take->zeros;
        picks.stride = 1;
        run->sweep->has_more |= picks.first + (int64_t)take->survivors < length;
    } else if (take->at == AT_STEP) {
        picks.first += run->step;
    } else if (take->at == AT_RANDOM) {
        struct rng rng = {op_draw_key(op, op->draw_part, run)};
        uint64_t span = take->model_span ? take->model_span : span_of(take);
        picks.first += (int64_t)rng_below(&rng, saturating_difference(length, span) + 1);
    } else if (take->at == AT_CENTER) {
        picks.first += (length - (int64_t)span_of(take)) >> 1; /* rounds down, also below 0 */
    } else if (take->at == AT_SPREAD && picks.count > 1) {
        picks.stride = length > 0 ? length - 1 : 0;
        picks.divisor = picks.count - 1;
    }
    return picks;
}

/* How many picks lie before `place`. */
static uint32_t picks_before(const struct picks *picks, int64_t place)
{
    if (place <= picks->first)
        return 0;
    if (picks->stride == 0)
        return picks->count;
    return min_u64(divide_up((place - picks->first) * picks->divisor, picks->stride), picks->count);
}

struct picks take_picks(const struct op *op, uint64_t length, const struct run *run)
{
    struct picks picks = place_picks(op, (int64_t)length, run);
    picks.real = (struct item_span){0, picks.count};
    if (((const struct take *)op->args)->zeros)
        picks.real = (struct item_span){picks_before(&picks, 0), picks_before(&picks, (int64_t)length)};
    return picks;
}

static feedfs_status apply(const struct op *op, struct value *value, struct run *run)
{
    const struct take *take = op->args;
    uint64_t length = value_length(&op->in, value);
    if (length == 0 && !(take->zeros && op->in.form == FORM_NUMBERS))
        return error_set(run->err, FEEDFS_ERR_DATA, "the list is empty, so there is no item to take");
    struct picks picks = take_picks(op, length, run);
    if (take->zeros)
        value->real = picks.real;
    if (op->in.form == FORM_STRINGS) /* they are blanked once they are decoded */
        picks.real = (struct item_span){0, picks.count};
    return picks_apply(op, picks, value, run);
}

void take_note_later_picks(struct program *program, struct op *op)
{
    struct op *earlier = op;
    while (earlier > program->ops && op->in.dims[0] != DIM_RAGGED) {
        earlier--;
        if (earlier->out.rank == 0 || (earlier->flags & OP_SELECTS && earlier->out.rank < earlier->in.rank) ||
            (earlier->axes.count && !earlier->type->draw && earlier->axes.of[0] != 0))
            return;
        if (earlier->flags & OP_SELECTS && earlier->flags & OP_VARIES) {
            struct take *take = earlier->args;
            take->survivors = min_u64(take->survivors, op->out.rank < op->in.rank ? 1 : op->out.dims[0]);
            op->flags |= OP_AFTER_SWEEP;
            return;
        }
    }
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    struct take *take = op->args;
    struct type *out = &op->out;
    TRY(picks_check_place(program, err));
    for (const struct op *earlier = program->ops; earlier < op && op->flags & OP_VARIES; earlier++) {
        if (earlier->flags & OP_SELECTS && earlier->flags & OP_VARIES)
            return error_set(
                err, FEEDFS_ERR_SPEC,
                "only one `take` of a tensor may be at `random` or `step`; give this one another "
                "`at`, such as first");
    }
    take->zeros |= program->marks_items;
    if (take->zeros && out->form == FORM_STRINGS)
        program->owes_blanks = op->step;
    out->dims[0] = (int64_t)take->count;
    if (take->count == 0) {
        memmove(out->dims, out->dims + 1, --out->rank * sizeof *out->dims);
        memmove(out->is_open, out->is_open + 1, out->rank * sizeof *out->is_open);
        program->is_picture &= out->form != FORM_NUMBERS || out->item_rank <= out->rank;
        out->item_rank = out->item_rank > out->rank ? out->rank : out->item_rank;
        program->from_list = false;
    }
    take->survivors = max_u64(take->count, 1);
    take_note_later_picks(program, op);
    return FEEDFS_OK;
}

const struct step_type step_take = {
    .name = "take",
    .keys = keys,
    STEP_ARGS(struct take, .start.is_integer = true, .stride = 1, .at = AT_NOT_GIVEN),
    .check = check,
    .settle = settle,
    .digest = digest_take,
    .takes = TAKES_LISTS,
    .effect = EFFECT_MOVES,
    .flags = OP_SELECTS | OP_MARKED,
    .more_flags = more_flags,
    .compile = compile,
    .apply = apply,
};

/* After a `take` without `count`, it works as if the one item had its axis. */
static feedfs_status blank(const struct op *op, struct value *value, struct run *run)
{
    const struct take *take = op->step->args;
    struct picks picks = {0, 1, 1, max_u64(take->count, 1), .real = value->real};
    if (picks.real.first == 0 && picks.real.end == picks.count)
        return FEEDFS_OK;
    struct op listed = *op;
    if (take->count == 0) {
        memmove(listed.in.is_open + 1, listed.in.is_open, listed.in.rank * sizeof *listed.in.is_open);
        memmove(listed.in.dims + 1, listed.in.dims, listed.in.rank++ * sizeof *listed.in.dims);
        listed.in.dims[0] = 1;
    }
    return picks_apply(&listed, picks, value, run);
}

void program_add_owed_blanks(struct program *program)
{
    /* It counts as costly so that the cache, which keeps no `real`, never comes before it. */
    static const struct step_type blanking = {
        .effect = EFFECT_MOVES, .flags = OP_SELECTS | OP_BLANKS | OP_COSTLY, .apply = blank};
    if (!program->owes_blanks || program_type(program)->form == FORM_STRINGS)
        return;
    program_add_op(program, &blanking, program->owes_blanks);
    program->owes_blanks = NULL;
}

static feedfs_status mark_items(const struct op *op, struct value *value, struct run *run)
{
    uint8_t *marks;
    value->count = value_length(&op->in, value);
    TRY(op_output(run, value->count, 1, &marks));
    value->items = memset(marks, true, value->count);
    return FEEDFS_OK;
}

static feedfs_status compile_marks(struct program *program, struct op *op, feedfs_error *err)
{
    (void)err;
    op->out.rank = 1;
    op->out.is_open[0] = false;
    op->out.item_rank = -1;
    program->marks_items = true;
    program->is_picture = false;
    return FEEDFS_OK;
}

struct step step_marking_items(int line)
{
    static const feedfs_dtype marks = FEEDFS_BOOL;
    static const struct step_type marking = {.name = "take",
                                             .takes = TAKES_LISTS,
                                             .gives = &marks,
                                             .effect = EFFECT_MOVES,
                                             .flags = OP_SELECTS,
                                             .compile = compile_marks,
                                             .apply = mark_items};
    return (struct step){.type = &marking, .line = line};
}
