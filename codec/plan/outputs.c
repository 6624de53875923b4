/* Lists the tensors of a batch file, the generated ones too. */
#include <stdlib.h>

#include "codec/plan/compile.h"

static struct plan_output *add_output(struct plan *plan, const char *name, enum output_role role,
                                      feedfs_dtype dtype, const struct plan_tensor *tensor)
{
    struct plan_output *output = &plan->outputs[plan->output_count];
    *output =
        (struct plan_output){.name = name, .role = role, .dtype = dtype, .tensor = tensor, .leading = 1};
    if (plan->lane_count && tensor) {
        output->leading = 2;
        output->widths[0] = plan->lanes[tensor->lane].length;
    }
    plan->by_name[plan->output_count++] = output;
    return output;
}

static bool add_padding(struct plan *plan, struct plan_tensor *tensor, struct plan_output *values,
                        struct arena *memory)
{
    const struct spec_pad *pad = &tensor->spec->pad;
    values->leading += tensor->levels;
    for (int axis = 0, level = 0; axis < tensor->levels; axis++) {
        values->widths[axis] = tensor->type.dims[axis];
        if (tensor->type.dims[axis] == DIM_RAGGED) {
            values->widths[axis] = round_up(pad_size(&pad->to, level), pad_size(&pad->multiple, level));
            level++;
        }
    }
    if (tensor->has_owners_sizes)
        return true;
    struct text name = {0};
    text_printf(&name, "%s.%s", tensor->name, tensor->levels > 1 ? "shapes" : "lengths");
    struct plan_output *sizes =
        add_output(plan, text_keep(&name, memory), OUTPUT_INDEX, FEEDFS_INT32, tensor);
    tensor->axis_count = tensor->type.rank;
    sizes->inner = &tensor->axis_count;
    sizes->inner_rank = tensor->levels > 1;
    return sizes->name;
}

static bool add_tensor_outputs(struct plan *plan, struct plan_tensor *tensor, struct arena *memory)
{
    tensor->output = plan->output_count;
    struct plan_output *values = add_output(plan, tensor->name, OUTPUT_VALUES, tensor->type.dtype, tensor);
    values->inner = tensor->type.dims + tensor->levels;
    values->inner_rank = tensor->type.rank - tensor->levels;
    if (tensor->storage == STORAGE_PARCELS) {
        values->inner = &tensor->parcel_row;
        values->inner_rank = 1;
    }
    struct text name = {0};
    if (tensor->storage == STORAGE_PADDED)
        return add_padding(plan, tensor, values, memory);
    for (int level = 1; tensor->storage == STORAGE_RAGGED && level <= tensor->levels; level++) {
        text_printf(&name, "%s.offsets", tensor->name);
        if (level > 1)
            text_printf(&name, "%d", level);
        if (!add_output(plan, text_keep(&name, memory), OUTPUT_INDEX, FEEDFS_INT64, tensor)->name)
            return false;
    }
    return true;
}

static bool add_lane_outputs(struct plan *plan, struct plan_lane *lane, bool is_named, struct arena *memory)
{
    lane->output = plan->output_count;
    for (int i = 0; i < 2; i++) {
        struct text name = {0};
        text_printf(&name, "%s%s%s", is_named ? lane->tensor->name : "", is_named ? "." : "",
                    i ? "positions" : "segment_ids");
        struct plan_output *output =
            add_output(plan, text_keep(&name, memory), OUTPUT_INDEX, FEEDFS_INT32, NULL);
        output->leading = 2;
        output->widths[0] = lane->length;
        if (!output->name)
            return false;
    }
    return true;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp((*(const struct plan_output *const *)left)->name,
                  (*(const struct plan_output *const *)right)->name);
}

static feedfs_status name_taken(const struct plan *plan, const char *name, int line, feedfs_error *err)
{
    for (size_t i = 0; i < plan->tensor_count && !plan->tensors[i].owner; i++) {
        if (strcmp(plan->tensors[i].name, name) == 0)
            line = plan->tensors[i].spec->line;
    }
    return spec_fail(plan->view, line, err,
                     "the name \"%s\" is that of a generated tensor; give the tensor another, and name its "
                     "feature in `from`",
                     name);
}

static bool is_companion_suffix(const char *suffix)
{
    bool numbered = strlen(suffix) == 9 && suffix[8] >= '2' && suffix[8] <= '0' + MAX_RANK;
    return strcmp(suffix, ".lengths") == 0 || strncmp(suffix, ".offsets", numbered ? 8 : 9) == 0;
}

/* Readers find a tensor's lengths and offsets by name, so no other tensor may have such a name. */
static feedfs_status check_lookalikes(const struct plan *plan, feedfs_error *err)
{
    for (size_t i = 0; i < plan->tensor_count && !plan->tensors[i].owner; i++) {
        const char *name = plan->tensors[i].name, *dot = strrchr(name, '.');
        if (plan->tensors[i].hidden || !dot || !is_companion_suffix(dot))
            continue;
        for (size_t owner = 0; owner < i; owner++) { /* sorted by name, so a prefix comes first */
            const struct plan_tensor *tensor = &plan->tensors[owner];
            if (tensor->levels > 0 &&
                slice_equal(slice_of(tensor->name), (struct slice){(const uint8_t *)name, dot - name}))
                return name_taken(plan, name, 0, err);
        }
    }
    return FEEDFS_OK;
}

feedfs_status plan_list_outputs(struct plan *plan, struct arena *memory, feedfs_error *err)
{
    size_t most = 2 * plan->lane_count + 2; /* with mix.source and valid */
    for (size_t i = 0; i < plan->tensor_count; i++)
        most += 1 + plan->tensors[i].levels;
    plan->outputs = arena_zeroed(memory, most, sizeof *plan->outputs);
    plan->by_name = arena_zeroed(memory, most, sizeof(const struct plan_output *));
    if (!plan->outputs || !plan->by_name)
        return error_nomem(err);
    for (size_t i = 0; i < plan->tensor_count; i++) {
        if (!plan->tensors[i].hidden && !add_tensor_outputs(plan, &plan->tensors[i], memory))
            return error_nomem(err);
    }
    for (size_t i = 0; i < plan->lane_count; i++) {
        if (!add_lane_outputs(plan, &plan->lanes[i], plan->names_lanes, memory))
            return error_nomem(err);
    }
    plan->source_output = plan->output_count;
    if (plan->view->mix.count)
        add_output(plan, "mix.source", OUTPUT_SOURCE, FEEDFS_INT32, NULL);
    if (plan->view->last_batch == LAST_BATCH_PAD)
        add_output(plan, "valid", OUTPUT_VALID, FEEDFS_BOOL, NULL);

    qsort(plan->by_name, plan->output_count, sizeof(const struct plan_output *), compare_names);
    for (size_t i = 1; i < plan->output_count; i++) {
        if (compare_names(&plan->by_name[i - 1], &plan->by_name[i]) == 0)
            return name_taken(plan, plan->by_name[i]->name, plan->view->line, err);
    }
    return check_lookalikes(plan, err);
}
