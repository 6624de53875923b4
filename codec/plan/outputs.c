/* Lists the tensors of a batch file, the generated ones too. */
#include <stdlib.h>

#include "codec/plan/compile.h"

static struct plan_output *add_output(struct plan *plan, const char *name, enum output_role role,
                                      feedfs_dtype dtype, const struct plan_tensor *tensor)
{
    struct plan_output *output = &plan->outputs[plan->output_count];
    *output =
        (struct plan_output){.name = name, .role = role, .dtype = dtype, .tensor = tensor, .leading = 1};
    plan->by_name[plan->output_count++] = output;
    return output;
}

static bool add_tensor_outputs(struct plan *plan, struct plan_tensor *tensor, struct arena *memory)
{
    bool padded = tensor->storage == STORAGE_PADDED, packed = tensor->storage == STORAGE_PACKED;
    tensor->output = plan->output_count;
    struct plan_output *values = add_output(plan, tensor->name, OUTPUT_VALUES, tensor->type.dtype, tensor);
    values->leading = padded || packed ? 2 : 1;
    values->inner = tensor->type.dims + tensor->levels;
    values->inner_rank = tensor->type.rank - tensor->levels;
    for (int level = 0; level < tensor->levels && !packed; level++) {
        struct text text = {0};
        text_printf(&text, "%s.%s", tensor->name, padded ? "lengths" : "offsets");
        if (level > 0)
            text_printf(&text, "%d", level + 1);
        const char *name = (const char *)text_keep(&text, memory).data;
        if (!name)
            return false;
        add_output(plan, name, padded ? OUTPUT_LENGTHS : OUTPUT_OFFSETS, padded ? FEEDFS_INT32 : FEEDFS_INT64,
                   tensor);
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
    for (size_t i = 0; i < plan->view->tensor_count; i++) {
        if (strcmp(plan->tensors[i].name, name) == 0)
            line = plan->tensors[i].spec->line;
    }
    return spec_fail(plan->view, line, err,
                     "the name \"%s\" is that of a generated tensor; give the tensor another, and name its "
                     "feature in `from`",
                     name);
}

/* Readers find a tensor's companions by name, so none may seem to be one without being it. */
static feedfs_status check_lookalikes(const struct plan *plan, feedfs_error *err)
{
    for (size_t i = 0; i < plan->view->tensor_count; i++) {
        const char *name = plan->tensors[i].name, *dot = strrchr(name, '.');
        if (!dot || (strcmp(dot, ".lengths") != 0 && strncmp(dot, ".offsets", 8) != 0))
            continue;
        if (dot[1] == 'o' && dot[8] != '\0' && (dot[8] < '2' || dot[8] > '0' + MAX_RANK || dot[9] != '\0'))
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
    size_t most = 3;
    for (size_t i = 0; i < plan->tensor_count; i++)
        most += 1 + plan->tensors[i].levels;
    plan->outputs = arena_zeroed(memory, most, sizeof *plan->outputs);
    plan->by_name = arena_zeroed(memory, most, sizeof(const struct plan_output *));
    if (!plan->outputs || !plan->by_name)
        return error_nomem(err);
    for (size_t i = 0; i < plan->tensor_count; i++) {
        if (!add_tensor_outputs(plan, &plan->tensors[i], memory))
            return error_nomem(err);
    }
    plan->view_output = plan->output_count;
    if (plan->view->pack.length) {
        add_output(plan, "segment_ids", OUTPUT_SEGMENTS, FEEDFS_INT32, NULL)->leading = 2;
        add_output(plan, "positions", OUTPUT_POSITIONS, FEEDFS_INT32, NULL)->leading = 2;
    }
    if (plan->view->last_batch == LAST_BATCH_PAD)
        add_output(plan, "valid", OUTPUT_VALID, FEEDFS_BOOL, NULL);

    qsort(plan->by_name, plan->output_count, sizeof(const struct plan_output *), compare_names);
    for (size_t i = 1; i < plan->output_count; i++) {
        if (compare_names(&plan->by_name[i - 1], &plan->by_name[i]) == 0)
            return name_taken(plan, plan->by_name[i]->name, plan->view->line, err);
    }
    return check_lookalikes(plan, err);
}
