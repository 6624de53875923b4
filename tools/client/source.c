/* An engine in the caller's process, or in a server that the caller has joined. Views reach either by
 * hand-off, so worker processes, forked or not, share it. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/system/host_mode.h"
#include "cache/system/machine.h"
#include "fs/engine/commons.h"
#include "fs/handoff/handoff.h"
#include "fs/infer/infer.h"
#include "fs/serve/sharing.h"
#include "tools/client/feedfs.h"

enum sharing { SHARED_NEVER, SHARED_ALWAYS, SHARED_IF_POSSIBLE };

struct feedfs_options {
    struct engine_options engine;
    enum sharing sharing;
    const char *program;
    struct arena strings;
    feedfs_progress_fn *progress;
    feedfs_notice_fn *notice;
    void *progress_context, *notice_context;
};

struct feedfs_source {
    struct engine *engine;
    struct handoff *server; /* NULL for a member */
    struct member member;
    bool is_in_job; /* so that engines of this process leave room for the server */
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

static feedfs_status set_sharing(feedfs_options *options, const char *value, feedfs_error *err)
{
    static const char *const words[] = {"false", "true", "if-possible"};
    for (enum sharing sharing = 0; sharing < COUNT_OF(words); sharing++) {
        if (strcmp(value, words[sharing]) == 0) {
            options->sharing = sharing;
            return FEEDFS_OK;
        }
    }
    return error_set(err, FEEDFS_ERR_USAGE, "shared needs true, false or if-possible, not \"%s\"", value);
}

feedfs_status feedfs_options_set(feedfs_options *options, const char *name, const char *value,
                                 feedfs_error *err)
{
    const char *copy = value ? arena_copy(&options->strings, value, strlen(value)) : "";
    if (!copy)
        return error_nomem(err);
    if (strcmp(name, "shared") == 0)
        return set_sharing(options, copy, err);
    if (strcmp(name, "program") != 0)
        return engine_options_set(&options->engine, (struct setting){"", name, copy}, err);
    options->program = *copy ? copy : NULL;
    return FEEDFS_OK;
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

static feedfs_status open_here(feedfs_source *source, const struct engine_options *options, feedfs_error *err)
{
    struct affinity bound;
    bool is_unbound = machine_unbind(options->sharers, &bound);
    feedfs_status status = engine_open(&source->engine, options, err);
    if (status == FEEDFS_OK)
        status = handoff_start(&source->server, source->engine, err);
    if (is_unbound)
        affinity_set(&bound);
    return status;
}

static feedfs_status open_path(feedfs_source *source, const feedfs_options *options, feedfs_error *err)
{
    const struct engine_options *given = &options->engine;
    if (given->spec_path && given->spec_text)
        return error_set(err, FEEDFS_ERR_USAGE, "give spec or spec-text, not both");
    if (options->sharing == SHARED_NEVER)
        return open_here(source, given, err);
    bool is_obstacle;
    feedfs_error error;
    feedfs_status status = sharing_begin(&source->member, given, options->program, &is_obstacle, &error);
    if (status == FEEDFS_OK) {
        source->is_in_job = true;
        commons_enter_job(identity_of_job(), false);
        return status;
    }
    if (is_obstacle && options->sharing == SHARED_IF_POSSIBLE) {
        reporter_notice(&given->reporter,
                        "warning: this process runs an engine of its own, since it cannot share one: %s",
                        error.message);
        return open_here(source, given, err);
    }
    if (is_obstacle)
        error_prefix(&error, "cannot share an engine");
    if (err)
        *err = error;
    return status;
}

static void find_engine_setting(void *found, const char *name, const char *value)
{
    (void)value;
    if (strcmp(name, "view") != 0 && strcmp(name, "sharers") != 0)
        *(const char **)found = name;
}

static feedfs_status join_socket(feedfs_source *source, const feedfs_options *options, feedfs_error *err)
{
    const char *socket = options->engine.source, *setting = NULL;
    engine_options_visit(&options->engine, find_engine_setting, &setting);
    if (setting)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "the server at %s has its own settings, so leave out %s; a view's name may end in "
                         "@batch_size=N,seed=N",
                         socket, strcmp(setting, "spec-text") == 0 ? "spec" : setting);
    return member_join(&source->member, socket, &options->engine.reporter, err);
}

static void free_source(feedfs_source *source)
{
    if (source->is_in_job)
        commons_leave_job();
    member_leave(&source->member);
    handoff_stop(source->server);
    IN_PLAIN_MODE(engine_close(source->engine));
    free(source);
}

static feedfs_status make_source(feedfs_source **out, const char *place, const feedfs_options *options,
                                 feedfs_status (*begin)(feedfs_source *, const feedfs_options *,
                                                        feedfs_error *),
                                 feedfs_error *err)
{
    *out = NULL;
    struct opening opening = {0};
    if (options)
        opening.options = *options;
    struct engine_options *given = &opening.options.engine;
    given->source = place;
    given->infer = infer_spec;
    given->in_commons = true;
    given->reporter = (struct reporter){pass_progress, pass_notice, &opening};

    feedfs_source *source = malloc(sizeof *source);
    if (!source)
        return error_nomem(err);
    *source = (feedfs_source){.member.connection = UNFORKED_NONE, .owner = getpid()};
    host_mode_suspend(&opening.host);
    feedfs_status status = begin(source, &opening.options, err);
    host_mode_resume(&opening.host);
    if (status == FEEDFS_OK)
        *out = source;
    else
        free_source(source);
    return status;
}

feedfs_status feedfs_source_open(feedfs_source **out, const char *path, const feedfs_options *options,
                                 feedfs_error *err)
{
    return make_source(out, path, options, open_path, err);
}

feedfs_status feedfs_source_join(feedfs_source **out, const char *socket, const feedfs_options *options,
                                 feedfs_error *err)
{
    return make_source(out, socket, options, join_socket, err);
}

void feedfs_source_close(feedfs_source *source)
{
    /* A child has none of the threads, and the locks in whatever state they were, so it leaves all alone. */
    if (source && source->owner == getpid())
        free_source(source);
}

const char *feedfs_source_address(const feedfs_source *source)
{
    return source->server ? handoff_address(source->server) : source->member.address;
}

const char *feedfs_source_socket(const feedfs_source *source)
{
    return source->server ? NULL : source->member.socket;
}

int feedfs_source_has_ended(const feedfs_source *source)
{
    return !source->server && member_has_lost_server(&source->member);
}

static feedfs_status describe_stats(feedfs_source *source, struct text *stats, feedfs_error *err)
{
    if (!source->server) {
        TRY(member_check(&source->member, err));
        return server_read_stats(source->member.socket, stats, err);
    }
    if (source->owner != getpid())
        return error_set(err, FEEDFS_ERR_USAGE, "only the process that opened a source can read its stats");
    text_printf(stats, "{\"handoffs\": %" PRIu64 ", ", handoff_count(source->server));
    IN_PLAIN_MODE(engine_describe_stats(source->engine, stats));
    text_add(stats, "}");
    return stats->failed ? error_nomem(err) : FEEDFS_OK;
}

feedfs_status feedfs_source_stats(feedfs_source *source, char **json, feedfs_error *err)
{
    struct text stats = {0};
    feedfs_status status = describe_stats(source, &stats, err);
    if (status != FEEDFS_OK)
        text_free(&stats);
    *json = stats.data;
    return status;
}
