#include "codec/plan/plan.h"

#include <inttypes.h>

#include "codec/plan/compile.h"
#include "codec/plan/graph.h"

const char *text_keep(struct text *text, struct arena *memory)
{
    const char *kept = text->failed ? NULL : arena_copy(memory, text->data, text->size);
    text_free(text);
    return kept;
}

static feedfs_status find_first_features(struct first_features *features, struct arena *scratch,
                                         feedfs_error *err)
{
    size_t keys = features->wanted->count;
    struct feature *found = arena_zeroed(scratch, features->first_records.count * keys, sizeof *found);
    if (!found)
        return error_nomem(err);
    features->found = found;
    for (size_t i = 0; i < features->first_records.count; i++) {
        feedfs_status status = example_find(features->wanted->finder, features->first_records.records[i],
                                            found + features->count * keys, scratch, NULL);
        if (status == FEEDFS_ERR_NOMEM)
            return error_nomem(err);
        features->count += status == FEEDFS_OK;
    }
    return FEEDFS_OK;
}

static feedfs_status settle_pad_value(struct plan_tensor *tensor, feedfs_error *err)
{
    const struct spec_number *value = &tensor->spec->pad.value;
    feedfs_dtype dtype = tensor->type.dtype;
    bool whole = value->is_integer || dtype_is_float(dtype) || value->real == __builtin_floor(value->real);
    if (!whole || !kernels_best()->cast(tensor->pad_value, dtype,
                                        value->is_integer ? (const void *)&value->integer : &value->real,
                                        value->is_integer ? FEEDFS_INT64 : FEEDFS_FLOAT64, 1))
        return error_set(err, FEEDFS_ERR_SPEC, "the pad value does not fit %s", dtype_name(dtype));
    return FEEDFS_OK;
}

