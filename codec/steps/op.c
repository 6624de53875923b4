#include "codec/steps/op.h"

#include <inttypes.h>

#include "codec/steps/step.h"

void run_release(struct run *run)
{
    arena_free(&run->scratch);
    arena_free(&run->trials);
    arena_free(&run->temporary);
}

bool op_passes_gates(const struct op *op, const struct run *run)
{
    for (const struct gate *gate = op->gate; gate; gate = gate->outer) {
        double draw = rng_unit(&(struct rng){op_draw_key(op, gate->part, run)});
        if (draw < gate->low || draw >= gate->high)
            return false;
    }
    return true;
}

feedfs_status op_blame(const struct op *op, feedfs_status status, feedfs_error *err)
{
    if (status != FEEDFS_OK && op->step)
        error_prefix(err, "%s", op->step->type->name);
    return status;
}

feedfs_status op_allocate(struct run *run, uint64_t count, size_t item_size, void *pointer_out)
{
    uint64_t size = saturating_product(count, item_size);
    if (UNLIKELY(size >= MAX_VALUE_BYTES))
        return error_set(run->err, FEEDFS_ERR_DATA,
                         "%" PRIu64 " values of %zu bytes are past the limit of %" PRIu64
                         " GiB for one tensor of one record",
                         count, item_size, MAX_VALUE_BYTES >> 30);
    void *memory = arena_alloc(&run->scratch, size);
    if (UNLIKELY(!memory))
        return error_nomem(run->err);
    memcpy(pointer_out, &memory, sizeof memory);
    return FEEDFS_OK;
}

feedfs_status op_output(struct run *run, uint64_t count, size_t item_size, void *pointer_out)
{
    uint64_t size = saturating_product(count, item_size);
    if (!run->destination || size > run->destination_size || size >= MAX_VALUE_BYTES)
        return op_allocate(run, count, item_size, pointer_out);
    memcpy(pointer_out, &run->destination, sizeof run->destination);
    return FEEDFS_OK;
}
