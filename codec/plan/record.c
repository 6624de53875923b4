#include "codec/plan/record.h"

#include <inttypes.h>

#include "codec/plan/every_draw.h"
#include "codec/plan/graph.h"
#include "codec/steps/decode_image.h"

feedfs_status record_parse(const struct plan *plan, struct slice bytes, struct record *record,
                           struct run *run)
{
    struct feature *found = arena_alloc(&run->scratch, plan->wanted.count * sizeof *found);
    if (UNLIKELY(!found))
        return error_nomem(run->err);
    record->found = found;
    return example_find(plan->wanted.finder, bytes, found, &run->scratch, run->err);
}

feedfs_status tensor_blame(const struct plan_tensor *tensor, feedfs_status status, feedfs_error *err)
{
    if (tensor->origin.column_count == 1)
        error_prefix(err, "feature \"%s\"", tensor->origin.columns[0].name.data);
    else
        error_prefix(err, "tensor \"%s\"", tensor->name);
    return status;
}

/* Only the last op writes to the destination, so that a row is written once. */
feedfs_status tensor_run_ops(const struct plan_tensor *tensor, size_t from, size_t to, void *destination,
                             struct value *value, struct run *run)
{
    for (size_t i = from; i < to; i++) {
        const struct op *op = &tensor->ops[i];
        bool last = i + 1 == to;
        if (run->shapes_only && op->flags & OP_SAME_SHAPE && !run->path)
            continue;
        run->destination = last ? destination : NULL;
        feedfs_status status = (op->run_for_next && !last ? op->run_for_next : op->run)(op, value, run);
        if (UNLIKELY(status != FEEDFS_OK))
            return tensor_blame(tensor, op_blame(op, status, run->err), run->err);
        stopwatch_lap(run->watch, op->stage);
    }
    return FEEDFS_OK;
}

/* The tensor's value after `ops` ops. */
static inline feedfs_status evaluate(const struct plan *plan, const struct plan_tensor *tensor, size_t ops,
                                     struct record *record, void *destination, struct value *value,
                                     struct run *run)
{
    if (UNLIKELY(tensor->shared))
        return graph_evaluate(plan, tensor, ops, record, destination, value, run);
    run->destination = ops == 0 ? destination : NULL;
    TRY(origin_read(&tensor->origin, record->found, record->number, value, run));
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

feedfs_status record_learn_jpegs(const struct plan *plan, struct record *record, struct run *run)
{
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++) {
        struct value files;
        if (!tensor->has_jpegs || !op_decodes_pictures(tensor->ops))
            continue;
        TRY(evaluate(plan, tensor, 0, record, NULL, &files, run));
        TRY(decode_image_learn(tensor->ops, &files, run));
    }
    return FEEDFS_OK;
}

feedfs_status record_compute(const struct plan *plan, const struct plan_tensor *tensor, struct record *record,
                             void *destination, struct value *value, struct run *run)
{
    return evaluate(plan, tensor, tensor->op_count, record, destination, value, run);
}

feedfs_status tensor_padded_length(const struct plan_tensor *tensor, uint64_t length, uint64_t *stored,
                                   feedfs_error *err)
{
    const struct spec_pad *pad = &tensor->spec->pad;
    uint64_t most = pad->to ? (uint64_t)pad->to : INT32_MAX;
    *stored = min_u64(length, most);
    if (LIKELY(length <= most) || (pad->truncate && pad->to))
        return FEEDFS_OK;
    error_format(err, FEEDFS_ERR_DATA, 0,
                 "its length, %" PRIu64 ", is past the %" PRIu64 " of `pad`; `truncate: true` would cut it",
                 length, most);
    return tensor_blame(tensor, FEEDFS_ERR_DATA, err);
}

void value_extents(const struct type *type, const struct value *value, uint32_t *extents)
{
    for (int axis = 0, axes = type_ragged_axes(type); axis < axes; axis++) {
        extents[axis] = 0;
        for (size_t i = 0; i < value->ragged[axis].count; i++)
            extents[axis] += value->ragged[axis].lengths[i];
    }
}