static feedfs_status settle_storage(struct plan_tensor *tensor, bool packed, bool padded, feedfs_error *err)
{
    const struct type *type = &tensor->type;
    for (int axis = 0; axis < type->rank; axis++)
        tensor->levels = type->dims[axis] == DIM_RAGGED ? axis + 1 : tensor->levels;
    if (packed &&
        (type->rank == 0 || tensor->levels > 1 || padded || tensor->origin.source == ORIGIN_PRESENCE))
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "under `pack` every tensor is a sequence along its first axis, such as `shape: [-1]`, "
            "without `pad`, `present` or another variable axis");
    if (padded && tensor->levels == 0)
        return error_set(err, FEEDFS_ERR_SPEC, "`pad` needs a variable shape, such as `shape: [-1]`");
    if (padded && tensor->levels > 1)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "`pad` needs the first axis to be the only variable one; fix the inner shape, or leave out "
            "`pad` to get offsets");
    tensor->storage = tensor->levels ? STORAGE_RAGGED : STORAGE_FIXED;
    if (padded) {
        tensor->storage = STORAGE_PADDED;
        TRY(settle_pad_value(tensor, err));
    } else if (packed) {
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

static feedfs_status add_presence(struct plan *plan, const struct plan_tensor *values, struct arena *memory,
                                  feedfs_error *err)
{
    struct text name = {0};
    text_printf(&name, "%s.present", values->name);
    struct plan_tensor *tensor = &plan->tensors[plan->tensor_count++];
    *tensor = (struct plan_tensor){
        .spec = values->spec, .name = text_keep(&name, memory), .origin = values->origin};
    tensor->type = (struct type){.dtype = FEEDFS_BOOL,
                                 .rank = values->spec->stacked,
                                 .dims = {(int64_t)values->origin.column_count},
                                 .item_rank = -1};
    tensor->origin.source = ORIGIN_PRESENCE;
    tensor->origin.type = tensor->type;
    tensor->ops = values->ops; /* it runs none of them, but `ops` must not be NULL */
    return tensor->name ? settle_storage(tensor, plan->packed_length > 0, false, err) : error_nomem(err);
}

static feedfs_status compile_tensor(struct plan *plan, struct plan_tensor *tensor,
                                    const struct first_features *features, unsigned flags,
                                    struct arena *memory, int *line, feedfs_error *err)
{
    bool packed = plan->packed_length > 0;
    TRY(origin_compile(&tensor->origin, tensor->spec, features, memory, err));
    TRY(tensor_compile_steps(tensor, features, packed ? 0 : flags, memory, line, err));
    tensor_choose_stops(tensor);
    TRY(settle_storage(tensor, packed, tensor->spec->pad.given, err));
    if (tensor->spec->present && !tensor->spec->from_record)
        TRY(add_presence(plan, tensor, memory, err));
    plan->has_jpegs |= tensor->has_jpegs;
    plan->has_parcels |= tensor->storage == STORAGE_PARCELS;
    plan->defers |= tensor->deferred;
    plan->decoding = plan->decoding ? plan->decoding : tensor->decoding;
    return FEEDFS_OK;
}

/* Has the record table keep the tensor's extents. */
static void index_extents(struct plan *plan, struct plan_tensor *tensor)
{
    if (tensor->extent >= 0 || type_ragged_axes(&tensor->type) == 0)
        return;
    tensor->extent = (int)plan->extent_count;
    plan->extent_count += type_ragged_axes(&tensor->type);
}

static feedfs_status index_length(struct plan *plan, size_t index, const char *key, int line,
                                  feedfs_error *err)
{
    struct plan_tensor *tensor = &plan->tensors[index];
    if (tensor->type.rank == 0 || tensor->type.dims[0] != DIM_RAGGED)
        return spec_fail(plan->view, line, err,
                         "`%s` needs a tensor whose length varies, and \"%s\" has none; try `shape: [-1]`",
                         key, tensor->name);
    index_extents(plan, tensor);
    return FEEDFS_OK;
}

/* Under `pack`, all tensors have one length. record_inspect compares those that vary. */
static feedfs_status check_fixed_lengths(const struct plan *plan, feedfs_error *err)
{
    const struct plan_tensor *first = NULL;
    for (size_t i = 0; i < plan->tensor_count; i++) {
        const struct plan_tensor *tensor = &plan->tensors[i];
        if (tensor->type.dims[0] == DIM_RAGGED)
            continue;
        first = first ? first : tensor;
        if (tensor->type.dims[0] != first->type.dims[0])
            return spec_fail(plan->view, plan->view->pack.line, err,
                             "`pack` needs one length, but \"%s\" has %" PRId64 " and \"%s\" has %" PRId64,
                             first->name, first->type.dims[0], tensor->name, tensor->type.dims[0]);
    }
    return FEEDFS_OK;
}

static feedfs_status settle_record_table(struct plan *plan, feedfs_error *err)
{
    const struct spec_view *view = plan->view;
    plan->fixed_size = true;
    for (size_t i = 0; i < plan->tensor_count; i++) {
        struct plan_tensor *tensor = &plan->tensors[i];
        bool varies =
            tensor->storage == STORAGE_RAGGED || (tensor->storage == STORAGE_PADDED && !tensor->spec->pad.to);
        tensor->extent = -1;
        if (varies || tensor->storage == STORAGE_PACKED)
            index_extents(plan, tensor);
        plan->fixed_size &= !varies;
        plan->needs_record_table |= tensor->learned_shape;
    }
    for (size_t i = 0; i < view->filter_count; i++)
        TRY(index_length(plan, view->filters[i].tensor, "filter", view->filters[i].line, err));
    if (view->bucket.window)
        TRY(index_length(plan, view->bucket.tensor, "bucket", view->bucket.line, err));
    if (plan->packed_length)
        TRY(check_fixed_lengths(plan, err));
    plan->needs_record_table |= plan->extent_count > 0 || view->skip_errors || view->split.given;
    return FEEDFS_OK;
}

static feedfs_status compile_tensors(struct plan *plan, const struct first_features *features, unsigned flags,
                                     struct arena *memory, feedfs_error *err)
{
    const struct spec_view *view = plan->view;
    plan->tensor_count = view->tensor_count;
    for (size_t i = 0; i < view->tensor_count; i++) {
        struct plan_tensor *tensor = &plan->tensors[i];
        *tensor = (struct plan_tensor){.spec = &view->tensors[i], .name = view->tensors[i].name};
        int line = tensor->spec->line;
        feedfs_status status = compile_tensor(plan, tensor, features, flags, memory, &line, err);
        if (status != FEEDFS_OK) {
            error_prefix(err, "tensor \"%s\" of view \"%s\"", tensor->name, view->name);
            spec_blame(view, line, err);
            return status;
        }
    }
    if (!view->split.by.data)
        return FEEDFS_OK;
    enum feature_kind kind;
    feedfs_status status =
        first_features_kind(features, wanted_index(&plan->wanted, view->split.by, false), true, &kind, err);
    if (status != FEEDFS_OK) {
        error_prefix(err, "split");
        spec_blame(view, view->split.line, err);
    }
    return status;
}

static feedfs_status lay_out_sample(struct plan *plan, unsigned flags, struct arena *memory,
                                    feedfs_error *err)
{
    if (!(plan->cached = arena_zeroed(memory, plan->tensor_count, sizeof(struct plan_tensor *))))
        return error_nomem(err);
    for (struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count; tensor++) {
        tensor->cached_at = tensor->origin.source == ORIGIN_RECORD ? -1 : (int)plan->cached_count;
        if (tensor->cached_at >= 0)
            plan->cached[plan->cached_count++] = tensor;
    }
    plan->earlier_recipe = plan_recipe(plan);
    if (!(flags & PLAN_EARLIER_SAMPLES))
        graph_share_sample(plan);
    return FEEDFS_OK;
}

feedfs_status plan_compile(const struct plan **out, const struct spec_view *view,
                           const struct wanted_features *wanted, struct first_records first_records,
                           unsigned flags, struct arena *memory, feedfs_error *err)
{
    size_t tensors = view->tensor_count;
    for (size_t i = 0; i < view->tensor_count; i++)
        tensors += view->tensors[i].present;
    struct plan *plan = arena_zeroed(memory, 1, sizeof *plan);
    if (!plan || !(plan->tensors = arena_zeroed(memory, tensors, sizeof *plan->tensors)))
        return error_nomem(err);
    plan->view = view;
    plan->packed_length = view->pack.length;
    plan->wanted = *wanted;

    struct arena scratch = {.meter = memory->meter};
    struct first_features features = {.wanted = wanted, .first_records = first_records};
    feedfs_status status = find_first_features(&features, &scratch, err);
    if (status == FEEDFS_OK)
        status = compile_tensors(plan, &features, flags, memory, err);
    arena_free(&scratch);
    TRY(status);
    TRY(graph_build(plan, memory, err));
    TRY(lay_out_sample(plan, flags, memory, err));
    TRY(settle_record_table(plan, err));
    TRY(plan_list_outputs(plan, memory, err));
    TRY(plan_prepare_header(plan, memory, err));
    plan_take_digests(plan);
    *out = plan;
    return FEEDFS_OK;
}
