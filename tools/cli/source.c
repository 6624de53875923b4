#include "tools/cli/source.h"

#include "cache/system/machine.h"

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
