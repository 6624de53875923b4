/* bucketize: how many of the rising bounds a value is not below. */
#include <math.h>

#include "codec/steps/program.h"

static const char *check(const void *args)
{
    const struct spec_numbers *bounds = args;
    for (size_t i = 1; i < bounds->count; i++)
        if (!number_is_below(bounds->items[i - 1], bounds->items[i]))
            return "each bound must be above the one before it";
    return NULL;
}

/* As in TensorFlow, float32 values meet bounds rounded to float32, and NaN is below none. */
static bool is_below(union wide x, feedfs_dtype dtype, const struct spec_number *bound)
{
    if (dtype_is_float(dtype))
        return x.real < (dtype == FEEDFS_FLOAT64 ? bound->real : (float)bound->real);
    __int128 whole = dtype == FEEDFS_UINT64 ? (__int128)x.natural : x.integer;
    if (bound->is_integer)
        return whole < bound->integer;
    return fabs(bound->real) < 0x1p65 ? whole < (__int128)ceil(bound->real) : bound->real > 0;
}

static feedfs_status apply(const struct op *op, struct value *value, struct run *run)
{
    const struct spec_numbers *bounds = op->args;
    feedfs_dtype dtype = op->in.dtype;
    union wide *items;
    TRY(cast_to_scratch(&items, dtype_widest(dtype), value, dtype, run));
    for (size_t i = 0; i < value->count; i++) {
        size_t low = 0, high = bounds->count;
        while (low < high) {
            size_t middle = (low + high) / 2;
            if (is_below(items[i], dtype, &bounds->items[middle]))
                high = middle;
            else
                low = middle + 1;
        }
        items[i].natural = low;
    }
    value->items = items;
    return FEEDFS_OK;
}

const struct step_type step_bucketize = {
    .name = "bucketize",
    STEP_LIST_KEY("bucketize"),
    .example = "[0, 10, 100]",
    .check = check,
    GIVES(FEEDFS_INT64),
    .effect = EFFECT_ORDERED,
    .flags = OP_SAME_SHAPE,
    .apply = apply,
};
