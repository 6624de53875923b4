#include "codec/plan/record.h"

#include <inttypes.h>

#include "codec/plan/concat.h"
#include "codec/plan/copies.h"
#include "codec/plan/frames.h"
#include "codec/plan/graph.h"
#include "codec/steps/decode_image.h"
#include "codec/steps/edits.h"

feedfs_status record_parse(const struct plan *plan, struct slice bytes, struct record *record,
                           struct run *run)
{
    struct feature *found = arena_alloc(&run->scratch, (plan->wanted.count + 1) * sizeof *found);
    if (UNLIKELY(!found))
        return error_nomem(run->err);
    record->found = found;
    return wanted_find(&plan->wanted, bytes, found, &run->scratch, run->err);
}

feedfs_status tensor_blame(const struct plan_tensor *tensor, feedfs_status status, feedfs_error *err)
{
    if (tensor->origin.column_count == 1)
        error_prefix(err, "feature \"%s\"", tensor->origin.columns[0].name.data);
    else
        error_prefix(err, "tensor \"%s\"", tensor->name);
    return status;
}

/* Runs op *at together with the edits after it, and moves *at to the last op that this settled. */
static feedfs_status run_edits(const struct plan_tensor *tensor, size_t *at, size_t to, struct value *value,
                               struct run *run)
{
    size_t end = tensor->has_copies && *at < tensor->copied_ops ? min_u64(to, tensor->copied_ops) : to, done;
    TRY(edits_run_fused(&tensor->ops[*at], end - *at, &done, value, run));
    *at += done - 1;
    return FEEDFS_OK;
}

/* Only the last op writes to the destination, so that a row is written once. */
feedfs_status tensor_run_ops(const struct plan_tensor *tensor, size_t from, size_t to, void *destination,
                             struct value *value, struct run *run)
{
    for (size_t i = from; i < to; i++) {
        if (UNLIKELY(tensor->has_copies) && i == tensor->copied_ops && to == tensor->op_count)
            return copies_make(tensor, destination, value, run);
        if (UNLIKELY(run->frame_keeper) && i == tensor->fixed_ops && tensor->frame_ops &&
            tensor->frame_ops <= to) {
            TRY(tensor_make_frames(tensor, value, run));
            i = tensor->frame_ops - 1;
            continue;
        }
        const struct op *op = &tensor->ops[i];
        bool last = i + 1 == to;
        if ((run->shapes_only && op->flags & OP_SAME_SHAPE && !run->path) || !op_happens(op, run))
            continue;
        run->destination = last ? destination : NULL;
        feedfs_status status = op->type->edits
                                   ? run_edits(tensor, &i, to, value, run)
                                   : (op->run_for_next && !last ? op->run_for_next : op->run)(op, value, run);
        if (UNLIKELY(status != FEEDFS_OK))
            return tensor_blame(tensor, op_blame(op, status, run->err), run->err);
        stopwatch_lap(run->watch, op->stage);
    }
    return FEEDFS_OK;
}

feedfs_status tensor_read(const struct plan_tensor *tensor, struct record *record, struct value *value,
                          struct run *run)
{
    if (UNLIKELY(tensor->origin.concat))
        return concat_read(tensor, record, value, run);
    return origin_read(&tensor->origin, record->found, record->number, value, run);
}

/* The tensor's value after `ops` ops. */
static inline feedfs_status evaluate(const struct plan *plan, const struct plan_tensor *tensor, size_t ops,
                                     struct record *record, void *destination, struct value *value,
                                     struct run *run)
{
    if (UNLIKELY(tensor->shared))
        return graph_evaluate(plan, tensor, ops, record, destination, value, run);
    run->destination = ops == 0 ? destination : NULL;
    TRY(tensor_read(tensor, record, value, run));
    stopwatch_lap(run->watch, STAGE_PARSE);
    return ops == 0 ? FEEDFS_OK : tensor_run_ops(tensor, 0, ops, destination, value, run);
}

feedfs_status record_decode_cached(const struct plan *plan, struct record *record, struct run *run)
{
    struct value *values = arena_alloc(&run->scratch, plan->cached_count * sizeof *values);
    if (UNLIKELY(!values))
        return error_nomem(run->err);
    for (size_t i = 0; i < plan->cached_count; i++)
        TRY(evaluate(plan, plan->cached[i], plan->cached[i]->cached_ops, record, NULL, &values[i], run));
    record->cached = values;
    return FEEDFS_OK;
}

feedfs_status record_sweep(const struct plan *plan, struct record *record, sweep_turn *turn, struct run *run)
{
    if (!record->cached)
        TRY(record_decode_cached(plan, record, run));
    record->shared = NULL;
    struct arena held = run->scratch;
    struct sweep sweep = {.has_more = true};
    feedfs_status status = FEEDFS_OK;
    run->scratch = (struct arena){.meter = held.meter};
    run->sweep = &sweep;
    for (; status == FEEDFS_OK && sweep.has_more; sweep.turn++) {
        sweep.has_more = false;
        arena_reset(&run->scratch);
        status = turn(plan, *record, run);
    }
    run->sweep = NULL;
    arena_free(&run->scratch);
    run->scratch = held;
    return status;
}

feedfs_status record_learn_jpegs(const struct plan *plan, struct record *record, struct run *run)
{
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++) {
        struct value files;
        if (!tensor->is_used || !tensor->has_jpegs || !op_decodes_pictures(tensor->ops))
            continue;
        TRY(evaluate(plan, tensor, 0, record, NULL, &files, run));
        TRY(decode_image_learn(tensor->ops, &files, run));
    }
    return FEEDFS_OK;
}

feedfs_status record_compute(const struct plan *plan, const struct plan_tensor *tensor, size_t ops,
                             struct record *record, void *destination, struct value *value, struct run *run)
{
    return evaluate(plan, tensor, ops, record, destination, value, run);
}

feedfs_status tensor_check_length(const struct plan_tensor *tensor, uint64_t length, uint64_t most,
                                  const char *key, feedfs_error *err)
{
    if (LIKELY(length <= most) || tensor->spec->pad.truncate)
        return FEEDFS_OK;
    error_format(err, FEEDFS_ERR_DATA, 0,
                 "its length, %" PRIu64 ", is past the %" PRIu64 " of `%s`; %s would cut it", length, most,
                 key, tensor->storage == STORAGE_PACKED ? "`pad: {truncate: true}`" : "`truncate: true`");
    return tensor_blame(tensor, FEEDFS_ERR_DATA, err);
}

feedfs_status tensor_check_padding(const struct plan_tensor *tensor, const struct value *value,
                                   feedfs_error *err)
{
    uint32_t longest[MAX_RAGGED];
    tensor_extents(tensor, value, longest);
    for (int level = 0, levels = type_ragged_axes(&tensor->type); level < levels; level++)
        TRY(tensor_check_length(tensor, longest[level], spec_pad_limit(&tensor->spec->pad, level), "pad",
                                err));
    return FEEDFS_OK;
}

void tensor_extents(const struct plan_tensor *tensor, const struct value *value, uint32_t *extents)
{
    bool pads = tensor->storage == STORAGE_PADDED;
    for (int level = 0, levels = type_ragged_axes(&tensor->type); level < levels; level++) {
        struct ragged ragged = value->ragged[level];
        uint32_t extent = 0;
        for (size_t i = 0; i < ragged.count; i++)
            extent = pads ? max_u64(extent, ragged.lengths[i]) : extent + ragged.lengths[i];
        extents[level] = extent;
    }
}
