/* Compiles one tensor's steps. */
#include <stdlib.h>

#include "codec/plan/compile.h"
#include "codec/plan/ranges.h"

#define MAX_EXAMPLES 64

enum takes { TAKES_NUMBERS, TAKES_STRINGS, TAKES_PICTURES, TAKES_EITHER };

static const struct {
    step_compiler *compile;
    enum takes takes;
} compilers[STEP_KIND_COUNT] = {
    [STEP_DECODE_RAW] = {compile_decode_raw, TAKES_STRINGS},
    [STEP_DECODE_TENSOR] = {compile_decode_tensor, TAKES_STRINGS},
    [STEP_DECODE_WAV] = {compile_decode_wav, TAKES_STRINGS},
    [STEP_INFLATE] = {compile_inflate, TAKES_STRINGS},
    [STEP_DECODE_IMAGE] = {compile_decode_image, TAKES_STRINGS},
    [STEP_RESIZE] = {compile_geometry, TAKES_PICTURES},
    [STEP_CENTER_CROP] = {compile_geometry, TAKES_PICTURES},
    [STEP_RANDOM_CROP] = {compile_geometry, TAKES_PICTURES},
    [STEP_RANDOM_RESIZED_CROP] = {compile_geometry, TAKES_PICTURES},
    [STEP_RANDOM_FLIP] = {compile_geometry, TAKES_PICTURES},
    [STEP_SCALE] = {compile_rescale, TAKES_NUMBERS},
    [STEP_NORMALIZE] = {compile_rescale, TAKES_NUMBERS},
    [STEP_LOG1P] = {compile_log1p, TAKES_NUMBERS},
    [STEP_ADD] = {compile_arithmetic, TAKES_NUMBERS},
    [STEP_MOD] = {compile_arithmetic, TAKES_NUMBERS},
    [STEP_CLIP] = {compile_arithmetic, TAKES_NUMBERS},
    [STEP_BUCKETIZE] = {compile_bucketize, TAKES_NUMBERS},
    [STEP_ONE_HOT] = {compile_one_hot, TAKES_NUMBERS},
    [STEP_MULTI_HOT] = {compile_multi_hot, TAKES_NUMBERS},
    [STEP_HASH] = {compile_hash, TAKES_EITHER},
    [STEP_LOOKUP] = {compile_lookup, TAKES_EITHER},
};

bool step_takes_strings(enum step_kind kind)
{
    return compilers[kind].takes == TAKES_STRINGS;
}

static bool is_rescale(const struct spec_step *step)
{
    return step->kind == STEP_SCALE || step->kind == STEP_NORMALIZE;
}

static feedfs_status compile_step(struct program *program, const struct spec_step *step, feedfs_error *err)
{
    enum takes takes = compilers[step->kind].takes;
    if (program->type.form == FORM_PICTURES && takes != TAKES_PICTURES)
        TRY(compile_picture_finish(program, &(struct picture_finish){.dtype = program->type.dtype}, err));
    if (program->type.form == FORM_STRINGS && takes != TAKES_STRINGS && takes != TAKES_EITHER)
        return error_set(err, FEEDFS_ERR_SPEC, "it gets byte strings; put %s before it",
                         takes == TAKES_PICTURES ? "decode_image or decode_raw"
                                                 : "decode_raw, hash or lookup");
    if (program->type.form != FORM_STRINGS && takes == TAKES_STRINGS)
        return error_set(err, FEEDFS_ERR_SPEC, "it takes byte strings, and gets %s numbers",
                         dtype_name(program->type.dtype));
    return compilers[step->kind].compile(program, step, err);
}

static feedfs_status compile_range(struct program *program, size_t from, size_t to, int *line,
                                   feedfs_error *err)
{
    for (size_t i = from; i < to; i++) {
        const struct spec_step *step = &program->tensor->steps[i];
        feedfs_status status = compile_step(program, step, err);
        if (status != FEEDFS_OK) {
            *line = step->line;
            error_prefix(err, "%s", step_name(step->kind));
            return status;
        }
    }
    return FEEDFS_OK;
}

static feedfs_status collect_examples(struct program *program, const struct origin *origin,
                                      const struct first_features *features, struct run *run,
                                      feedfs_error *err)
{
    struct slice *examples = arena_zeroed(&run->scratch, MAX_EXAMPLES, sizeof *examples);
    if (!examples)
        return error_nomem(err);
    program->examples = examples;
    for (size_t i = 0; i < features->count && program->example_count < MAX_EXAMPLES; i++) {
        struct value value;
        feedfs_status status =
            origin_read(origin, features->found + i * features->wanted->count, 0, &value, run);
        if (status == FEEDFS_ERR_NOMEM)
            return error_nomem(err);
        if (status == FEEDFS_OK && value.count > 0)
            examples[program->example_count++] = *(const struct slice *)value.items;
    }
    return FEEDFS_OK;
}

/* Raw bytes that have a picture's shape are shown as one, and may cross to a GPU as one. */
static bool looks_like_picture(const struct type *type)
{
    if (type->form != FORM_NUMBERS || type->dtype != FEEDFS_UINT8 || type->item_rank < 2 ||
        type->item_rank > 3)
        return false;
    int64_t channels = type->item_rank == 3 ? type_last_dim(type) : 1;
    return type->dims[type->rank - type->item_rank] != DIM_RAGGED && channels <= 4 && channels != 2;
}

