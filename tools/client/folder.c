#include "tools/client/folder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEAD_MOUNT "the mount's process has gone; run `feedfs unmount` on it and mount again"

static int read_named_text(const char *folder, const char *name, struct text *out)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return ENAMETOOLONG;
    return text_file_read_fd(out, TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC)), MAX_TEXT_BYTES);
}

feedfs_status folder_read_info(const char *folder, struct text *info, feedfs_error *err)
{
    int failure = read_named_text(folder, "info.json", info);
    if (failure == ENOTCONN || failure == ECONNABORTED)
        return error_sys(err, failure, "%s: " DEAD_MOUNT, folder);
    if (failure == ENOENT || failure == ENOTDIR)
        return error_sys(
            err, failure,
            "%s: expected a view's folder of a feedfs mount or export, such as MOUNTPOINT/train, "
            "but cannot read its info.json",
            folder);
    return failure ? error_sys(err, failure, "%s/info.json", folder) : FEEDFS_OK;
}

struct stat folder_stamp_info(const char *folder)
{
    char path[PATH_MAX];
    struct stat stamp;
    if (snprintf(path, sizeof path, "%s/info.json", folder) >= (int)sizeof path || stat(path, &stamp) != 0)
        return (struct stat){0};
    return stamp;
}

bool folder_has_stamp(const char *folder, const struct stat *stamp)
{
    struct stat now = folder_stamp_info(folder);
    return now.st_mode != 0 && now.st_dev == stamp->st_dev && now.st_ino == stamp->st_ino &&
           now.st_size == stamp->st_size && now.st_ctim.tv_sec == stamp->st_ctim.tv_sec &&
           now.st_ctim.tv_nsec == stamp->st_ctim.tv_nsec;
}

/* Cuts the last part off `path` and returns it. */
static const char *split_off(char *path)
{
    char *slash = strrchr(path, '/');
    if (!slash)
        return "";
    *slash = 0;
    return slash + 1;
}

/* Cuts ROOT/VIEW/epoch-E/[rank-R-of-W/]STEP.safetensors down to ROOT. `label` gets the batch's name as
 * errors.log has it. */
static bool locate(char *path, struct text *label)
{
    uint64_t step = strtoull(split_off(path), NULL, 10), rank = 0, world = 1;
    const char *part = split_off(path);
    if (strncmp(part, "rank-", 5) == 0) {
        char *end;
        rank = strtoull(part + 5, &end, 10);
        world = strncmp(end, "-of-", 4) == 0 ? strtoull(end + 4, NULL, 10) : 1;
        part = split_off(path);
    }
    const char *view = split_off(path);
    text_printf(label, "%.*s/%s/%08" PRIu64 ".safetensors: ", (int)strcspn(view, "@"), view, part,
                step * world + rank);
    return strncmp(part, "epoch-", 6) == 0 && !label->failed;
}

feedfs_status folder_explain_refusal(const char *path, int failure, feedfs_error *err)
{
    if (failure != EIO && !errno_is_limit(failure))
        return FEEDFS_OK;
    struct text label = {0}, log = {0};
    const char *reason = NULL;
    char *root = realpath(path, NULL);
    if (root && locate(root, &label) && read_named_text(root, "errors.log", &log) == 0) {
        for (const char *at = text_string(&log); (at = strstr(at, label.data)); at += label.size) {
            if (at == log.data || at[-1] == ' ' || at[-1] == '\n')
                reason = at + label.size;
        }
    }
    feedfs_status status = failure == EIO ? FEEDFS_ERR_DATA : FEEDFS_ERR_IO;
    if (reason && err) {
        error_format(err, status, 0, "%s: %s%.*s", path,
                     failure == EIO ? "" : "in the mount's process: ", (int)strcspn(reason, "\n"), reason);
        err->sys_errno = failure == EIO ? 0 : failure;
    }
    free(root);
    text_free(&label);
    text_free(&log);
    return reason ? status : FEEDFS_OK;
}

static feedfs_status describe_failure(const char *path, int failure, feedfs_error *err)
{
    if (failure == EINTR)
        return error_set(err, FEEDFS_ERR_STOPPED, "%s: interrupted", path);
    if (failure == ENOTCONN || failure == ECONNABORTED)
        return error_sys(err, failure, "%s: " DEAD_MOUNT, path);
    TRY(folder_explain_refusal(path, failure, err));
    return error_sys(err, failure, "%s", path);
}

feedfs_status folder_open_path(const char *path, struct delivery *out, feedfs_error *err)
{
    *out = (struct delivery){.ticket = open(path, O_RDONLY | O_CLOEXEC), .anchor = -1};
    struct stat facts = {0};
    int failure = out->ticket < 0 || fstat(out->ticket, &facts) != 0 ? errno : 0;
    if (!failure && S_ISREG(facts.st_mode)) {
        out->size = out->capacity = (uint64_t)facts.st_size;
        return FEEDFS_OK;
    }
    if (out->ticket >= 0)
        close(out->ticket);
    out->ticket = -1;
    if (!failure)
        failure = S_ISDIR(facts.st_mode) ? EISDIR : ENODEV;
    return describe_failure(path, failure, err);
}

feedfs_status folder_open_batch(const char *folder, uint64_t epoch, uint64_t batch, struct delivery *out,
                                feedfs_error *err)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/epoch-%" PRIu64 "/%08" PRIu64 ".safetensors", folder, epoch, batch) >=
        (int)sizeof path)
        return error_sys(err, ENAMETOOLONG, "%s", folder);
    feedfs_error error;
    feedfs_status status = folder_open_path(path, out, &error);
    if (status == FEEDFS_ERR_IO && error.sys_errno == ENOENT) {
        *strrchr(path, '/') = 0;
        if (access(path, F_OK) != 0 && access(folder, F_OK) == 0)
            return error_set(err, FEEDFS_ERR_RANGE,
                             "%s: this epoch was not exported; add it with `feedfs export --epoch %" PRIu64
                             "`",
                             path, epoch);
    }
    if (status != FEEDFS_OK && err)
        *err = error;
    return status;
}