/* Digests the values, so that their encoding and the order of a record's keys do not matter. */
static feedfs_status digest_feature(struct feature feature, struct digest *digest, struct run *run)
{
    struct slice values = {feature.data, feature.size};
    while (feature.kind == FEATURE_BYTES && feature.size > 0) {
        TRY(feature_next_string(&feature, &values, run->err));
        digest_add(digest, values.data, values.size);
    }
    if (feature.kind == FEATURE_INT64) {
        size_t count = run->kernels->count_varints(feature.data, feature.size);
        int64_t *integers;
        TRY(op_allocate(run, count, sizeof *integers, &integers));
        if (!run->kernels->decode_varints(integers, count, feature.data, feature.size))
            return error_set(run->err, FEEDFS_ERR_DATA, "the encoding of the feature in `split` is broken");
        values = (struct slice){(const uint8_t *)integers, count * sizeof *integers};
    }
    if (feature.size > 0)
        digest_add(digest, values.data, values.size);
    return FEEDFS_OK;
}

static feedfs_status check_split(const struct plan *plan, struct slice bytes, const struct record *record,
                                 bool *kept, struct run *run)
{
    const struct spec_view *view = plan->view;
    struct digest digest = {0};
    if (view->split.by.data)
        TRY(digest_feature(record->found[wanted_index(&plan->wanted, view->split.by, false)], &digest, run));
    else
        digest_add(&digest, bytes.data, bytes.size);
    double place = (double)(digest.low >> 11) * 0x1p-53;
    *kept = place >= view->split.range[0] && place < view->split.range[1];
    return FEEDFS_OK;
}

/* Takes a copy of the record, since shared values made under `shapes_only` have no contents. */
static feedfs_status measure_tensors(const struct plan *plan, struct record record, uint32_t *extents,
                                     struct run *run)
{
    for (size_t i = 0; i < plan->tensor_count; i++) {
        const struct plan_tensor *tensor = &plan->tensors[i];
        struct value value;
        if (tensor->extent < 0 && !tensor->learned_shape)
            continue;
        run->shapes_only = true;
        feedfs_status status = evaluate(plan, tensor, tensor->shape_ops, &record, NULL, &value, run);
        run->shapes_only = false;
        TRY(status);
        if (tensor->extent >= 0)
            value_extents(&tensor->type, &value, extents + tensor->extent);
    }
    return FEEDFS_OK;
}

static feedfs_status check_packed_lengths(const struct plan *plan, const uint32_t *extents, feedfs_error *err)
{
    uint64_t first = tensor_length(&plan->tensors[0], extents);
    for (size_t i = 1; i < plan->tensor_count; i++) {
        uint64_t length = tensor_length(&plan->tensors[i], extents);
        if (length != first) {
            error_format(err, FEEDFS_ERR_DATA, 0,
                         "its length is %" PRIu64 " and that of \"%s\" is %" PRIu64
                         ", where `pack` needs one length",
                         length, plan->tensors[0].name, first);
            return tensor_blame(&plan->tensors[i], FEEDFS_ERR_DATA, err);
        }
    }
    return FEEDFS_OK;
}

/* Finds every error that a batch could meet, whatever it draws. No draw changes a padded length. */
static feedfs_status check_tensor(const struct plan *plan, const struct plan_tensor *tensor,
                                  struct record *record, struct run *run)
{
    struct value value;
    uint64_t stored;
    size_t ops = tensor->draws_can_fail ? tensor->fixed_ops : tensor->op_count;
    TRY(evaluate(plan, tensor, ops, record, NULL, &value, run));
    feedfs_status status = tensor->draws_can_fail ? check_every_draw(tensor, &value, run) : FEEDFS_OK;
    if (status != FEEDFS_OK)
        return tensor_blame(tensor, status, run->err);
    if (tensor->storage == STORAGE_PADDED)
        TRY(tensor_padded_length(tensor, value.ragged[0].lengths[0], &stored, run->err));
    return FEEDFS_OK;
}

feedfs_status record_inspect(const struct plan *plan, struct slice bytes, uint64_t number, bool thorough,
                             bool *kept, uint32_t *extents, struct run *run)
{
    const struct spec_view *view = plan->view;
    struct record record = {.number = number};
    *kept = true;
    TRY(record_parse(plan, bytes, &record, run));
    if (view->split.given)
        TRY(check_split(plan, bytes, &record, kept, run));
    if (*kept)
        TRY(measure_tensors(plan, record, extents, run));
    for (size_t i = 0; i < view->filter_count && *kept; i++) {
        uint64_t length = tensor_length(&plan->tensors[view->filters[i].tensor], extents);
        *kept = length >= view->filters[i].min_length && length <= view->filters[i].max_length;
    }
    if (*kept && plan->packed_length)
        TRY(check_packed_lengths(plan, extents, run->err));
    for (size_t i = 0; i < plan->tensor_count && *kept && thorough; i++)
        TRY(check_tensor(plan, &plan->tensors[i], &record, run));
    return FEEDFS_OK;
}
