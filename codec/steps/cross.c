/* cross, as tf.sparse.cross_hashed. It hashes a last axis of integers, in which a string stands as its
 * fingerprint. */
#include "codec/steps/program.h"

#define HASH_KEY UINT64_C(0xDECAFCAFFE) /* TensorFlow's default */

static uint64_t fold_high_bits(uint64_t x)
{
    return x ^ x >> 47;
}

/* TensorFlow's FingerprintCat64. */
static uint64_t join_hashes(uint64_t hash, uint64_t next)
{
    const uint64_t odd = UINT64_C(0xc6a4a7935bd1e995);
    hash = (hash ^ odd ^ fold_high_bits(next * odd) * odd) * odd;
    return fold_high_bits(fold_high_bits(hash) * odd);
}

static feedfs_status apply(const struct op *op, struct value *value, struct run *run)
{
    uint64_t buckets = *(const uint64_t *)op->args, columns = type_last_dim(&op->in), *items = NULL;
    uint8_t *out;
    if (!run->shapes_only)
        TRY(cast_to_scratch(&items, dtype_widest(op->in.dtype), value, op->in.dtype, run));
    value->count /= columns;
    TRY(op_output(run, value->count, sizeof(int64_t), &out));
    value->items = out;
    for (size_t i = 0; items && i < value->count; i++) {
        uint64_t hash = HASH_KEY;
        for (size_t column = 0; column < columns; column++)
            hash = join_hashes(hash, *items++);
        store_u64(out + i * sizeof hash, hash % buckets);
    }
    return FEEDFS_OK;
}

static feedfs_status compile(struct program *program, struct op *op, feedfs_error *err)
{
    if (type_last_dim(&op->in) == DIM_RAGGED)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "it needs a list of features in `from`, such as [city, device]");
    op->out.rank--;
    op->out.item_rank = -1;
    program->is_picture = false;
    return FEEDFS_OK;
}

static feedfs_status bound(const struct op *op, size_t lane, struct wide_values *ends, struct run *run)
{
    (void)lane, (void)run;
    return bound_by_count(ends, *(const uint64_t *)op->args);
}

const struct step_type step_cross = {
    .name = "cross",
    .keys =
        (const struct field[]){{"cross", &value_count, .size = sizeof(uint64_t), .low = 1, .high = INT64_MAX},
                               {0}},
    STEP_ARGS(uint64_t, 0),
    .example = "1000000",
    .takes = TAKES_COMBINATIONS,
    GIVES(FEEDFS_INT64),
    .effect = EFFECT_REPLACES,
    .flags = OP_COSTLY,
    .compile = compile,
    .apply = apply,
    .bound = bound,
};
