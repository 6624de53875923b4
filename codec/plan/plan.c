#include "codec/plan/plan.h"

#include "codec/plan/blend.h"
#include "codec/plan/compile.h"
#include "codec/plan/concat.h"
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
    size_t keys = features->wanted->count + 1;
    struct feature *found = arena_zeroed(scratch, features->first_records.count * keys, sizeof *found);
    if (!found)
        return error_nomem(err);
    features->found = found;
    for (size_t i = 0; i < features->first_records.count; i++) {
        feedfs_status status = wanted_find(features->wanted, features->first_records.records[i],
                                           found + features->count * keys, scratch, NULL);
        if (status == FEEDFS_ERR_NOMEM)
            return error_nomem(err);
        features->count += status == FEEDFS_OK;
    }
    return FEEDFS_OK;
}

static feedfs_status check_split_feature(const struct plan *plan, const struct first_features *features,
                                         feedfs_error *err)
{
    const struct spec_view *view = plan->view;
    enum feature_kind kind;
    if (!view->split.by.data)
        return FEEDFS_OK;
    feedfs_status status =
        first_features_kind(features, wanted_index(&plan->wanted, view->split.by, false), true, &kind, err);
    if (status != FEEDFS_OK) {
        error_prefix(err, "split");
        spec_blame(view, view->split.line, err);
    }
    return status;
}

/* Gives `cached_at` a 0 where a sample must hold the value for this tensor to be made. */
static void mark_for_cache(struct plan_tensor *tensor)
{
    const struct concat *concat = tensor->origin.concat;
    if (!concat || concat->can_be_cached) {
        tensor->cached_at = tensor->origin.source == ORIGIN_RECORD ? -1 : 0;
        return;
    }
    for (size_t i = 0; i < concat->count && !tensor->has_marked_parts; i++) {
        if (concat->parts[i].tensor)
            mark_for_cache(concat->parts[i].tensor);
    }
    tensor->has_marked_parts = true;
}

static bool caches_decoded(const struct plan_tensor *tensor)
{
    return tensor->decoding && tensor_type_after(tensor, tensor->cached_ops)->form != FORM_STRINGS;
}

static feedfs_status lay_out_sample(struct plan *plan, unsigned flags, struct arena *memory,
                                    feedfs_error *err)
{
    if (!(plan->cached = arena_zeroed(memory, plan->tensor_count, sizeof(struct plan_tensor *))))
        return error_nomem(err);
    struct plan_tensor *end = plan->tensors + plan->tensor_count;
    for (struct plan_tensor *tensor = plan->tensors; tensor < end; tensor++) {
        if (!tensor->hidden)
            mark_for_cache(tensor);
    }
    for (struct plan_tensor *tensor = plan->tensors; tensor < end; tensor++) {
        if (tensor->cached_at < 0) {
            tensor->frame_ops = 0;
            continue;
        }
        plan->has_frames |= tensor->frame_ops > 0;
        tensor->cached_at = (int)plan->cached_count;
        plan->cached[plan->cached_count++] = tensor;
        plan->caches_decoded |= caches_decoded(tensor);
    }
    plan->earlier_recipe = plan_recipe(plan);
    if (!(flags & PLAN_EARLIER_SAMPLES))
        graph_share_sample(plan);
    for (size_t i = 0; i < plan->cached_count; i++) {
        struct plan_tensor *tensor = plan->cached[i];
        const struct type *type = tensor_type_after(tensor, tensor->cached_ops);
        if (type->form == FORM_NUMBERS && type_ragged_axes(type) == 0 && tensor->origin.sizes.count == 0)
            tensor->plain_count = type_items_from(type, 0);
    }
    return FEEDFS_OK;
}

feedfs_status plan_compile(const struct plan **out, const struct spec_view *view,
                           const struct wanted_features *wanted, struct first_records first_records,
                           unsigned flags, struct arena *memory, feedfs_error *err)
{
    struct plan *plan = arena_zeroed(memory, 1, sizeof *plan);
    if (!plan)
        return error_nomem(err);
    plan->view = view;
    plan->wanted = *wanted;

    struct arena scratch = {.meter = memory->meter};
    struct first_features features = {.wanted = wanted, .first_records = first_records};
    feedfs_status status = find_first_features(&features, &scratch, err);
    if (status == FEEDFS_OK)
        status = plan_compile_tensors(plan, &features, flags, memory, err);
    if (status == FEEDFS_OK)
        status = check_split_feature(plan, &features, err);
    arena_free(&scratch);
    TRY(status);
    TRY(graph_build(plan, memory, err));
    TRY(lay_out_sample(plan, flags, memory, err));
    TRY(plan_add_uncast(plan, memory, err));
    TRY(plan_settle_lengths(plan, memory, err));
    TRY(plan_list_outputs(plan, memory, err));
    TRY(plan_compile_blend(plan, &(const struct plan *){plan}, 1, memory, err));
    TRY(plan_prepare_header(plan, memory, err));
    plan_take_digests(plan);
    *out = plan;
    return FEEDFS_OK;
}
