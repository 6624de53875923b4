/* Input: a spec, and a record to run its first views on. */
#include "codec/steps/category.h"
#include "tests/fuzz/pipeline.h"

#define VIEWS_RUN 3

void fuzz_prepare(void)
{
}

/* No vocabulary is read, since the input could name any file. */
static feedfs_status parse(struct spec **spec, struct slice text, const char *folder)
{
    struct spec_overrides overrides = {.without_vocabularies = true};
    return explained(spec_parse(spec, text, "spec", folder, &overrides, &fuzz_error));
}

static bool needs_vocabulary(const struct spec_view *view)
{
    bool needs = false;
    for (const struct spec_tensor *tensor = view->tensors; tensor < view->tensors + view->tensor_count;
         tensor++) {
        for (size_t i = 0; i < tensor->step_count; i++)
            needs |= step_vocabulary(&tensor->steps[i]) != NULL;
    }
    return needs;
}

static void compare_views(const struct spec_view *view, const struct spec_view *twin, struct slice record)
{
    const struct plan *plan = pipeline_plan(view, record, 0), *other = pipeline_plan(twin, record, 0);
    REQUIRE(!plan == !other);
    if (!plan)
        return;
    REQUIRE(digest_equal(plan->identity, other->identity) && digest_equal(plan->recipe, other->recipe));
    pipeline_check(plan, record);
    const struct plan *device = pipeline_plan(view, record, PLAN_FOR_DEVICE);
    pipeline_check(device && device->defers ? device : NULL, record);
}

void fuzz(struct slice input)
{
    struct slice text = take_part(&input), record = take_part(&input);
    struct spec *spec, *twin;
    feedfs_status status = parse(&spec, text, "/nowhere");
    REQUIRE(status == FEEDFS_OK || status == FEEDFS_ERR_SPEC || status == FEEDFS_ERR_NOMEM);
    if (status != FEEDFS_OK)
        return;

    struct text printed = {0}, again = {0};
    spec_print(spec, &printed);
    REQUIRE(parse(&twin, text_slice(&printed), "/elsewhere") == FEEDFS_OK);
    spec_print(twin, &again);
    REQUIRE(slice_equal(text_slice(&printed), text_slice(&again)) && spec->view_count == twin->view_count);
    for (size_t i = 0; i < min_u64(spec->view_count, VIEWS_RUN); i++) {
        if (!spec->views[i].mix.count && !needs_vocabulary(&spec->views[i]))
            compare_views(&spec->views[i], &twin->views[i], record);
    }
    text_free(&again);
    text_free(&printed);
    spec_free(twin);
    spec_free(spec);
}
