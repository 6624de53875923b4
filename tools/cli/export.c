/* feedfs export. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cache/system/path.h"
#include "fs/mount/point.h"
#include "fs/mount/tree.h"
#include "tools/cli/command.h"
#include "tools/cli/save.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"
#include "tools/cli/terminal/progress.h"
#include "tools/client/folder.h"

struct export_job {
    struct engine *engine;
    const struct reporter *reporter;
    const char *folder, *source; /* the source resolved */
    const char *chosen;          /* by --view, or NULL */
    uint64_t epoch, done, total;
};

static feedfs_status join(char path[PATH_MAX], const char *folder, const char *name, feedfs_error *err)
{
    if (snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return error_sys(err, ENAMETOOLONG, "%s/%s", folder, name);
    return FEEDFS_OK;
}

static feedfs_status make_folders(char *path, feedfs_error *err)
{
    for (char *end = path + 1;; end++) {
        end = strchrnul(end, '/');
        char kept = *end;
        *end = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            return error_sys(err, errno, "cannot make the folder %s", path);
        *end = kept;
        if (!kept)
            return FEEDFS_OK;
    }
}

static feedfs_status check_outside_source(const struct export_job *job, const char *path, feedfs_error *err)
{
    char resolved[PATH_MAX];
    TRY(path_resolve(path, resolved, err));
    if (path_within(resolved, job->source))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "%s lies inside SOURCE, which is never written to; use another DIR", path);
    return FEEDFS_OK;
}

static bool has_epochs(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return false;
    bool is_found = false;
    for (const struct dirent *entry; !is_found && (entry = readdir(listing));)
        is_found = strncmp(entry->d_name, "epoch-", strlen("epoch-")) == 0;
    closedir(listing);
    return is_found;
}

/* Refuses a folder that holds an export with other settings, whose batches would be mistaken for part of this
 * one. */
static feedfs_status export_info(struct view *view, const char *folder, feedfs_error *err)
{
    char path[PATH_MAX];
    TRY(join(path, folder, "info.json", err));
    struct text info = {0}, old = {0};
    view_describe(view, &info);
    errno = 0;
    bool has_export = access(path, F_OK) == 0 || has_epochs(folder);
    int failure =
        has_export ? text_file_read_fd(&old, open(path, O_RDONLY | O_CLOEXEC), MAX_TEXT_BYTES) : errno;
    bool differs = has_export && (failure || !slice_equal(text_slice(&old), text_slice(&info)));
    feedfs_status status;
    if (info.failed || old.failed)
        status = error_nomem(err);
    else if (errno_is_limit(failure))
        status = error_sys(err, failure, "cannot read %s", folder);
    else if (differs)
        status =
            error_set(err, FEEDFS_ERR_IO,
                      "%s holds an export of other data or settings; remove it or use another DIR", folder);
    else
        status = cli_save(path, text_slice(&info), err);
    text_free(&old);
    text_free(&info);
    return status;
}

static feedfs_status export_batch(struct export_job *job, struct place place, const char *path,
                                  feedfs_error *err)
{
    struct request request = {
        .name = place_batch(place), .reader = 1, .stride = 1, .is_given_up = cli_interrupted};
    struct batch *batch;
    TRY(engine_take(job->engine, &request, &batch, err));
    feedfs_status status = cli_save(path, batch_bytes(batch), err);
    batch_release(batch);
    TRY(status);
    if (!job->reporter->progress(job->reporter->context, "exporting", ++job->done, job->total))
        return error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
    return FEEDFS_OK;
}

static feedfs_status export_view(struct export_job *job, struct view *view, feedfs_error *err)
{
    struct place epoch = {.kind = PLACE_EPOCH, .view = view, .epoch = job->epoch, .world_size = 1}, place;
    char view_folder[PATH_MAX], epoch_folder[PATH_MAX], path[PATH_MAX], name[NAME_MAX + 1];
    tree_name(epoch, name);
    TRY(join(view_folder, job->folder, job->chosen ? job->chosen : view_info(view)->name, err));
    TRY(join(epoch_folder, view_folder, name, err));
    TRY(check_outside_source(job, epoch_folder, err));
    TRY(make_folders(view_folder, err));
    TRY(export_info(view, view_folder, err));
    TRY(make_folders(epoch_folder, err));
    for (uint64_t index = 0; tree_list(job->engine, epoch, index, &place); index++) {
        tree_name(place, name);
        TRY(join(path, epoch_folder, name, err));
        TRY(export_batch(job, place, path, err));
    }
    engine_forget_reader(job->engine, 1);
    return FEEDFS_OK;
}

static feedfs_status export_views(struct export_job *job, feedfs_error *err)
{
    cli_catch_interrupts();
    if (job->chosen) {
        struct view *view;
        TRY(engine_find_view(job->engine, job->chosen, DEFER_NOTHING, &view, err));
        feedfs_error why;
        if (variant_is_empty(view, &why))
            cli_say("warning: %s", why.message);
        job->total = view_info(view)->batches;
        return export_view(job, view, err);
    }
    for (size_t i = 0; i < engine_view_count(job->engine); i++)
        job->total += view_info(engine_view_at(job->engine, i))->batches;
    for (size_t i = 0; i < engine_view_count(job->engine); i++)
        TRY(export_view(job, engine_view_at(job->engine, i), err));
    return FEEDFS_OK;
}

static feedfs_status run_export(struct invocation *call, feedfs_error *err)
{
    char source[PATH_MAX], only_view[NAME_MAX + 1];
    struct export_job job = {
        .reporter = &call->engine.reporter,
        .folder = call->arguments[1],
        .source = source,
        .chosen = cli_value(call, "view"),
    };
    TRY(cli_number(call, "epoch", 0, MAX_EPOCH, &job.epoch, err));
    TRY(cli_resolve_source(call->arguments[0], source, err));
    TRY(cli_refuse_address("DIR", job.folder, err));
    TRY(check_outside_source(&job, job.folder, err));
    if (job.chosen) {
        snprintf(only_view, sizeof only_view, "%.*s", (int)strcspn(job.chosen, "@"), job.chosen);
        call->engine.only_view = only_view;
    }
    feedfs_status status = engine_open(&job.engine, &call->engine, err);
    if (status == FEEDFS_OK)
        status = export_views(&job, err);
    engine_close(job.engine);
    return status == FEEDFS_ERR_RANGE ? FEEDFS_ERR_USAGE : status;
}

const struct command command_export = {
    .name = "export",
    .usage = "SOURCE DIR",
    .summary = "write one epoch's batches as plain files",
    .details = "DIR/VIEW/info.json and DIR/VIEW/epoch-E/ get the bytes that a mount would serve.\n"
               "No FUSE is needed.",
    .example = "feedfs export data/ batches/ --view train --epoch 3",
    .options =
        (const struct cli_option[]){
            {"view", "V", "only this view (default: every view)", 0},
            {"epoch", "E", "this epoch (default: 0)", 0},
            {0},
        },
    .reads_source = true,
    .run = run_export,
};
