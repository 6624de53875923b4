#include "tools/cli/source.h"

#include <stdio.h>

#include "cache/system/machine.h"
#include "codec/base/address.h"
#include "fs/mount/point.h"

#define DEFAULT_MEMORY (UINT64_C(256) << 20)
#define THREAD_BYTES (UINT64_C(8) << 20) /* of --memory, for each thread that may read */

feedfs_status cli_source_open(struct cli_source *source, const struct invocation *call, feedfs_error *err)
{
    const struct engine_options *flags = &call->engine;
    *source = (struct cli_source){
        .options = {.path = flags->source,
                    .storage = flags->storage,
                    .memory = &source->memory,
                    .threads = flags->threads ? flags->threads : machine_cores(),
                    .reporter = &flags->reporter,
                    .reindex = flags->reindex,
                    .index = flags->index,
                    .workspace = &source->work},
        .memory = {.limit = flags->memory ? flags->memory : DEFAULT_MEMORY},
    };
    uint64_t memory = source->memory.limit;
    if (flags->memory)
        source->options.threads = min_u64(source->options.threads, 1 + memory / THREAD_BYTES);
    workspace_init(&source->work, flags->memory != 0);
    workspace_reset(&source->work, memory / WORKSPACE_DIVISOR, &source->memory, NULL, NULL);
    TRY(store_open(&source->options.store, flags->cache_dir, flags->source, err));
    return source_open(&source->source, &source->options, err);
}

void cli_source_close(struct cli_source *source)
{
    source_close(source->source);
    store_close(source->options.store);
}

feedfs_status cli_resolve_source(const char *source, char resolved[PATH_MAX], feedfs_error *err)
{
    if (!path_has_scheme(source))
        return path_resolve(source, resolved, err);
    TRY(address_check(source, err));
    if (snprintf(resolved, PATH_MAX, "%.*s", BARE(source)) >= PATH_MAX)
        return error_sys(err, ENAMETOOLONG, "%.100s", resolved);
    return FEEDFS_OK;
}

feedfs_status cli_refuse_address(const char *name, const char *path, feedfs_error *err)
{
    if (!path_has_scheme(path))
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_USAGE,
                     "%s must be a local path, not an address: feedfs reads only sources and specs from a "
                     "store, and writes nothing there",
                     name);
}
