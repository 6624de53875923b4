/* Finds a view by name, making those with another batch size or seed as they are asked for. */
#include "codec/base/quantity.h"
#include "fs/engine/state.h"

#define MAX_VARIANTS 65536

size_t engine_view_count(const struct engine *engine)
{
    return engine->view_count;
}

struct view *engine_view_at(const struct engine *engine, size_t index)
{
    return engine->views[index];
}

static bool parse_settings(const char *at, uint64_t *batch_size, uint64_t *seed)
{
    bool has_batch_size = false, has_seed = false;
    for (char separator = '@'; *at; separator = ',') {
        if (*at++ != separator)
            return false;
        if (!has_batch_size && quantity_take(&at, "batch_size=", 1, batch_size))
            has_batch_size = true;
        else if (!has_seed && quantity_take(&at, "seed=", 1, seed))
            has_seed = true;
        else
            return false;
    }
    return *batch_size >= 1 && *batch_size <= MAX_BATCH_SIZE;
}

static bool view_is(const struct view *view, const struct plan *plan, uint64_t batch_size, uint64_t seed)
{
    return view->plan == plan && view->info.batch_size == batch_size && view->info.seed == seed;
}

/* Finds the variant, or else adds and returns `made`. NULL if that is NULL, or there are too many. */
static struct view *find_or_add(struct engine *engine, const struct plan *plan, uint64_t batch_size,
                                uint64_t seed, struct view *made)
{
    pthread_mutex_lock(&engine->lock);
    struct view *view = engine->variants;
    while (view && !view_is(view, plan, batch_size, seed))
        view = view->next;
    if (!view && made && engine->variant_count < MAX_VARIANTS) {
        made->next = engine->variants;
        view = engine->variants = made;
        engine->variant_count++;
    }
    pthread_mutex_unlock(&engine->lock);
    return view;
}

static feedfs_status make_room(struct engine *engine, const struct view *variant, const struct view *base,
                               feedfs_error *err)
{
    if (variant->info.batch_size > base->info.batch_size)
        TRY(shares_check_variant(&engine->memory, variant, err));
    uint64_t bytes = VARIANT_BYTES + view_footprint(variant);
    if (!workspace_keep_for_good(&engine->memory.work, bytes))
        return workspace_refuse(&engine->memory.work, "one more batch size or seed", bytes, err);
    return FEEDFS_OK;
}

feedfs_status spec_lacks_view(const struct spec *spec, const char *name, feedfs_status status,
                              feedfs_error *err)
{
    struct text names = {0};
    for (size_t i = 0; i < spec->view_count; i++)
        text_printf(&names, "%s%s", i ? ", " : "", spec->views[i].name);
    if (*name)
        error_format(err, status, 0, "there is no view \"%s\"; the spec has %s", name, text_string(&names));
    else
        error_format(err, status, 0, "the spec has several views, so name one: %s", text_string(&names));
    text_free(&names);
    return status;
}

feedfs_status engine_find_view(struct engine *engine, const char *name, enum deferral deferral,
                               struct view **out, feedfs_error *err)
{
    if (!*name && engine->view_count > 1)
        return spec_lacks_view(engine->spec, name, FEEDFS_ERR_USAGE, err);
    name = *name ? name : engine->views[0]->info.name;
    struct slice base_name = {(const uint8_t *)name, strcspn(name, "@")};
    struct view *base = NULL, *made;
    for (size_t i = 0; i < engine->view_count && !base; i++)
        base = slice_equal(slice_of(engine->views[i]->info.name), base_name) ? engine->views[i] : NULL;
    if (!base)
        return spec_lacks_view(engine->spec, name, FEEDFS_ERR_RANGE, err);
    uint64_t batch_size = base->info.batch_size, seed = base->info.seed;
    if (!parse_settings(name + base_name.size, &batch_size, &seed))
        return error_set(
            err, FEEDFS_ERR_RANGE,
            "\"%s\" is no view: after the @ write batch_size=N (1 to %d), seed=N, or both with a comma", name,
            (int)MAX_BATCH_SIZE);

    const struct dataset *dataset = base->dataset;
    const struct plan *plan = dataset->device_plans[deferral];
    *out = view_is(base, plan, batch_size, seed) ? base : find_or_add(engine, plan, batch_size, seed, NULL);
    if (*out)
        return FEEDFS_OK;
    TRY(view_new(&made, dataset, plan, batch_size, seed, &engine->memory.orders, err));
    if (plan->has_parcels && shares_check_variant(&engine->memory, made, NULL) != FEEDFS_OK) {
        view_free(made); /* parcels can take far more room than their pixels */
        return engine_find_view(engine, name, DEFER_FINISH, out, err);
    }
    made->uses_samples &= !(plan->has_parcels && engine->decodes_jpegs);
    feedfs_status status = make_room(engine, made, base, err);
    if (status != FEEDFS_OK) {
        view_free(made);
        return status;
    }
    *out = find_or_add(engine, plan, batch_size, seed, made);
    if (*out != made) {
        workspace_unkeep(&engine->memory.work, VARIANT_BYTES + view_footprint(made));
        view_free(made);
    }
    return *out ? FEEDFS_OK
                : error_set(err, FEEDFS_ERR_NOMEM, "one mount serves at most %d batch sizes and seeds",
                            MAX_VARIANTS);
}