/* The GPU's kernel takes one uint8 picture a row through at most a scale and then a normalize, to floats. */
static bool gpu_can_finish(const struct type *type, const struct picture_finish *tail)
{
    bool pictures = type->form == FORM_PICTURES;
    bool channel_axis = pictures ? type->picture.channel_axis : type->item_rank == 3;
    if (pictures ? type->rank > 0 : !looks_like_picture(type) || type->rank > type->item_rank)
        return false;
    if (pictures && type->picture.channels > MAX_DEFERRED_CHANNELS)
        return false;
    if (type->dtype != FEEDFS_UINT8 || !dtype_is_float(tail->dtype) || tail->dtype == FEEDFS_FLOAT64)
        return false;
    if (tail->rescale_count > 2 || (tail->channels_first && !channel_axis))
        return false;
    for (size_t i = 0; i < tail->rescale_count; i++) {
        const struct spec_step *step = &tail->rescales[i];
        if (tail->rescale_count == 2 && step->kind != (i == 0 ? STEP_SCALE : STEP_NORMALIZE))
            return false;
        if (!channel_axis && (step->numbers.count > 1 || step->std.count > 1))
            return false;
    }
    return true;
}

/* The rescales at the end, the layout and the dtype: for pictures, all in one pass. */
static feedfs_status compile_tail(struct program *program, const struct picture_finish *tail, int *line,
                                  feedfs_error *err)
{
    if (program->type.form == FORM_PICTURES || tail->channels_first)
        return compile_picture_finish(program, tail, err);
    size_t end = program->tensor->step_count;
    TRY(compile_range(program, end - tail->rescale_count, end, line, err));
    if (program->type.dtype != tail->dtype)
        compile_cast(program, NULL, tail->dtype);
    return FEEDFS_OK;
}

static feedfs_status compile_string_ending(struct plan_tensor *tensor, struct program *program,
                                           feedfs_error *err)
{
    const struct spec_tensor *spec = tensor->spec;
    const char *key = spec->pad.given ? "pad" : spec->channels_first ? "layout" : NULL;
    if (spec->has_dtype && spec->dtype != FEEDFS_UINT8)
        key = "dtype";
    if (key)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "`%s` does not apply to byte strings; add a step such as decode_raw", key);
    tensor->is_string = true;
    return compile_string_bytes(program, err);
}

static feedfs_status compile_program(struct plan_tensor *tensor, struct program *program, bool for_device,
                                     int *line, feedfs_error *err)
{
    const struct spec_tensor *spec = tensor->spec;
    size_t body = spec->step_count;
    while (body > 0 && is_rescale(&spec->steps[body - 1]))
        body--;
    TRY(compile_range(program, 0, body, line, err));
    if (program->type.form == FORM_STRINGS) {
        TRY(compile_range(program, body, spec->step_count, line, err));
        TRY(compile_string_ending(tensor, program, err));
    }

    struct type before = program->type;
    struct picture_finish tail = {body < spec->step_count ? spec->steps + body : NULL,
                                  spec->step_count - body, spec->channels_first,
                                  body < spec->step_count ? FEEDFS_FLOAT32 : before.dtype};
    tail.dtype = spec->has_dtype ? spec->dtype : tail.dtype;
    tensor->deferred = for_device && gpu_can_finish(&before, &tail);
    TRY(compile_tail(program, tensor->deferred ? &(struct picture_finish){.dtype = FEEDFS_UINT8} : &tail,
                     line, err));

    bool is_picture = program->is_picture || looks_like_picture(&before);
    bool channel_axis = before.form == FORM_PICTURES
                            ? before.picture.channel_axis
                            : (before.item_rank < 0 ? before.rank : before.item_rank) > 2;
    tensor->metadata = tensor_metadata(tensor, is_picture, channel_axis, &tail, program->memory);
    return tensor->metadata ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status weigh_draws(struct plan_tensor *tensor, struct run *run, feedfs_error *err)
{
    while (tensor->fixed_ops < tensor->op_count && !(tensor->ops[tensor->fixed_ops].flags & OP_RANDOM))
        tensor->fixed_ops++;
    const struct op *ops = tensor->ops + tensor->fixed_ops;
    size_t count = tensor->op_count - tensor->fixed_ops;
    struct geometry_reach reach[MAX_OPS];
    for (size_t i = 0; i < count; i++)
        reach[i] = geometry_reach(&ops[i], NULL);
    feedfs_status status = count ? ranges_check(ops, count, reach, NULL, run) : FEEDFS_OK;
    tensor->draws_can_fail = status == FEEDFS_ERR_DATA;
    return status == FEEDFS_ERR_NOMEM ? error_nomem(err) : FEEDFS_OK;
}

feedfs_status tensor_compile_steps(struct plan_tensor *tensor, const struct first_features *features,
                                   bool for_device, struct arena *memory, int *line, feedfs_error *err)
{
    struct run run = {.kernels = kernels_best(), .scratch.meter = memory->meter};
    struct program *program = calloc(1, sizeof *program);
    if (!program)
        return error_nomem(err);
    program->tensor = tensor->spec;
    program->memory = memory;
    program->scratch = &run.scratch;
    program->type = tensor->origin.type;

    feedfs_status status = FEEDFS_OK;
    if (program->type.form == FORM_STRINGS && tensor->spec->step_count > 0)
        status = collect_examples(program, &tensor->origin, features, &run, err);
    if (status == FEEDFS_OK)
        status = compile_program(tensor, program, for_device, line, err);
    if (status == FEEDFS_OK) {
        tensor->ops = arena_copy(memory, program->ops, program->op_count * sizeof *program->ops);
        status = tensor->ops ? FEEDFS_OK : error_nomem(err);
    }
    if (status == FEEDFS_OK) {
        tensor->op_count = program->op_count;
        tensor->type = program->type;
        tensor->decoding = program->decoding;
        tensor->learned_shape = program->learned_shape;
        status = weigh_draws(tensor, &run, err);
    }
    run_release(&run);
    free(program);
    return status;
}
