#include "codec/plan/every_draw.h"

#include "codec/plan/ranges.h"
#include "codec/steps/program.h"

/* This limit decides which records are kept, so changing it changes users' rows. */
#define MOST_DRAWS_TRIED 256

struct trial {
    const struct op *ops; /* from the first random one */
    size_t op_count;
    uint64_t draws; /* of all the ops together */
    struct reach reach[MAX_OPS];
};

/* The digits of `number` are the draws of the ops. Also fills in `draws` and `reach`. */
static feedfs_status try_draw(struct trial *trial, uint64_t number, struct value value, struct run *run)
{
    arena_reset(&run->scratch);
    trial->draws = 1;
    for (size_t i = 0; i < trial->op_count; i++) {
        const struct op *op = &trial->ops[i];
        struct reach reach = trial->reach[i] = op_reach(op, &value);
        run->numbered_draw = (struct dice){{number % reach.draws}, reach.draws};
        feedfs_status status = op_blame(op, op->run(op, &value, run), run->err);
        if (status == FEEDFS_ERR_DATA && op->out.form == FORM_NUMBERS)
            error_prefix(run->err, "some draws fail");
        TRY(status);
        number /= reach.draws;
        trial->draws = saturating_product(trial->draws, reach.draws);
    }
    return FEEDFS_OK;
}

/* One draw finds every error that depends on sizes. The ranges then clear most records in one pass. They can
 * fail on a value that no draw gives, so if the draws are few, each is tried before the record counts as bad.
 */
static feedfs_status judge(struct trial *trial, const struct value *value, struct run *run)
{
    TRY(try_draw(trial, 0, *value, run));
    feedfs_status status = ranges_check(trial->ops, trial->op_count, trial->reach, value, run);
    if (status != FEEDFS_ERR_DATA)
        return status;
    if (trial->draws > MOST_DRAWS_TRIED) {
        error_prefix(run->err, "some draws may fail");
        return status;
    }
    for (uint64_t number = 1; number < trial->draws; number++)
        TRY(try_draw(trial, number, *value, run));
    return FEEDFS_OK;
}

feedfs_status check_every_draw(const struct plan_tensor *tensor, const struct value *value, struct run *run)
{
    struct trial trial = {.ops = tensor->ops + tensor->drawn_ops,
                          .op_count = tensor->op_count - tensor->drawn_ops};
    /* The record and `value` live in the scratch memory, and each draw needs some that it can reset. */
    struct arena held = run->scratch;
    run->scratch = run->trials;
    run->scratch.meter = held.meter;
    run->destination = NULL;
    feedfs_status status = judge(&trial, value, run);
    run->numbered_draw = (struct dice){0};
    run->trials = run->scratch;
    run->scratch = held;
    return status;
}
