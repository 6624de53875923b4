#include "fs/engine/index.h"

#include <stdio.h>
#include <unistd.h>

#include "cache/system/path.h"
#include "codec/base/address.h"
#include "fs/engine/state.h"

static feedfs_status check_folder(const char *source, const char *folder, char real[PATH_MAX],
                                  feedfs_error *err)
{
    char data[PATH_MAX];
    if (!folder[0] || !path_make_real(folder, real))
        return error_set(err, FEEDFS_ERR_USAGE, "cannot use \"%s\" as the index's folder", folder);
    if (path_is_address(source))
        return FEEDFS_OK;
    if (!realpath(source, data))
        return error_sys(err, errno, "cannot read %.*s", BARE(source));
    bool is_named_so = strcmp(strrchr(real, '/') + 1, PORTABLE_FOLDER) == 0 && strcmp(real, data) != 0;
    if (path_within(real, data) && !is_named_so)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "within SOURCE, the index's folder must be named " PORTABLE_FOLDER ", not %s",
                         folder);
    return FEEDFS_OK;
}

static bool has_catalog(const char *folder)
{
    char path[PATH_MAX];
    return snprintf(path, sizeof path, "%s/" CATALOG_NAME, folder) < PATH_MAX && access(path, F_OK) == 0;
}

feedfs_status engine_write_index(const struct engine_options *options, const char *folder,
                                 struct published *totals, feedfs_error *err)
{
    char real[PATH_MAX];
    struct engine_options own = *options;
    TRY(address_check(options->source, err));
    TRY(check_folder(options->source, folder, real, err));
    TRY(draft_open(&own.draft, real, err));
    if (!own.index && has_catalog(real))
        own.index = real;
    struct engine *engine;
    feedfs_status status = engine_open_for(&engine, &own, USE_INDEXING, err);
    if (status == FEEDFS_OK)
        status = source_publish(engine->source, totals, err);
    engine_close(engine);
    draft_close(own.draft);
    return status;
}
