/* Compiles one tensor's steps. */
#include <stdlib.h>

#include "codec/plan/blend.h"
#include "codec/plan/compile.h"
#include "codec/plan/copies.h"
#include "codec/plan/leader.h"
#include "codec/plan/ranges.h"
#include "codec/steps/erase.h"
#include "codec/steps/learn.h"
#include "codec/steps/rescale.h"

/* On failure, sets *line to the step's. */
static feedfs_status add_steps(struct program *program, const struct step *steps, size_t count, int *line,
                               feedfs_error *err)
{
    for (size_t i = 0; i < count; i++) {
        feedfs_status status = program_add_step(program, &steps[i], err);
        if (status != FEEDFS_OK) {
            *line = steps[i].line;
            error_prefix(err, "%s", steps[i].type->name);
            return status;
        }
    }
    return FEEDFS_OK;
}

struct first_values {
    const struct origin *origin;
    const struct first_features *features;
};

static feedfs_status read_first_value(const void *state, size_t record, struct value *value, struct run *run)
{
    const struct first_values *first = state;
    return origin_read(first->origin, first_features_row(first->features, record), 0, value, run);
}

static feedfs_status collect_examples(struct program *program, struct run *run, feedfs_error *err)
{
    struct slice *examples = arena_zeroed(&run->scratch, MAX_EXAMPLES, sizeof *examples);
    if (!examples)
        return error_nomem(err);
    program->examples = examples;
    for (size_t i = 0; i < program->records.count && program->example_count < MAX_EXAMPLES; i++) {
        struct value value;
        feedfs_status status = read_first_value(program->records.state, i, &value, run);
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
    for (int axis = type->rank - type->item_rank; axis < type->rank; axis++) {
        if (type->dims[axis] == DIM_RAGGED)
            return false;
    }
    return channels <= 4 && channels != 2;
}

static bool has_channel_axis(const struct type *type)
{
    if (type->form == FORM_PICTURES)
        return type->picture.channel_axis;
    int own_axes = type->item_rank < 0 ? type->rank : type->item_rank;
    return own_axes > 2;
}

static bool is_one_small_picture(const struct type *type)
{
    if (type->form == FORM_PICTURES)
        return type->rank == 0 && type->picture.channels <= MAX_DEFERRED_CHANNELS;
    return looks_like_picture(type) && type->rank <= type->item_rank;
}

/* The GPU's kernel takes one uint8 picture a row to floats, by at most a product and then a quotient. It
 * `can_move` the bytes too, which is of no gain unless they are made there. */
static bool gpu_can_finish(const struct type *type, const struct picture_finish *ending, bool can_move)
{
    if (!is_one_small_picture(type) || type->dtype != FEEDFS_UINT8 || ending->erasures)
        return false;
    if (can_move && ending->dtype == FEEDFS_UINT8)
        return ending->rescale_count == 0;
    if (!dtype_is_float(ending->dtype) || ending->dtype == FEEDFS_FLOAT64)
        return false;
    if (ending->rescale_count > 2 || (ending->channels_first && !has_channel_axis(type)))
        return false;
    for (size_t i = 0; i < ending->rescale_count; i++) {
        const struct rescale_terms *terms = step_rescale_terms(&ending->rescales[i]);
        bool divides = terms->divisors.count > 0, is_second = i == 1;
        if (ending->rescale_count == 2 && divides != is_second)
            return false;
        if (!has_channel_axis(type) && (terms->operands.count > 1 || terms->divisors.count > 1))
            return false;
    }
    return true;
}

/* A tensor's ending is the rescales after its last other step, its layout and its dtype. Pictures get all of
 * it in one pass. */
static feedfs_status add_ending(struct program *program, const struct picture_finish *ending, int *line,
                                feedfs_error *err)
{
    if (program_type(program)->form == FORM_PICTURES || ending->channels_first)
        return program_add_finish(program, ending, err);
    TRY(add_steps(program, ending->rescales, ending->rescale_count, line, err));
    if (program_type(program)->dtype != ending->dtype)
        program_add_cast(program, NULL, ending->dtype);
    return FEEDFS_OK;
}

/* A key of the tensor that strings cannot have, or NULL. */
static const char *key_for_numbers(const struct spec_tensor *spec)
{
    if (spec->dtype != DTYPE_NOT_GIVEN && spec->dtype != FEEDFS_UINT8)
        return "dtype";
    if (spec->pad.given)
        return "pad";
    return spec->channels_first ? "layout" : NULL;
}

/* One size in `pad` goes to every variable axis, also to channels or a box's corners that a feature counts.
 */
static feedfs_status warn_of_padded_channels(struct program *program, const struct spec_pad *pad,
                                             feedfs_error *err)
{
    const struct type *type = program_type(program);
    struct usual_shape usual;
    if (program->warning || program->pads_by_axis || type->form != FORM_NUMBERS || type_ragged_axes(type) < 2)
        return FEEDFS_OK;
    TRY(program_learn_shape(program, &usual, err));
    for (int axis = 0; axis < type->rank; axis++) {
        int64_t size = usual.dims[axis],
                width = (int64_t)round_up(pad->to.of[0] ?: size, pad->multiple.of[0]);
        if (!type_is_open(type, axis) || usual.varies[axis] || size > MOST_CHANNELS || width <= size)
            continue;
        struct text warning = {0};
        text_printf(&warning,
                    "axis %d is %" PRId64 " in all the first records, and `pad` makes it %" PRId64
                    "; give `pad` a list with an entry for each variable axis of %s",
                    axis, size, width, dims_text(type->dims, type->rank).chars);
        program->warned_step = NULL;
        program->warning = text_keep(&warning, program->memory);
        return program->warning ? FEEDFS_OK : error_nomem(err);
    }
    return FEEDFS_OK;
}

/* Whether something may need the first axis to stay variable. */
static bool keeps_length(const struct plan_tensor *tensor, const struct spec_view *view)
{
    bool is_named = false;
    for (size_t i = 0; i < view->bucket.by_count; i++)
        is_named |= &view->tensors[view->bucket.by[i].index] == tensor->spec;
    for (size_t i = 0; i < view->filter_count; i++)
        is_named |= &view->tensors[view->filters[i].tensor.index] == tensor->spec;
    return is_named || tensor->hidden || view->pack.given;
}

/* Adds the steps before the tensor's ending, and puts the others into that. */
static feedfs_status add_body(struct plan_tensor *tensor, struct program *program,
                              struct picture_finish *ending, int *line, feedfs_error *err)
{
    const struct spec_tensor *spec = tensor->spec;
    ending->erasures =
        erasures_that_can_wait(spec->steps, spec->step_count, tensor->hidden ? DTYPE_NOT_GIVEN : spec->dtype);
    size_t end = spec->step_count - ending->erasures, body = end;
    while (body > 0 && step_rescale_terms(&spec->steps[body - 1]))
        ending->rescales = &spec->steps[--body];
    ending->rescale_count = end - body;
    TRY(add_steps(program, spec->steps, body, line, err));
    tensor->is_string = program_type(program)->form == FORM_STRINGS;
    if (tensor->is_string) {
        TRY(add_steps(program, ending->rescales, ending->rescale_count, line,
                      err)); /* each refuses strings */
        TRY(program_add_string_bytes(program, tensor->hidden ? NULL : key_for_numbers(spec), err));
    }
    program->erasures_wait = ending->erasures > 0;
    TRY(add_steps(program, spec->steps + end, ending->erasures, line, err));
    return spec->is_followed ? leader_take_pictures(program, err) : FEEDFS_OK;
}

static feedfs_status compile_program(struct plan_tensor *tensor, const struct spec_view *view,
                                     struct program *program, unsigned flags, struct text *why_no_parcels,
                                     int *line, feedfs_error *err)
{
    const struct spec_tensor *spec = tensor->spec;
    struct picture_finish ending = {.channels_first = spec->channels_first && !tensor->hidden};
    TRY(add_body(tensor, program, &ending, line, err));

    unsigned asked_flags = flags;
    flags = blend_limit_flags(&view->blend, tensor->name, flags);
    if (asked_flags & ~flags & PLAN_WITH_PARCELS && program->has_jpegs)
        text_add(why_no_parcels, "`blend` mixes its pixels");
    bool pads_pictures = false;
    if (flags & PLAN_FOR_DEVICE)
        TRY(program_pads_pictures(program, &pads_pictures, err));
    if (pads_pictures)
        flags &= ~PLAN_FOR_DEVICE;
    TRY(program->pads ? warn_of_padded_channels(program, &spec->pad, err)
                      : program_settle_axes(program, keeps_length(tensor, view), err));

    struct type before = *program_type(program);
    feedfs_dtype from_steps = ending.rescale_count ? FEEDFS_FLOAT32 : before.dtype;
    ending.dtype = spec->dtype == DTYPE_NOT_GIVEN || tensor->hidden ? from_steps : spec->dtype;
    bool has_parcels =
        flags & PLAN_WITH_PARCELS &&
        parcel_can_carry(program, spec, gpu_can_finish(&before, &ending, true), why_no_parcels);
    tensor->deferred = has_parcels || (flags & PLAN_FOR_DEVICE && gpu_can_finish(&before, &ending, false));
    tensor->casts_after_blend = spec->is_blended && !tensor->owner && !tensor->deferred &&
                                blend_precedes_cast(from_steps, ending.dtype);
    struct picture_finish on_host =
        tensor->deferred ? (struct picture_finish){.dtype = FEEDFS_UINT8} : ending;
    on_host.dtype = tensor->casts_after_blend ? from_steps : on_host.dtype;
    TRY(add_ending(program, &on_host, line, err));
    if (tensor->casts_after_blend)
        program_add_cast(program, NULL, ending.dtype);
    if (spec->copies)
        TRY(copies_compile(tensor, program, err));
    tensor->type = *program_type(program);
    tensor->parcel_row = has_parcels ? parcel_row_bytes(program) : 0;

    struct picture_traits traits = {has_channel_axis(&before), &ending};
    bool is_picture = program->is_picture || looks_like_picture(&before);
    tensor->metadata =
        tensor_metadata(tensor, is_picture ? &traits : NULL, text_slice(why_no_parcels), program->memory);
    return tensor->metadata && !why_no_parcels->failed ? FEEDFS_OK : error_nomem(err);
}

/* Sets what depends on the ops that vary between a record's rows. */
static void find_varying_ops(struct plan_tensor *tensor)
{
    tensor->fixed_ops = tensor->drawn_ops = tensor->op_count;
    for (size_t i = tensor->op_count; i-- > 0;) {
        const struct op *op = &tensor->ops[i];
        if (op->flags & OP_VARIES)
            tensor->fixed_ops = i;
        if (op->flags & OP_RANDOM && !(op->flags & OP_SELECTS))
            tensor->drawn_ops = i;
        tensor->length_varies |= op->flags & OP_VARIES && op->flags & OP_SELECTS;
    }
    tensor->varies |= tensor->fixed_ops < tensor->op_count;
    tensor->length_varies &= type_ragged_axes(&tensor->type) > 0;
}

/* Sets `draws_can_fail`. */
static feedfs_status weigh_draws(struct plan_tensor *tensor, struct run *run, feedfs_error *err)
{
    const struct op *ops = tensor->ops + tensor->drawn_ops;
    size_t count = tensor->op_count - tensor->drawn_ops;
    struct reach reach[MAX_OPS];
    for (size_t i = 0; i < count; i++)
        reach[i] = op_reach(&ops[i], NULL);
    feedfs_status status = count ? ranges_check(ops, count, reach, NULL, run) : FEEDFS_OK;
    tensor->draws_can_fail = status == FEEDFS_ERR_DATA;
    return status == FEEDFS_ERR_NOMEM ? error_nomem(err) : FEEDFS_OK;
}

feedfs_status tensor_compile_steps(struct plan_tensor *tensor, const struct spec_view *view,
                                   const struct first_features *features, unsigned flags,
                                   struct shared_tables *tables, struct arena *memory, int *line,
                                   feedfs_error *err)
{
    struct run run = {.kernels = kernels_best(), .scratch.meter = memory->meter};
    struct program *program = calloc(1, sizeof *program);
    if (!program)
        return error_nomem(err);
    const struct spec_tensor *spec = tensor->spec;
    program->from_list = spec->feature_list;
    program->size_features = tensor->origin.sizes;
    program->leader = tensor->origin.leader ? &tensor->origin.leader->leader : NULL;
    program->is_followed = spec->is_followed;
    program->steps_end = spec->steps + spec->step_count;
    program->skips_bad_records = view->skip_errors;
    program->pads = spec->pad.given && !tensor->hidden && !view->pack.given;
    program->pads_by_axis = spec_pad_axes(&spec->pad) > 1;
    program->learns_sizes_early = flags & PLAN_EARLIER_SAMPLES;
    program->records.read = read_first_value;
    program->records.state = &(struct first_values){&tensor->origin, features};
    program->records.count = tensor->origin.concat ? 0 : features->count;
    program->tables = tables;
    program->memory = memory;
    program->scratch = &run.scratch;
    program->start = tensor->origin.type;

    struct text why_no_parcels = {0};
    feedfs_status status = FEEDFS_OK;
    if (program->start.form == FORM_STRINGS && tensor->spec->step_count > 0)
        status = collect_examples(program, &run, err);
    if (status == FEEDFS_OK)
        status = compile_program(tensor, view, program, flags, &why_no_parcels, line, err);
    if (status == FEEDFS_OK) {
        tensor->ops = arena_copy(memory, program->ops, program->op_count * sizeof *program->ops);
        status = tensor->ops ? FEEDFS_OK : error_nomem(err);
    }
    if (status == FEEDFS_OK) {
        tensor->op_count = program->op_count;
        tensor->has_jpegs = program->has_jpegs;
        tensor->decoding = program->decoding ? program->decoding : tensor->decoding;
        tensor->learned_shape = program->learned_shape;
        tensor->is_picture = program->is_picture;
        tensor->holds_indices = program->holds_indices;
        tensor->frees_sizes = program->frees_sizes;
        tensor->warning = program->warning;
        tensor->warning_line = program->warned_step ? program->warned_step->line : spec->line;
        find_varying_ops(tensor);
        status = program->marks_items ? FEEDFS_OK : weigh_draws(tensor, &run, err);
    }
    text_free(&why_no_parcels);
    run_release(&run);
    free(program);
    return status;
}
