/* Opening and closing an engine. */
#include <stdlib.h>

#include "codec/jpeg/decode.h"
#include "fs/audit/audit.h"
#include "fs/engine/state.h"
#include "fs/source/side_files.h"

#define MAP_PERCENT 75 /* of the source's memory; the rest is for indexes and reading ahead */

static feedfs_status open_source(struct engine *engine, const struct engine_options *options,
                                 feedfs_error *err)
{
    if (engine->source)
        return FEEDFS_OK;
    TRY(store_open(&engine->store, options->cache_dir, options->source, err));
    if (store_problem(engine->store) && engine->use == USE_WARMING)
        return error_set(err, FEEDFS_ERR_IO, "%s", store_problem(engine->store));
    if (store_problem(engine->store))
        reporter_notice(&options->reporter, "%s", store_problem(engine->store));
    struct source_options settings = {.path = options->source,
                                      .storage = options->storage,
                                      .store = engine->store,
                                      .memory = &engine->memory.source,
                                      .map_limit = engine->memory.source.limit / 100 * MAP_PERCENT,
                                      .workspace = &engine->memory.work,
                                      .threads = engine->memory.threads,
                                      .reporter = &options->reporter,
                                      .reindex = options->reindex,
                                      .index = options->index,
                                      .draft = options->draft};
    return source_open(&engine->source, &settings, err);
}

/* A spec is read before the source is opened, so that a wrong one is refused at once. Only what lies in a
 * store has to wait for the source. */
struct spec_reading {
    struct engine *engine;
    const struct engine_options *options;
    feedfs_error source_failure;
};

static feedfs_status fetch_for_spec(void *context, const char *address, uint64_t limit, struct text *out,
                                    feedfs_error *err)
{
    struct spec_reading *reading = context;
    feedfs_status status = open_source(reading->engine, reading->options, err);
    if (status != FEEDFS_OK) {
        reading->source_failure = *err;
        return status;
    }
    struct fetcher fetcher = source_fetcher(reading->engine->source);
    return fetcher_read(&fetcher, address, limit, out, err);
}

static feedfs_status read_default_spec(struct engine *engine, const struct engine_options *options,
                                       const struct spec_overrides *overrides, feedfs_error *err)
{
    if (path_is_address(options->source))
        TRY(open_source(engine, options, err));
    struct text path = {0};
    bool exists = source_find_spec(engine->source, options->source, &path);
    feedfs_status status = path.failed ? error_nomem(err) : FEEDFS_OK;
    if (status == FEEDFS_OK && (exists || !options->infer))
        status = spec_load(&engine->spec, path.data, overrides, err);
    text_free(&path);
    return status;
}

static feedfs_status read_given_spec(struct engine *engine, const struct engine_options *options,
                                     feedfs_error *err)
{
    struct spec_reading reading = {.engine = engine, .options = options};
    struct spec_overrides overrides = options->overrides;
    overrides.fetcher = &(struct fetcher){.fetch = fetch_for_spec, .context = &reading};
    feedfs_status status;
    if (options->spec_path)
        status = spec_load(&engine->spec, options->spec_path, &overrides, err);
    else if (options->spec_text)
        status = spec_parse(&engine->spec, slice_of(options->spec_text), "spec", ".", &overrides, err);
    else
        status = read_default_spec(engine, options, &overrides, err);
    if (reading.source_failure.status == FEEDFS_OK)
        return status;
    *err = reading.source_failure;
    return err->status;
}

static feedfs_status read_inferred_spec(struct engine *engine, const struct engine_options *options,
                                        feedfs_error *err)
{
    struct text yaml = {0};
    struct source_options settings = *source_settings(engine->source);
    settings.path = options->source;
    feedfs_status status = options->infer(engine->source, &settings, &yaml, err);
    if (status == FEEDFS_OK)
        status = spec_parse(&engine->spec, text_slice(&yaml), "inferred spec", source_folder(engine->source),
                            &options->overrides, err);
    text_free(&yaml);
    return status;
}

static feedfs_status open_samples(struct engine *engine, const struct engine_options *options,
                                  feedfs_error *err)
{
    engine->disk_limit =
        options->has_cache_size ? options->cache_size : samples_default_disk_limit(engine->store);
    struct samples_options settings = {.store = engine->store,
                                       .memory = &engine->memory.samples,
                                       .disk_limit = engine->disk_limit,
                                       .disk_only = engine->use == USE_WARMING,
                                       .threads = engine->memory.threads,
                                       .label = source_folder(engine->source)};
    TRY(samples_open(&engine->samples, &settings, err));
    for (size_t i = 0; i < engine->leaf_count; i++)
        TRY(dataset_attach_samples(engine->leaves[i], engine->samples, err));
    return FEEDFS_OK;
}

