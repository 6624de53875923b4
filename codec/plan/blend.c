/* Checks that a view's tensors can be blended, and finds where they lie. */
#include "codec/plan/blend.h"

#include "codec/plan/graph.h"

unsigned blend_limit_flags(const struct spec_blend *blend, const char *tensor, unsigned flags)
{
    for (size_t part = 0; part < spec_blend_parts(blend); part++) {
        if (!slice_equal(spec_blend_name(blend, part), slice_of(tensor)))
            continue;
        bool only_moves_pixels = part == 0 && blend->mixup == 0;
        return flags & ~PLAN_WITH_PARCELS & ~(only_moves_pixels ? 0 : PLAN_FOR_DEVICE);
    }
    return flags;
}

/* Rows are mixed in float32 at least, so only a narrower cast that rounds matters. */
bool blend_precedes_cast(feedfs_dtype from, feedfs_dtype to)
{
    if (from == to || to == FEEDFS_FLOAT32 || to == FEEDFS_FLOAT64)
        return false;
    return dtype_is_float(to) ? dtype_size(from) > 1 : dtype_is_float(from);
}

feedfs_status plan_add_uncast(struct plan *plan, struct arena *memory, feedfs_error *err)
{
    for (struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count; tensor++) {
        if (!tensor->casts_after_blend)
            continue;
        struct plan_tensor *uncast = arena_copy(memory, tensor, sizeof *tensor);
        if (!uncast ||
            !(uncast->ops = arena_copy(memory, tensor->ops, tensor->op_count * sizeof *tensor->ops)))
            return error_nomem(err);
        size_t cast = blend_uncast_ops(tensor);
        uncast->type.dtype = tensor->ops[cast].in.dtype;
        uncast->op_count--;
        uncast->shared = graph_node_within(tensor, cast);
        if (tensor->has_copies) { /* the op that stacks them moves up */
            uncast->ops[cast] = tensor->ops[cast + 1];
            uncast->ops[cast].in.dtype = uncast->ops[cast].out.dtype = uncast->type.dtype;
            uncast->copied_ops = min_u64(tensor->copied_ops, cast);
        }
        tensor->uncast = uncast;
    }
    return FEEDFS_OK;
}

void blend_add_digest(struct digest *digest, const struct spec_blend *blend)
{
    if (!blend->tensor.data)
        return;
    digest_add_string(digest, "blend");
    for (size_t part = 0; part < spec_blend_parts(blend); part++)
        digest_add(digest, spec_blend_name(blend, part).data, spec_blend_name(blend, part).size);
    DIGEST_ADD_NUMBERS(digest, double_bits(blend->mixup), double_bits(blend->cutmix),
                       double_bits(blend->chance), double_bits(blend->cutmix_share),
                       double_bits(blend->smoothing));
}

static bool could_be_channels(int64_t size, int64_t height, int64_t width)
{
    return size <= MOST_CHANNELS || 2 * (uint64_t)size < min_u64(height, width);
}

static feedfs_status find_planes(const struct plan_tensor *tensor, struct blend_planes *planes,
                                 feedfs_error *err)
{
    const struct type *type = &tensor->type;
    int axes =
        type->item_rank >= 2 ? type->item_rank : type->rank - tensor->spec->feature_list - tensor->has_copies;
    if (axes < 2)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "`cutmix` takes a box out of a picture, and \"%s\" has the shape %s; give it a height "
            "and a width, or use only `mixup`",
            tensor->name, dims_text(type->dims, type->rank).chars);
    const int64_t *end = type->dims + type->rank;
    bool ends_in_width = axes == 2 || (tensor->spec->channels_first && !tensor->deferred);
    if (!ends_in_width && !tensor->is_picture && !could_be_channels(end[-1], end[-3], end[-2])) {
        ends_in_width = true;
        if (!could_be_channels(end[-3], end[-2], end[-1]))
            return error_set(
                err, FEEDFS_ERR_SPEC,
                "`cutmix` cannot tell the height and the width in the shape %s of \"%s\"; end it "
                "in an axis of channels with `reshape`, or use only `mixup`",
                dims_text(type->dims, type->rank).chars, tensor->name);
    }
    const int64_t *sides = end - (ends_in_width ? 2 : 3);
    planes->size = (struct extent){sides[0], sides[1]};
    planes->pixel_bytes = (ends_in_width ? 1 : end[-1]) * dtype_size(type->dtype);
    planes->count = tensor->unit / (sides[0] * sides[1] * planes->pixel_bytes);
    return FEEDFS_OK;
}

