/* The plan of a mixture: the batch that all its sources' rows fit. */
#include <inttypes.h>

#include "codec/plan/blend.h"
#include "codec/plan/compile.h"
#include "codec/steps/follow.h"

static void describe_output(struct text *out, const struct plan_output *output)
{
    const struct plan_tensor *tensor = output->role == OUTPUT_VALUES ? output->tensor : NULL;
    if (!tensor) {
        text_printf(out, "%" PRIu64 " places a row", output->widths[0]);
        return;
    }
    int64_t dims[MAX_RANK];
    memcpy(dims, tensor->type.dims, sizeof dims);
    for (int axis = 0; axis + 1 < output->leading; axis++)
        dims[axis] = (int64_t)output->widths[axis] ?: dims[axis];
    text_printf(out, "%s ", tensor->is_string ? "strings" : dtype_name(output->dtype));
    value_print_dims(out, dims, tensor->type.rank);
    if (tensor->storage == STORAGE_PADDED && tensor->levels > 1)
        text_printf(out, " from %s", dims_text(tensor->type.dims, tensor->type.rank).chars);
    const struct spec_pad *pad = &tensor->spec->pad;
    for (int axis = 0, level = 0; tensor->storage == STORAGE_PADDED && axis < tensor->levels;
         level += tensor->type.dims[axis++] == DIM_RAGGED) {
        int64_t multiple = dims[axis] == DIM_RAGGED ? pad_size(&pad->multiple, level) : 1;
        int64_t most = dims[axis] == DIM_RAGGED ? pad_size(&pad->max, level) : 0;
        if (tensor->levels > 1 && (multiple > 1 || most))
            text_printf(out, ", axis %d", axis);
        if (multiple > 1)
            text_printf(out, " padded to a multiple of %" PRId64, multiple);
        if (most)
            text_printf(out, " up to %" PRId64, most);
    }
    text_add(out, pad->on_left ? " padded on the left" : "");
    if (pad->fill_rows) {
        text_add(out, " with rows filled by ");
        scalar_print_number(out, pad->value);
    }
    if (tensor->deferred)
        text_printf(out, " %s", tensor->metadata);
}

/* The first output of `plan` that `other` lacks, or NULL. Each view has its own `valid`. */
static const char *first_lacking(const struct plan *plan, const struct plan *other)
{
    for (size_t i = 0, j = 0; i < plan->output_count; i++) {
        const struct plan_output *output = plan->by_name[i];
        while (j + 1 < other->output_count && strcmp(other->by_name[j]->name, output->name) < 0)
            j++;
        const struct plan_output *found = other->by_name[j];
        if (output->role != OUTPUT_VALID &&
            (strcmp(found->name, output->name) != 0 || found->role != output->role))
            return output->name;
    }
    return NULL;
}

static feedfs_status compare_outputs(const struct plan *first, const struct plan *other, size_t index,
                                     feedfs_error *err)
{
    const struct plan_output *a = &first->outputs[index], *b = &other->outputs[index];
    struct text one = {0}, two = {0};
    feedfs_status status = FEEDFS_OK;
    describe_output(&one, a);
    describe_output(&two, b);
    if (one.failed || two.failed)
        status = error_nomem(err);
    else if (strcmp(a->name, b->name) != 0)
        status =
            error_set(err, FEEDFS_ERR_SPEC, "\"%s\" or \"%s\" is generated in only one of \"%s\" and \"%s\"",
                      a->name, b->name, first->view->name, other->view->name);
    else if (strcmp(one.data, two.data) != 0)
        status = error_set(err, FEEDFS_ERR_SPEC, "\"%s\" is %s in \"%s\", but %s in \"%s\"", a->name,
                           one.data, first->view->name, two.data, other->view->name);
    text_free(&one);
    text_free(&two);
    return status;
}

/* Boxes in two formats would look alike in a batch. */
static feedfs_status compare_places(const struct plan *first, const struct plan *other, size_t index,
                                    feedfs_error *err)
{
    const struct plan_tensor *tensor = first->outputs[index].tensor, *like = other->outputs[index].tensor;
    const struct follow *a = tensor ? tensor_follow(tensor) : NULL, *b = like ? tensor_follow(like) : NULL;
    if (!a || !b || (a->format == b->format && a->units == b->units))
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_SPEC, "\"%s\" has another `%s` in \"%s\" than in \"%s\"", tensor->name,
                     a->format != b->format ? "format" : "units", other->view->name, first->view->name);
}

