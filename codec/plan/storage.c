/* How tensors lie in a batch, and which of their lengths the record table must keep for that. */
#include <inttypes.h>

#include "codec/plan/compile.h"
#include "codec/steps/pictures.h"

static feedfs_status settle_pad_value(struct plan_tensor *tensor, feedfs_error *err)
{
    feedfs_dtype dtype = tensor->type.dtype;
    if (!number_store(tensor->pad_value, dtype, &tensor->spec->pad.value))
        return error_set(err, FEEDFS_ERR_SPEC, "the pad value does not fit %s", dtype_name(dtype));
    return FEEDFS_OK;
}

/* For a tensor that has `pad` and no variable axis. A step may have fixed the size without the spec's saying
 * so. */
static feedfs_status refuse_pad(const struct plan_tensor *tensor, feedfs_error *err)
{
    for (const struct op *op = tensor->ops; op < tensor->ops + tensor->op_count; op++) {
        if (op_holds_picture_size(op))
            return error_set(
                err, FEEDFS_ERR_SPEC,
                "%s needs pictures of one size here, which leaves nothing to pad; remove `pad`, and if "
                "their sizes differ, put a step such as resize: {size: [224, 224]} or center_crop "
                "before it",
                op->step->type->name);
    }
    return error_set(err, FEEDFS_ERR_SPEC, "`pad` needs a variable shape, such as `shape: [-1]`");
}

static feedfs_status check_shape(const struct spec_pack *pack, const struct plan_tensor *tensor,
                                 feedfs_error *err)
{
    bool padded = tensor->spec->pad.given;
    if (pack->given && (tensor->type.rank == 0 || tensor->levels > 1 || (padded && !pack->whole) ||
                        tensor->origin.source == ORIGIN_PRESENCE))
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "under `pack` every tensor is a sequence along its first axis, such as `shape: [-1]`, "
            "without %s`present` or another variable axis; `output: false` keeps one out of the batch",
            pack->whole ? "" : "`pad`, ");
    if (padded && !pack->given && tensor->levels == 0)
        return refuse_pad(tensor, err);
    int listed = spec_pad_axes(&tensor->spec->pad), variable = type_ragged_axes(&tensor->type);
    if (padded && listed && listed != variable)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "`pad` lists %d sizes, and the shape %s has %d variable %s; give one for each",
                         listed, dims_text(tensor->type.dims, tensor->type.rank).chars, variable,
                         variable == 1 ? "axis" : "axes");
    return FEEDFS_OK;
}

feedfs_status tensor_settle_storage(const struct plan *plan, struct plan_tensor *tensor, feedfs_error *err)
{
    const struct type *type = &tensor->type;
    if (tensor->hidden)
        return FEEDFS_OK;
    for (int axis = 0; axis < type->rank; axis++)
        tensor->levels = type->dims[axis] == DIM_RAGGED ? axis + 1 : tensor->levels;
    TRY(check_shape(&plan->view->pack, tensor, err));

    tensor->storage = tensor->levels ? STORAGE_RAGGED : STORAGE_FIXED;
    if (tensor->spec->pad.given) {
        tensor->storage = STORAGE_PADDED;
        TRY(settle_pad_value(tensor, err));
    }
    if (plan->view->pack.given) {
        tensor->storage = STORAGE_PACKED;
        tensor->levels = 1;
    }
    tensor->unit = saturating_product(type_items_from(type, tensor->levels), dtype_size(type->dtype));
    if (tensor->parcel_row) {
        tensor->storage = STORAGE_PARCELS;
        tensor->unit = tensor->parcel_row;
    } else if (tensor->unit >= MAX_VALUE_BYTES) {
        return error_set(err, FEEDFS_ERR_SPEC, "one row is past the limit of %" PRIu64 " GiB",
                         MAX_VALUE_BYTES >> 30);
    }
    return FEEDFS_OK;
}

/* Has the record table keep the tensor's extents. */
static feedfs_status index_extents(struct plan *plan, const struct plan_tensor *indexed, feedfs_error *err)
{
    struct plan_tensor *tensor = &plan->tensors[indexed - plan->tensors];
    if (tensor->extent >= 0 || type_ragged_axes(&tensor->type) == 0)
        return FEEDFS_OK;
    if (tensor->length_varies)
        return spec_fail(
            plan->view, tensor->spec->line, err,
            "the size of \"%s\" depends on which items `take` picks, so no batch's size would be "
            "known; take them `at: first`, or take one without `count` and `pad` it to a length",
            tensor->name);
    tensor->extent = (int)plan->extent_count;
    plan->extent_count += type_ragged_axes(&tensor->type);
    return FEEDFS_OK;
}