static feedfs_status check_label(const struct spec_blend *spec, const struct plan_tensor *label,
                                 feedfs_error *err)
{
    if (!dtype_is_float(label->type.dtype))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "labels are mixed as floats, and \"%s\" is %s; add the step `one_hot: CLASSES`, and "
                         "no `dtype` but a float",
                         label->name, dtype_name(label->type.dtype));
    if (spec->smoothing > 0 && type_last_dim(&label->type) < 2)
        return error_set(
            err, FEEDFS_ERR_SPEC,
            "`smoothing` needs a last axis of classes, and \"%s\" has the shape %s; add the step "
            "`one_hot: CLASSES`",
            label->name, dims_text(label->type.dims, label->type.rank).chars);
    return FEEDFS_OK;
}

static feedfs_status check_mixup(const struct plan_tensor *tensor, feedfs_error *err)
{
    feedfs_dtype dtype = tensor->type.dtype;
    if (tensor->holds_indices)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "the pixels of \"%s\" are classes, which `mixup` would turn into others; use only "
                         "`cutmix`",
                         tensor->name);
    if (dtype == FEEDFS_BOOL || (!dtype_is_float(dtype) && dtype_size(dtype) > 2))
        return error_set(err, FEEDFS_ERR_SPEC,
                         "`mixup` gives floats, or pixels of 8 or 16 bits, and \"%s\" is %s; give it such a "
                         "`dtype`",
                         tensor->name, dtype_name(dtype));
    return FEEDFS_OK;
}

static feedfs_status check_part(const struct spec_blend *spec, const struct plan_tensor *tensor,
                                bool is_label, feedfs_error *err)
{
    unsigned deferral =
        (tensor->deferred ? PLAN_FOR_DEVICE : 0) | (tensor->parcel_row ? PLAN_WITH_PARCELS : 0);
    if (blend_limit_flags(spec, tensor->name, deferral) != deferral) /* a mixture then takes other plans */
        return error_set(err, FEEDFS_ERR_SPEC, "the GPU would finish \"%s\" too late", tensor->name);
    if (tensor->storage != STORAGE_FIXED)
        return error_set(err, FEEDFS_ERR_SPEC,
                         "two rows must have one shape to be mixed, and that of \"%s\" varies%s; give it a "
                         "`shape`, or a step such as resize, random_crop, take or multi_hot",
                         tensor->name, tensor->storage == STORAGE_PADDED ? " under its `pad`" : "");
    if (is_label)
        return check_label(spec, tensor, err);
    return spec->mixup > 0 ? check_mixup(tensor, err) : FEEDFS_OK;
}

static feedfs_status add_source(struct plan_blend *blend, const struct plan *source, feedfs_error *err)
{
    const struct spec_view *view = source->view;
    for (size_t part = 0; part < blend->count; part++) {
        const char *name = (const char *)spec_blend_name(blend->spec, part).data;
        const struct plan_tensor *tensor = &source->tensors[spec_find_tensor(view, name) - view->tensors];
        TRY(check_part(blend->spec, tensor, part > 0, err));
        blend->outputs[part] = tensor->output;
    }
    if (blend->spec->cutmix == 0)
        return FEEDFS_OK;
    struct blend_planes earlier = blend->planes;
    TRY(find_planes(source->outputs[blend->outputs[0]].tensor, &blend->planes, err));
    if (earlier.count &&
        (earlier.count != blend->planes.count || !extent_equal(earlier.size, blend->planes.size)))
        return error_set(err, FEEDFS_ERR_SPEC, "\"%s\" has its height and width on other axes in \"%s\"",
                         blend->spec->tensor.data, view->name);
    return FEEDFS_OK;
}

feedfs_status plan_compile_blend(struct plan *plan, const struct plan *const *sources, size_t count,
                                 struct arena *memory, feedfs_error *err)
{
    const struct spec_blend *spec = &plan->view->blend;
    if (!spec->tensor.data)
        return FEEDFS_OK;
    struct plan_blend *blend = arena_zeroed(memory, 1, sizeof *blend);
    if (!blend || !(blend->outputs = arena_zeroed(memory, spec_blend_parts(spec), sizeof *blend->outputs)))
        return error_nomem(err);
    blend->spec = spec;
    blend->count = spec_blend_parts(spec);
    for (size_t i = 0; i < count; i++) {
        feedfs_status status = add_source(blend, sources[i], err);
        if (status != FEEDFS_OK) {
            error_prefix(err, "`blend` of view \"%s\"", plan->view->name);
            spec_blame(plan->view, spec->line, err);
            return status;
        }
    }
    plan->blend = blend;
    return FEEDFS_OK;
}
