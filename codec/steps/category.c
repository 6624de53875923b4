/* Strings and integers to category ids: hash and lookup. */
#include "codec/base/decimal.h"
#include "codec/steps/cast.h"
#include "codec/steps/program.h"
#include "codec/steps/vocabulary.h"

/* util::Fingerprint64. FarmHash has only a C++ header, but this function's calling convention is C's. */
uint64_t farmhash_fingerprint(const uint8_t *bytes, size_t size) __asm__("_ZN4util13Fingerprint64EPKcm");

static uint64_t bucket_of(struct slice text, uint64_t buckets)
{
    return farmhash_fingerprint(text.data, text.size) % buckets;
}

static feedfs_status look_up(const struct spec_step *step, struct slice text, uint64_t *id, struct run *run)
{
    int64_t found = vocabulary_find(step->vocabulary, text);
    if (found < 0 && step->oov_buckets == 0)
        return error_set(run->err, FEEDFS_ERR_DATA, "\"%.*s\" is not in %s, and oov_buckets is 0",
                         (int)min_u64(text.size, 100), text.data, step->vocabulary_file);
    *id =
        found >= 0 ? (uint64_t)found : vocabulary_size(step->vocabulary) + bucket_of(text, step->oov_buckets);
    return FEEDFS_OK;
}

static feedfs_status run_category(const struct op *op, struct value *value, struct run *run)
{
    const struct spec_step *step = op->step;
    const struct slice *strings = value->items;
    bool is_unsigned = op->in.dtype == FEEDFS_UINT64;
    int64_t *integers = NULL;
    uint8_t *out, digits[DECIMAL_SIZE];
    if (op->in.form == FORM_NUMBERS)
        TRY(cast_to_scratch(&integers, is_unsigned ? FEEDFS_UINT64 : FEEDFS_INT64, value, op->in.dtype, run));
    TRY(op_output(run, value->count, sizeof(int64_t), &out));
    for (size_t i = 0, column = 0; i < value->count; i++) {
        struct slice text = !integers     ? strings[i]
                            : is_unsigned ? decimal_unsigned(digits, integers[i])
                                          : decimal_signed(digits, integers[i]);
        uint64_t id;
        if (step->kind == STEP_HASH) {
            id = bucket_of(text, step->numbers.items[column].integer);
            column = column + 1 == step->numbers.count ? 0 : column + 1;
        } else {
            TRY(look_up(step, text, &id, run));
        }
        store_u64(out + i * sizeof id, id);
    }
    value->items = out;
    return FEEDFS_OK;
}

feedfs_status compile_lookup(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    struct type out = program->type;
    if (out.form == FORM_NUMBERS && dtype_is_float(out.dtype))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "it takes strings or integers, and these are %s; try bucketize",
                         dtype_name(out.dtype));
    out.form = FORM_NUMBERS;
    out.dtype = FEEDFS_INT64;
    program_add(program, step, run_category, NULL, &out, OP_SAME_SHAPE | OP_COSTLY | step_lane_flag(step),
                STAGE_TRANSFORM);
    return FEEDFS_OK;
}

feedfs_status compile_hash(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    TRY(check_last_axis(&step->numbers, type_last_dim(&program->type), err));
    return compile_lookup(program, step, err);
}
