#include "fs/infer/batch_pass.h"

#define REPORT_NS 100000000

static feedfs_status visit_batch(const struct batch_pass *pass, struct engine *engine, struct batch_name name,
                                 struct batch_file *file, feedfs_error *err)
{
    struct request request = {.name = name, .stride = 1};
    struct batch *batch;
    TRY(engine_take(engine, &request, &batch, err));
    feedfs_status status = batch_file_parse(file, batch_bytes(batch), err);
    if (status == FEEDFS_OK)
        status = pass->visit(pass->context, file, batch_bytes(batch).data, err);
    batch_release(batch);
    return status;
}

feedfs_status batch_pass_run(const struct batch_pass *pass, const struct engine_options *options,
                             feedfs_error *err)
{
    struct engine_options own = *options;
    own.spec_path = own.only_view = NULL;
    own.spec_text = pass->spec_text;
    own.overrides = (struct spec_overrides){0};
    own.no_cache = true;
    own.reindex = false; /* the inference has done so */
    struct engine *engine;
    TRY(engine_open(&engine, &own, err));

    const struct reporter *reporter = &options->reporter;
    struct batch_name name = {.view = engine_view_at(engine, 0)};
    struct batch_file file = {0};
    uint64_t batches = view_info(name.view)->batches, reported_at = clock_ns();
    bool reported = false;
    feedfs_status status = FEEDFS_OK;
    for (; name.batch < batches && status == FEEDFS_OK; name.batch++) {
        status = visit_batch(pass, engine, name, &file, err);
        if (status != FEEDFS_OK || !reporter->progress || clock_ns() - reported_at < REPORT_NS)
            continue;
        reported = true;
        reported_at = clock_ns();
        if (!reporter->progress(reporter->context, pass->activity, name.batch, batches))
            status = error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
    }
    if (reported)
        reporter->progress(reporter->context, pass->activity, batches, batches);
    batch_file_free(&file);
    engine_close(engine);
    return status;
}
