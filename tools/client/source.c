/* An engine in the caller's process. Its views reach it by hand-off like any other's, so worker processes,
 * forked or not, share it. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/system/host_mode.h"
#include "cache/system/machine.h"
#include "fs/handoff/handoff.h"
#include "fs/infer/infer.h"
#include "tools/client/feedfs.h"

struct feedfs_options {
    struct engine_options engine;
    struct arena strings;
    feedfs_progress_fn *progress;
    feedfs_notice_fn *notice;
    void *progress_context, *notice_context;
};

struct feedfs_source {
    struct engine *engine;
    struct handoff *server;
    pid_t owner;
};

feedfs_status feedfs_options_new(feedfs_options **out, feedfs_error *err)
{
    *out = calloc(1, sizeof **out);
    return *out ? FEEDFS_OK : error_nomem(err);
}

void feedfs_options_free(feedfs_options *options)
{
    if (options)
        arena_free(&options->strings);
    free(options);
}

feedfs_status feedfs_options_set(feedfs_options *options, const char *name, const char *value,
                                 feedfs_error *err)
{
    const char *copy = value ? arena_copy(&options->strings, value, strlen(value)) : "";
    return copy ? engine_options_set(&options->engine, (struct setting){"", name, copy}, err)
                : error_nomem(err);
}

void feedfs_options_on_progress(feedfs_options *options, feedfs_progress_fn *call, void *context)
{
    options->progress = call;
    options->progress_context = context;
}

void feedfs_options_on_notice(feedfs_options *options, feedfs_notice_fn *call, void *context)
{
    options->notice = call;
    options->notice_context = context;
}

/* The host's callbacks run in its own mode. */
struct opening {
    feedfs_options options;
    struct host_mode host;
};

static bool pass_progress(void *context, const char *activity, uint64_t done, uint64_t total)
{
    struct opening *opening = context;
    const feedfs_options *options = &opening->options;
    if (!options->progress)
        return true;
    host_mode_resume(&opening->host);
    int stop = options->progress(options->progress_context, activity, done, total);
    host_mode_suspend(&opening->host);
    return !stop;
}

static void pass_notice(void *context, const char *message)
{
    struct opening *opening = context;
    const feedfs_options *options = &opening->options;
    if (!options->notice)
        return;
    host_mode_resume(&opening->host);
    options->notice(options->notice_context, message);
    host_mode_suspend(&opening->host);
}

feedfs_status feedfs_source_open(feedfs_source **out, const char *path, const feedfs_options *options,
                                 feedfs_error *err)
{
    *out = NULL;
    struct opening opening = {0};
    if (options)
        opening.options = *options;
    struct engine_options *given = &opening.options.engine;
    if (given->spec_path && given->spec_text)
        return error_set(err, FEEDFS_ERR_USAGE, "give spec or spec-text, not both");
    given->source = path;
    given->infer = infer_spec;
    given->reporter = (struct reporter){pass_progress, pass_notice, &opening};

    feedfs_source *source = calloc(1, sizeof *source);
    if (!source)
        return error_nomem(err);
    source->owner = getpid();
    struct affinity bound;
    bool is_unbound = machine_unbind(given->sharers, &bound);
    host_mode_suspend(&opening.host);
    feedfs_status status = engine_open(&source->engine, given, err);
    if (status == FEEDFS_OK)
        status = handoff_start(&source->server, source->engine, err);
    host_mode_resume(&opening.host);
    if (is_unbound)
        affinity_set(&bound);
    if (status == FEEDFS_OK)
        *out = source;
    else
        feedfs_source_close(source);
    return status;
}

void feedfs_source_close(feedfs_source *source)
{
    /* A child has none of the threads, and the locks in whatever state they were, so it leaves all alone. */
    if (!source || source->owner != getpid())
        return;
    handoff_stop(source->server);
    IN_PLAIN_MODE(engine_close(source->engine));
    free(source);
}

const char *feedfs_source_address(const feedfs_source *source)
{
    return handoff_address(source->server);
}

feedfs_status feedfs_source_stats(feedfs_source *source, char **json, feedfs_error *err)
{
    *json = NULL;
    if (source->owner != getpid())
        return error_set(err, FEEDFS_ERR_USAGE, "only the process that opened a source can read its stats");
    struct text stats = {0};
    text_printf(&stats, "{\"handoffs\": %" PRIu64 ", ", handoff_count(source->server));
    IN_PLAIN_MODE(engine_describe_stats(source->engine, &stats));
    text_add(&stats, "}");
    if (stats.failed) {
        text_free(&stats);
        return error_nomem(err);
    }
    *json = stats.data;
    return FEEDFS_OK;
}
