/* Opens an engine's datasets and views. A mixture's sources come before it, and are those views' own. */
#include <inttypes.h>
#include <stdlib.h>

#include "fs/dataset/surveyor.h"
#include "fs/engine/state.h"

static void report_bad(struct engine *engine, const struct dataset *dataset, const struct reporter *reporter)
{
    const char *name = dataset->spec->name;
    for (size_t i = 0; i < dataset->shards.count; i++) {
        const feedfs_error *damage = dataset->shards.shards[i]->damage;
        if (damage) {
            reporter_notice(reporter, "view \"%s\" skips the rest of a shard: %s", name, damage->message);
            errors_append(engine, "%s: skipped the rest of a shard: %s", name, damage->message);
        }
    }
    uint64_t skipped = 0;
    for (size_t i = 0; i < dataset->part_count; i++) {
        const struct record_table *table = dataset->parts[i].table;
        if (table && table->skipped)
            errors_append(engine, "%s: skipped %" PRIu64 ", the first being %s", name, table->skipped,
                          record_table_first_error(table));
        skipped += table ? table->skipped : 0;
    }
    if (skipped)
        reporter_notice(reporter, "view \"%s\" skips %" PRIu64 " bad record%s, which `feedfs check` lists",
                        name, skipped, skipped == 1 ? "" : "s");
    if (dataset->known_bad)
        reporter_notice(
            reporter,
            "warning: view \"%s\" has %" PRIu64
            " bad record%s, whose batches will fail unless it has `on_error: skip`. The first: %s",
            name, dataset->known_bad, dataset->known_bad == 1 ? "" : "s", dataset->first_bad);
}

static struct dataset *dataset_of(const struct engine *engine, const struct spec_view *spec)
{
    return &engine->datasets[spec - engine->spec->views];
}

static feedfs_status open_dataset(struct engine *engine, const struct spec_view *spec, feedfs_error *err)
{
    struct dataset *dataset = dataset_of(engine, spec);
    if (dataset->spec)
        return FEEDFS_OK;
    for (size_t i = 0; i < spec->mix.count; i++)
        TRY(open_dataset(engine, spec->mix.sources[i], err));
    if (spec->mix.count)
        return dataset_open_mixture(dataset, spec, engine->spec->views, engine->datasets, err);
    TRY(dataset_open(dataset, spec, &engine->resources, err));
    engine->leaves[engine->leaf_count++] = dataset;
    engine->has_jpegs |= dataset->plan->has_jpegs;
    return FEEDFS_OK;
}

static feedfs_status select_records(struct engine *engine, struct dataset *dataset, feedfs_error *err)
{
    const struct spec_mix *mix = &dataset->spec->mix;
    if (dataset->is_selected)
        return FEEDFS_OK;
    dataset->is_selected = true;
    for (size_t i = 0; i < mix->count; i++)
        TRY(select_records(engine, dataset_of(engine, mix->sources[i]), err));
    if (mix->count) {
        dataset_sum_sources(dataset);
    } else {
        TRY(dataset_select(dataset, &engine->resources, err));
        report_bad(engine, dataset, engine->resources.reporter);
    }
    return order_prepare(dataset, engine->resources.reporter, err);
}

feedfs_status engine_select_records(struct engine *engine, feedfs_error *err)
{
    for (size_t i = 0; i < engine->spec->view_count; i++) {
        if (engine->datasets[i].spec)
            TRY(select_records(engine, &engine->datasets[i], err));
    }
    return FEEDFS_OK;
}

static feedfs_status open_view(struct engine *engine, const struct spec_view *spec, feedfs_error *err)
{
    struct dataset *dataset = dataset_of(engine, spec);
    struct view **view = &engine->views[engine->view_count++];
    TRY(open_dataset(engine, spec, err));
    if (engine->use == USE_CHECKING)
        return FEEDFS_OK;
    TRY(select_records(engine, dataset, err));
    TRY(view_new(view, dataset, dataset->plan, spec->batch_size, spec->seed, &engine->memory.orders, err));
    order_warn_if_empty(&(*view)->order, engine->resources.reporter);
    return FEEDFS_OK;
}

static bool is_asked_for(const struct spec_view *view, const char *only)
{
    return !only ||
           slice_equal(slice_of(view->name), (struct slice){(const uint8_t *)only, strcspn(only, "@")});
}

static feedfs_status open_views(struct engine *engine, const char *only, feedfs_error *err)
{
    const struct spec *spec = engine->spec;
    struct surveyor *surveyor = engine->use == USE_CHECKING ? NULL : surveyor_new(&engine->resources);
    for (size_t i = 0; i < spec->view_count; i++) {
        if (is_asked_for(&spec->views[i], only))
            surveyor_add(surveyor, &spec->views[i]);
    }
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; i < spec->view_count && status == FEEDFS_OK; i++) {
        if (is_asked_for(&spec->views[i], only))
            status = open_view(engine, &spec->views[i], err);
    }
    surveyor_free(surveyor);
    return status;
}

feedfs_status engine_open_views(struct engine *engine, const struct engine_options *options,
                                feedfs_error *err)
{
    const struct spec *spec = engine->spec;
    const char *only = options->only_view;
    engine->datasets = calloc(spec->view_count, sizeof *engine->datasets);
    engine->leaves = calloc(spec->view_count, sizeof(struct dataset *));
    engine->views = calloc(spec->view_count, sizeof(struct view *));
    if (!engine->datasets || !engine->leaves || !engine->views)
        return error_nomem(err);
    TRY(open_views(engine, only, err));
    return engine->view_count > 0 ? FEEDFS_OK
                                  : spec_lacks_view(spec, only ? only : "", FEEDFS_ERR_USAGE, err);
}
