/* Counts a feature's values, to make a vocabulary of them. */
#include <stdio.h>

#include "codec/steps/category.h"
#include "fs/infer/batch_pass.h"
#include "fs/infer/infer.h"

#define VALUES "values"
#define COUNTING_BATCH_SIZE 2048
#define NAME_SIZE 32

struct value_counter {
    struct string_map *counts;
    struct slice feature;
};

static feedfs_status count_value(struct value_counter *counter, struct slice value, feedfs_error *err)
{
    uint64_t *count = string_map_add(counter->counts, value, sizeof *count);
    if (!count)
        return error_nomem(err);
    ++*count;
    return FEEDFS_OK;
}

static feedfs_status count_batch(void *context, const struct batch_file *file, const uint8_t *bytes,
                                 feedfs_error *err)
{
    struct value_counter *counter = context;
    const struct file_tensor *values = batch_file_find(file, VALUES);
    const uint8_t *data = bytes + values->offset;
    if (values->dtype == FEEDFS_INT64) {
        uint8_t digits[DECIMAL_SIZE];
        for (uint64_t at = 0; at < values->size; at += sizeof(int64_t))
            TRY(count_value(counter, decimal_signed(digits, (int64_t)load_u64(data + at)), err));
        return FEEDFS_OK;
    }
    if (values->dtype != FEEDFS_UINT8)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "feature \"%.*s\" holds no strings or integers; for floats, use `bucketize`",
                         (int)counter->feature.size, counter->feature.data);
    const struct file_tensor *strings = batch_file_find(file, VALUES ".offsets3");
    if (!strings)
        strings = batch_file_find(file, VALUES ".offsets2");
    const int64_t *offsets = (const void *)(bytes + strings->offset);
    for (uint64_t i = 0; i + 1 < strings->shape[0]; i++)
        TRY(count_value(counter, (struct slice){data + offsets[i], offsets[i + 1] - offsets[i]}, err));
    return FEEDFS_OK;
}

/* The tensors that a view's filters need, under names of their own. */
struct borrowed {
    const struct spec_view *view;
    struct spec_tensor *tensors;
    size_t count;
    struct slice *names; /* for each of the view's tensors, once it is borrowed whole */
    struct arena *memory;
};

/* Returns the copy's name, which has no `data` when out of memory. Lengths are settled before any `lookup`,
 * whose file may not exist yet, so with `for_length` the steps end there. */
static struct slice borrow(struct borrowed *borrowed, size_t index, bool for_length)
{
    if (borrowed->names[index].data)
        return borrowed->names[index];
    struct spec_tensor *tensor = &borrowed->tensors[borrowed->count];
    *tensor = borrowed->view->tensors[index];
    char *name = arena_alloc(borrowed->memory, NAME_SIZE);
    struct spec_part *parts = arena_copy(borrowed->memory, tensor->parts, tensor->part_count * sizeof *parts);
    if (!name || !parts)
        return (struct slice){0};
    snprintf(name, NAME_SIZE, "filter%zu", borrowed->count++);
    tensor->name = name;
    tensor->hidden = true;
    tensor->parts = parts;
    tensor->from_tensor = tensor->draws_like = (struct slice){0};
    tensor->inherited_steps = 0;
    for (size_t i = 0; for_length && i < tensor->step_count; i++)
        tensor->step_count = step_vocabulary(&tensor->steps[i]) ? i : tensor->step_count;
    for (size_t i = 0; i < tensor->part_count; i++) {
        struct spec_link *link = &parts[i].tensor;
        if (link->name.data && !(link->name = borrow(borrowed, link->index, false)).data)
            return (struct slice){0};
    }
    if (!for_length)
        borrowed->names[index] = slice_of(name);
    return slice_of(name);
}

/* The view's choice of records, with the feature as its tensor. */
static bool write_spec(struct text *yaml, struct slice feature, bool in_lists, const struct spec_view *chosen,
                       struct arena *memory)
{
    struct spec_view view = {.name = "all", .batch_size = COUNTING_BATCH_SIZE, .epochs = 1};
    if (chosen) {
        view.name = chosen->name;
        view.files = chosen->files;
        view.file_count = chosen->file_count;
        view.prints_queries = true;
        view.split = chosen->split;
        view.skip_errors = chosen->skip_errors;
        view.max_skipped = chosen->max_skipped;
        view.filter_count = chosen->filter_count;
    }
    size_t own = chosen ? chosen->tensor_count : 0;
    struct borrowed borrowed = {chosen,
                                arena_zeroed(memory, view.filter_count + own + 1, sizeof *borrowed.tensors),
                                1, arena_zeroed(memory, own, sizeof *borrowed.names), memory};
    struct spec_filter *filters = arena_zeroed(memory, view.filter_count, sizeof *filters);
    if (!borrowed.tensors || !borrowed.names || !filters)
        return false;
    borrowed.tensors[0] = (struct spec_tensor){.name = VALUES,
                                               .dtype = DTYPE_NOT_GIVEN,
                                               .from = &feature,
                                               .from_count = 1,
                                               .feature_list = in_lists,
                                               .shape = {1, {DIM_RAGGED}}};
    for (size_t i = 0; i < view.filter_count; i++) {
        filters[i] = chosen->filters[i];
        filters[i].tensor.name =
            borrow(&borrowed, filters[i].tensor.index, !spec_filter_is_by_value(&filters[i]));
        if (!filters[i].tensor.name.data)
            return false;
    }
    view.tensors = borrowed.tensors;
    view.tensor_count = borrowed.count;
    view.filters = filters;
    spec_print(&(struct spec){.views = &view, .view_count = 1}, yaml);
    return !yaml->failed;
}

/* Cuts from the engine's message the spec and the tensor made up here, which the user never saw. */
static void keep_only_cause(feedfs_error *err)
{
    char *cause = strstr(err->message, "no record has");
    if (!cause)
        return;
    char *advice = strstr(cause, " `optional");
    if (advice)
        advice[-1] = '\0';
    memmove(err->message, cause, strlen(cause) + 1);
}

static feedfs_status count_in(struct value_counter *counter, bool in_lists, const struct spec_view *view,
                              const struct engine_options *options, feedfs_error *err)
{
    struct text yaml = {0};
    struct arena memory = {0};
    feedfs_status status =
        write_spec(&yaml, counter->feature, in_lists, view, &memory)
            ? batch_pass_run(&(struct batch_pass){yaml.data, "counting", count_batch, counter}, options, err)
            : error_nomem(err);
    arena_free(&memory);
    text_free(&yaml);
    return status;
}

feedfs_status count_feature_values(struct string_map *counts, struct slice feature,
                                   const struct spec_view *view, const struct engine_options *options,
                                   feedfs_error *err)
{
    for (size_t i = 0; view && i < view->mix.count; i++)
        TRY(count_feature_values(counts, feature, view->mix.sources[i], options, err));
    if (view && view->mix.count)
        return FEEDFS_OK;
    struct value_counter counter = {counts, feature};
    feedfs_status status = count_in(&counter, false, view, options, err);
    if (status != FEEDFS_ERR_SPEC)
        return status;
    feedfs_error second; /* no record has the feature, so it may be a feature list */
    status = count_in(&counter, true, view, options, &second);
    if (status == FEEDFS_ERR_SPEC && err)
        keep_only_cause(err);
    else if (status != FEEDFS_OK && err)
        *err = second;
    return status;
}
