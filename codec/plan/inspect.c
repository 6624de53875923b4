/* Looks at a record for the record table: whether it is kept, its extents, and whether it is bad. */
#include <inttypes.h>

#include "codec/plan/every_draw.h"
#include "codec/plan/keys.h"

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

static feedfs_status find_key(const struct plan *plan, const struct plan_tensor *tensor,
                              struct record *record, struct keyed *keyed, struct run *run)
{
    struct value value;
    TRY(record_evaluate(plan, tensor, record, NULL, 0, &value, run));
    *keyed = key_of_value(tensor, &value);
    return FEEDFS_OK;
}

static feedfs_status check_values(const struct plan *plan, struct record *record, bool *kept, struct run *run)
{
    for (size_t i = 0; i < plan->view->filter_count && *kept; i++) {
        const struct plan_filter *filter = &plan->filters[i];
        struct keyed keyed;
        if (!spec_filter_is_by_value(filter->spec))
            continue;
        TRY(find_key(plan, filter->tensor, record, &keyed, run));
        *kept = filter_keeps_value(filter, keyed);
    }
    return FEEDFS_OK;
}

static feedfs_status measure_tensor(const struct plan *plan, const struct plan_tensor *tensor,
                                    struct record *record, uint32_t *extents, struct run *run)
{
    struct value value;
    if (tensor->extent < 0 && !(tensor->is_used && tensor->learned_shape))
        return FEEDFS_OK;
    run->shapes_only = true;
    feedfs_status status = record_compute(plan, tensor, tensor->shape_ops, record, NULL, &value, run);
    run->shapes_only = false;
    if (status == FEEDFS_OK && tensor->extent >= 0)
        tensor_extents(tensor, &value, extents + tensor->extent);
    return status;
}

/* `take` and a crop fail on a list that is too short, which `unroll` or a `filter` may be there to leave out.
 * So then their lengths are looked at first. The record has no values yet, and those made here have no
 * contents. */
static feedfs_status check_lengths(const struct plan *plan, struct record record, bool *kept,
                                   uint32_t *extents, struct run *run)
{
    if (plan->unrolled) {
        TRY(measure_tensor(plan, plan->unrolled, &record, extents, run));
        *kept = tensor_length(plan->unrolled, extents) > 0;
    }
    for (size_t i = 0; i < plan->tensor_count && *kept && !plan->needs_lengths; i++)
        TRY(measure_tensor(plan, &plan->tensors[i], &record, extents, run));
    for (size_t i = 0; i < plan->view->filter_count && *kept; i++) {
        const struct plan_filter *filter = &plan->filters[i];
        if (spec_filter_is_by_value(filter->spec))
            continue;
        if (plan->needs_lengths)
            TRY(measure_tensor(plan, filter->tensor, &record, extents, run));
        uint64_t length = tensor_length(filter->tensor, extents);
        *kept = length >= filter->spec->min_length && length <= filter->spec->max_length;
    }
    for (size_t i = 0; i < plan->tensor_count && *kept && plan->needs_lengths; i++)
        TRY(measure_tensor(plan, &plan->tensors[i], &record, extents, run));
    return FEEDFS_OK;
}

static feedfs_status check_packed_length(const struct plan *plan, const struct plan_tensor *tensor,
                                         const uint32_t *extents, feedfs_error *err)
{
    const struct plan_lane *lane = &plan->lanes[tensor->lane];
    uint64_t length = tensor_length(tensor, extents), first = tensor_length(lane->tensor, extents);
    if (length == first)
        return plan->view->pack.whole ? tensor_check_length(tensor, length, lane->length, "pack", err)
                                      : FEEDFS_OK;
    error_format(err, FEEDFS_ERR_DATA, 0,
                 "its length is %" PRIu64 " and that of \"%s\" is %" PRIu64 ", where `pack` needs one length",
                 length, lane->tensor->name, first);
    return tensor_blame(tensor, FEEDFS_ERR_DATA, err);
}

feedfs_status record_check_fit(const struct plan *plan, const uint32_t *extents, feedfs_error *err)
{
    const struct spec_bucket *bucket = &plan->view->bucket;
    for (size_t i = 0; i < plan->tensor_count && plan->lane_count; i++) {
        if (!plan->tensors[i].hidden)
            TRY(check_packed_length(plan, &plan->tensors[i], extents, err));
    }
    for (size_t i = 0; i < bucket->by_count && bucket->max_values; i++) {
        const struct plan_tensor *tensor = plan->bucket_by[i];
        uint64_t width = tensor_padded_width(tensor, 0, tensor_length(tensor, extents));
        if (width <= bucket->max_values)
            continue;
        error_format(err, FEEDFS_ERR_DATA, 0,
                     "it takes %" PRIu64 " values, and `max_values` gives a batch %" PRIu64
                     "; a `filter` or `pad: {max, truncate}` would bound it",
                     width, bucket->max_values);
        return tensor_blame(tensor, FEEDFS_ERR_DATA, err);
    }
    return FEEDFS_OK;
}

/* Finds every error that a batch could meet, whatever it draws on pictures. Those change no length. */
static feedfs_status check_tensor(const struct plan *plan, const struct plan_tensor *tensor,
                                  struct record *record, struct run *run)
{
    struct value value;
    if (tensor->hidden && !tensor->is_part)
        return FEEDFS_OK;
    size_t ops = tensor->draws_can_fail ? tensor->drawn_ops : tensor->op_count;
    TRY(record_value_after(plan, tensor, ops, record, NULL, &value, run));
    feedfs_status status = tensor->draws_can_fail ? check_every_draw(tensor, &value, run) : FEEDFS_OK;
    if (status != FEEDFS_OK)
        return tensor_blame(tensor, status, run->err);
    if (tensor->storage != STORAGE_PADDED)
        return FEEDFS_OK;
    if (ops < tensor->op_count && tensor->shape_ops > ops)
        TRY(tensor_run_ops(tensor, ops, tensor->shape_ops, NULL, &value, run));
    return tensor_check_padding(tensor, &value, run->err);
}

static feedfs_status check_turn(const struct plan *plan, struct record record, struct run *run)
{
    for (size_t i = 0; i < plan->tensor_count; i++) {
        if (!run->sweep || run->sweep->turn == 0 || plan->tensors[i].varies)
            TRY(check_tensor(plan, &plan->tensors[i], &record, run));
    }
    return FEEDFS_OK;
}

feedfs_status record_inspect(const struct plan *plan, struct slice bytes, uint64_t number, bool thorough,
                             bool *kept, uint32_t *extents, struct run *run)
{
    struct record record = {.number = number};
    *kept = true;
    TRY(record_parse(plan, bytes, &record, run));
    struct record unmade = record;
    if (plan->view->split.given)
        TRY(check_split(plan, bytes, &record, kept, run));
    TRY(check_values(plan, &record, kept, run));
    if (*kept)
        TRY(check_lengths(plan, unmade, kept, extents, run));
    if (!*kept)
        return FEEDFS_OK;
    TRY(record_check_fit(plan, extents, run->err));
    if (plan->balanced) {
        struct keyed keyed;
        TRY(find_key(plan, plan->balanced, &record, &keyed, run));
        memcpy(extents + plan->extent_count - 2, &keyed.key, sizeof keyed.key);
    }
    if (!thorough)
        return FEEDFS_OK;
    return plan->sweeps ? record_sweep(plan, &record, check_turn, run) : check_turn(plan, record, run);
}