static feedfs_status choose_jpeg_decoder(struct engine *engine, const struct reporter *reporter,
                                         feedfs_error *err)
{
    const char *wanted = getenv("FEEDFS_JPEG");
    if (!engine->has_jpegs || (wanted && strcmp(wanted, "libjpeg") == 0))
        return FEEDFS_OK;
    TRY(jpeg_check_library(&engine->decodes_jpegs, kernels_best()->level, err));
    if (!engine->decodes_jpegs)
        reporter_notice(reporter, "the installed libjpeg gives other pixels than feedfs's own decoder, so it "
                                  "decodes every JPEG, which is slower; libjpeg-turbo gives the same");
    return FEEDFS_OK;
}

static feedfs_status open_parts(struct engine *engine, const struct engine_options *options,
                                feedfs_error *err)
{
    shares_begin(&engine->memory, options);
    TRY(read_given_spec(engine, options, err));
    bool is_given = engine->spec; /* an inference sees every record, and has warnings of its own */
    for (size_t i = 0; is_given && i < engine->spec->warnings.count; i++)
        reporter_notice(&options->reporter, "warning: %s", engine->spec->warnings.messages[i]);
    TRY(open_source(engine, options, err));
    if (!is_given)
        TRY(read_inferred_spec(engine, options, err));
    engine->resources =
        (struct dataset_resources){engine->source, engine->store, engine->memory.threads, &options->reporter};
    TRY(engine_open_views(engine, options, err));
    struct audit audit = {engine->spec, &engine->resources, engine->use == USE_CHECKING, .err = err};
    if (is_given && options->reporter.notice)
        TRY(audit_views(&audit, engine->leaves, engine->leaf_count));
    source_drop_tables(engine->source);
    if (engine->use == USE_CHECKING || engine->use == USE_INDEXING)
        return FEEDFS_OK;
    TRY(choose_jpeg_decoder(engine, &options->reporter, err));
    struct shares_users users = {engine->spec,  engine->source,     engine->datasets,
                                 engine->views, engine->view_count, workers_wake_all,
                                 engine};
    TRY(shares_finish(&engine->memory, options, &users, err));
    slot_pool_allow_padding(&engine->batches.slots, engine->memory.slots);
    if (!options->no_cache)
        TRY(open_samples(engine, options, err));
    engine->streams.source = engine->source;
    return workers_open(engine, options->has_cache_size || engine->use == USE_WARMING, err);
}

feedfs_status engine_open_for(struct engine **out, const struct engine_options *options, enum engine_use use,
                              feedfs_error *err)
{
    struct engine *engine = *out = calloc(1, sizeof *engine);
    if (!engine)
        return error_nomem(err);
    engine->use = use;
    link_init(&engine->workers.sleepers);
    pthread_mutex_init(&engine->lock, NULL);
    pthread_mutex_init(&engine->early_listing, NULL);
    batches_init(&engine->batches, &engine->memory);
    engine->streams.batches = &engine->batches;
    engine->stats.opened_ns = clock_ns();

    feedfs_error failure; /* record tables keep messages even when the caller wants none */
    feedfs_status status = open_parts(engine, options, err ? err : &failure);
    if (status != FEEDFS_OK) {
        engine_close(engine);
        *out = NULL;
    }
    return status;
}

feedfs_status engine_open(struct engine **out, const struct engine_options *options, feedfs_error *err)
{
    return engine_open_for(out, options, USE_SERVING, err);
}

void engine_close(struct engine *engine)
{
    if (!engine)
        return;
    source_stop(engine->source);
    workers_close(engine);
    while (streams_drop_some(&engine->streams)) {
    }
    batches_close(&engine->batches);
    samples_close(engine->samples);
    for (struct view *view = engine->variants, *next; view; view = next) {
        next = view->next;
        view_free(view);
    }
    for (size_t i = 0; i < engine->view_count; i++)
        view_free(engine->views[i]);
    order_tables_close(&engine->memory.orders);
    for (size_t i = 0; engine->datasets && i < engine->spec->view_count; i++)
        dataset_close(&engine->datasets[i]);
    free(engine->leaves);
    free(engine->views);
    free(engine->datasets);
    source_close(engine->source);
    store_close(engine->store);
    spec_free(engine->spec);
    shares_end(&engine->memory);
    text_free(&engine->errors);
    pthread_mutex_destroy(&engine->early_listing);
    pthread_mutex_destroy(&engine->lock);
    free(engine);
}

void engine_describe_spec(const struct engine *engine, struct text *out)
{
    spec_print(engine->spec, out);
}