static feedfs_status index_length(struct plan *plan, const struct plan_tensor *tensor, const char *key,
                                  int line, feedfs_error *err)
{
    if (tensor->has_copies)
        return spec_fail(
            plan->view, line, err,
            "`%s` goes by the first axis, which in \"%s\" is that of `copies`; name a tensor with "
            "`output: false` that reads the same feature",
            key, tensor->name);
    if (tensor->type.rank == 0 || tensor->type.dims[0] != DIM_RAGGED)
        return spec_fail(plan->view, line, err,
                         "`%s` needs a tensor whose length varies, and \"%s\" has none; try `shape: [-1]`",
                         key, tensor->name);
    return index_extents(plan, tensor, err);
}

/* The tensors of a lane have one length. record_inspect compares those that vary. */
static feedfs_status check_lane(const struct plan *plan, size_t lane, feedfs_error *err)
{
    const struct plan_tensor *fixed = NULL, *cut = NULL;
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++) {
        if (tensor->hidden || tensor->lane != lane)
            continue;
        enum truncate truncate = tensor->spec->pad.truncate;
        cut = !cut && truncate ? tensor : cut;
        if (truncate && truncate != cut->spec->pad.truncate)
            return spec_fail(
                plan->view, tensor->spec->pad.line, err,
                "\"%s\" and \"%s\" are truncated at opposite ends, so `pack` would not line them up",
                cut->name, tensor->name);
        if (tensor->type.dims[0] == DIM_RAGGED)
            continue;
        fixed = fixed ? fixed : tensor;
        if (tensor->type.dims[0] != fixed->type.dims[0])
            return spec_fail(plan->view, plan->view->pack.line, err,
                             "`pack` needs one length, but \"%s\" has %" PRId64 " and \"%s\" has %" PRId64,
                             fixed->name, fixed->type.dims[0], tensor->name, tensor->type.dims[0]);
    }
    return FEEDFS_OK;
}

static feedfs_status settle_lanes(struct plan *plan, struct arena *memory, feedfs_error *err)
{
    const struct spec_pack *pack = &plan->view->pack;
    plan->names_lanes = pack->length_count > 0;
    plan->lane_count = max_u64(pack->length_count, 1);
    if (!(plan->lanes = arena_zeroed(memory, plan->lane_count, sizeof *plan->lanes)))
        return error_nomem(err);
    for (size_t i = plan->view->tensor_count; i-- > 0;) {
        if (!plan->tensors[i].hidden)
            plan->lanes[0] = (struct plan_lane){.tensor = &plan->tensors[i], .length = pack->length};
    }
    for (size_t lane = 0; lane < pack->length_count; lane++) {
        struct plan_tensor *tensor = &plan->tensors[pack->lengths[lane].tensor.index];
        plan->lanes[lane] = (struct plan_lane){.tensor = tensor, .length = pack->lengths[lane].length};
        tensor->lane = lane;
    }
    for (size_t i = plan->view->tensor_count; i < plan->tensor_count; i++)
        plan->tensors[i].lane = plan->tensors[i].owner->lane;
    for (size_t lane = 0; lane < plan->lane_count; lane++)
        TRY(check_lane(plan, lane, err));
    return FEEDFS_OK;
}

feedfs_status plan_settle_lengths(struct plan *plan, struct arena *memory, feedfs_error *err)
{
    const struct spec_view *view = plan->view;
    plan->fixed_size = !view->bucket.max_values;
    for (struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count; tensor++) {
        bool varies = tensor->storage == STORAGE_RAGGED ||
                      (tensor->storage == STORAGE_PADDED && spec_pad_varies(&tensor->spec->pad));
        if (varies || tensor->storage == STORAGE_PACKED)
            TRY(index_extents(plan, tensor, err));
        plan->fixed_size &= !varies;
        plan->needs_record_table |= tensor->is_used && tensor->learned_shape;
    }
    plan->sizing_extents = view->pack.given ? 0 : plan->extent_count;
    for (size_t i = 0; i < view->filter_count; i++) {
        if (!spec_filter_is_by_value(&view->filters[i]))
            TRY(index_length(plan, plan->filters[i].tensor, "filter", view->filters[i].line, err));
    }
    for (size_t i = 0; i < view->bucket.by_count; i++)
        TRY(index_length(plan, plan->bucket_by[i], "bucket", view->bucket.line, err));
    if (plan->unrolled)
        TRY(index_extents(plan, plan->unrolled, err));
    plan->extent_count += plan->balanced ? 2 : 0;
    plan->needs_record_table |= plan->extent_count > 0 || view->skip_errors || view->split.given ||
                                view->filter_count > 0 || view->pack.whole;
    return view->pack.given ? settle_lanes(plan, memory, err) : FEEDFS_OK;
}
