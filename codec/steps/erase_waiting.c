/* random_erase after a tensor's last rescales. Pictures are finished straight into the row and erased there,
 * with the bytes that the steps would give one by one. */
#include "codec/steps/erase.h"
#include "codec/steps/pictures.h"
#include "codec/steps/rescale.h"

/* No value is refused on the way to floats, so it does not matter that the erased ones are finished too. */
size_t erasures_that_can_wait(const struct step *steps, size_t count, feedfs_dtype dtype)
{
    size_t first = count;
    while (first > 0 && steps[first - 1].type == &step_random_erase && !steps[first - 1].branch.depth)
        first--;
    bool ends_in_floats = dtype == DTYPE_NOT_GIVEN || dtype_is_float(dtype);
    return ends_in_floats && first > 0 && step_rescale_terms(&steps[first - 1]) ? count - first : 0;
}

static feedfs_status leave_waiting(const struct op *op, struct value *value, struct run *run)
{
    (void)op, (void)value, (void)run;
    return FEEDFS_OK;
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    return erase_compile(program, op, FEEDFS_FLOAT32, err);
}

const struct step_type step_waiting_erasure = {
    .name = "random_erase",
    .takes = TAKES_PICTURES,
    .effect = EFFECT_MOVES,
    .compile = compile,
    .draw = erase_draw,
    .describe = erase_describe,
    .apply = leave_waiting,
};

feedfs_status erasures_finish(const struct op *finish, size_t count, const struct erasable *target,
                              struct run *run)
{
    const struct op *op = finish;
    while (count > 0)
        count -= (--op)->run == leave_waiting;
    for (; op < finish; op++) {
        struct draw draw = {0};
        if (op->run != leave_waiting || !op_happens(op, run))
            continue;
        TRY(picture_draw(op, target->size, &draw, run, run->err));
        TRY(erase_region(op, &draw, FEEDFS_FLOAT32, target, run));
    }
    return FEEDFS_OK;
}