/* Afterwards their outputs and `sizing_extents` are numbered alike. */
static feedfs_status compare(const struct plan *first, const struct plan *other, feedfs_error *err)
{
    for (int turn = 0; turn < 2; turn++) {
        const struct plan *has = turn ? other : first, *lacks = turn ? first : other;
        const char *name = first_lacking(has, lacks);
        if (name)
            return error_set(err, FEEDFS_ERR_SPEC, "\"%s\" has the tensor \"%s\", but \"%s\" has not",
                             has->view->name, name, lacks->view->name);
    }
    for (size_t i = 0; i < first->source_output; i++) {
        TRY(compare_outputs(first, other, i, err));
        TRY(compare_places(first, other, i, err));
    }
    return FEEDFS_OK;
}

static feedfs_status merge(struct plan *plan, const struct plan *source, struct arena *memory,
                           feedfs_error *err)
{
    for (struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count; tensor++) {
        if (tensor->hidden)
            continue;
        const struct plan_tensor *other = source->outputs[tensor->output].tensor;
        if (other->parcel_row > tensor->parcel_row)
            tensor->unit = tensor->parcel_row = other->parcel_row;
        if (!tensor->owner && !tensor->is_string &&
            (other->owner || strcmp(other->metadata, tensor->metadata) != 0))
            tensor->metadata = tensor_metadata(tensor, NULL, (struct slice){0}, memory);
        if (!tensor->owner && !tensor->metadata)
            return error_nomem(err);
    }
    plan->has_jpegs |= source->has_jpegs;
    plan->is_random |= source->is_random;
    plan->decoding = plan->decoding ? plan->decoding : source->decoding;
    digest_add(&plan->recipe, &source->recipe, sizeof source->recipe);
    return FEEDFS_OK;
}

/* Its `bucket` sorts by lengths that every source has in its record table, under the same number. */
static feedfs_status find_bucket_tensors(struct plan *plan, const struct plan *first, struct arena *memory,
                                         feedfs_error *err)
{
    const struct spec_bucket *bucket = &plan->view->bucket;
    if (!(plan->bucket_by = arena_zeroed(memory, bucket->by_count, sizeof(struct plan_tensor *))))
        return error_nomem(err);
    for (size_t i = 0; i < bucket->by_count; i++) {
        const struct spec_tensor *found =
            spec_find_tensor(first->view, (const char *)bucket->by[i].name.data);
        const struct plan_tensor *tensor = found ? &plan->tensors[found - first->view->tensors] : NULL;
        if (!tensor || tensor->extent < 0 || (size_t)tensor->extent >= plan->sizing_extents ||
            tensor->type.dims[0] != DIM_RAGGED)
            return spec_fail(plan->view, bucket->line, err,
                             "`bucket` of the mixture \"%s\" needs a tensor of its batches that is ragged or "
                             "padded to the longest, and \"%s\" is none",
                             plan->view->name, bucket->by[i].name.data);
        plan->bucket_by[i] = tensor;
    }
    return FEEDFS_OK;
}

feedfs_status plan_mix(struct plan **out, const struct spec_view *view, const struct plan *const *sources,
                       size_t count, struct arena *memory, feedfs_error *err)
{
    const struct plan *first = sources[0];
    struct plan *plan = *out = arena_alloc(memory, sizeof *plan);
    if (!plan)
        return error_nomem(err);
    *plan = (struct plan){
        .view = view,
        .tensors = arena_copy(memory, first->tensors, first->tensor_count * sizeof *first->tensors),
        .tensor_count = first->tensor_count,
        .lanes = arena_copy(memory, first->lanes, first->lane_count * sizeof *first->lanes),
        .lane_count = first->lane_count,
        .names_lanes = first->names_lanes,
        .sizing_extents = first->sizing_extents,
        .fixed_size = first->sizing_extents == 0,
        .defers = first->defers,
        .has_parcels = first->has_parcels,
    };
    if (!plan->tensors || !plan->lanes)
        return error_nomem(err);
    for (size_t i = 0; i < count; i++) {
        feedfs_status status = compare(first, sources[i], err);
        if (status != FEEDFS_OK) {
            error_prefix(err, "the sources of view \"%s\" disagree", view->name);
            spec_blame(view, view->mix.line, err);
            return status;
        }
        TRY(merge(plan, sources[i], memory, err));
    }
    TRY(find_bucket_tensors(plan, first, memory, err));
    TRY(plan_list_outputs(plan, memory, err));
    TRY(plan_compile_blend(plan, sources, count, memory, err));
    return plan_prepare_header(plan, memory, err);
}
