#include "fs/engine/shares.h"

#include <inttypes.h>

#include "fs/source/machine.h"

#define MIB (UINT64_C(1) << 20)
#define PROGRAM_BYTES (8 * MIB)
#define WORKER_BYTES (3 * MIB / 2)
#define DECODER_BYTES (3 * MIB) /* an image library's state and a photo's pixels */
#define SOURCE_PERCENT 40
#define READ_AHEAD_PERCENT 10 /* of all memory, what stays with the source beyond what it maps */
#define WINDOWS_AHEAD 4
#define LEAST_SLOTS 2 /* one being read and one being written */
#define AMPLE_SLOTS 512

static uint64_t percent_of(uint64_t bytes, unsigned percent)
{
    return (uint64_t)((unsigned __int128)bytes * percent / 100);
}

void shares_begin(struct engine *engine, const struct engine_options *options)
{
    unsigned sharers = options->sharers ? options->sharers : 1;
    engine->threads = options->threads ? options->threads : divide_up(machine_cores(), sharers);
    engine->memory.total = options->memory ? options->memory : machine_memory() / 3 / sharers;
    engine->memory.source.limit = percent_of(engine->memory.total, SOURCE_PERCENT);
    order_tables_init(&engine->memory.orders);
    workspace_init(&engine->memory.work, options->memory != 0);
    workspace_reset(&engine->memory.work, engine->memory.total, &engine->memory.source, NULL, NULL);
}

struct needs {
    uint64_t tables, worker, batch, window, samples;
};

static struct needs measure_needs(const struct engine *engine)
{
    struct needs needs = {0};
    for (size_t i = 0; i < engine->view_count; i++) {
        const struct dataset *dataset = &engine->datasets[i];
        const struct view *view = engine->views[i];
        uint64_t rows = max_u64(1, min_u64(view->rows, view->info.batch_size));
        uint64_t record = max_u64(dataset->largest_seen, dataset->bytes / max_u64(dataset->all_records, 1));
        uint64_t worker = WORKER_BYTES + (dataset->plan->decoding ? DECODER_BYTES : 0) + 2 * record +
                          view->typical_bytes / rows;
        needs.tables += dataset->survey_bytes + arena_footprint(&dataset->memory);
        uint64_t window = min_u64(dataset->spec->shuffle_window, dataset->all_records);
        needs.window = max_u64(needs.window, window * (dataset->bytes / max_u64(dataset->all_records, 1)));
        needs.samples += samples_least_memory(dataset->all_records);
        needs.worker = max_u64(needs.worker, worker);
        needs.batch = max_u64(needs.batch, view->typical_bytes);
    }
    return needs;
}

static uint64_t fixed_bytes(struct needs needs, unsigned threads)
{
    return PROGRAM_BYTES + needs.tables + threads * needs.worker;
}

static uint64_t least_budget(struct needs needs, unsigned threads)
{
    return round_up((fixed_bytes(needs, threads) + LEAST_SLOTS * needs.batch) * 100 / (100 - SOURCE_PERCENT),
                    MIB);
}

feedfs_status shares_finish(struct engine *engine, const struct engine_options *options, feedfs_error *err)
{
    struct shares *memory = &engine->memory;
    struct needs needs = measure_needs(engine);
    while (!options->threads && engine->threads > 1 && least_budget(needs, engine->threads) > memory->total)
        engine->threads--;
    uint64_t least = least_budget(needs, engine->threads);
    if (least > memory->total && (options->memory || least > machine_memory()))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "%s too little memory for %u thread%s and batches of %" PRIu64
                         " bytes: the minimum is "
                         "--memory %" PRIu64 "M",
                         options->memory ? "--memory gives" : "this machine has", engine->threads,
                         engine->threads == 1 ? "" : "s", needs.batch, least / MIB);
    memory->total = max_u64(memory->total, least);
    memory->fixed = fixed_bytes(needs, engine->threads);

    uint64_t ahead = max_u64(percent_of(memory->total, READ_AHEAD_PERCENT), WINDOWS_AHEAD * needs.window);
    struct source_usage usage = source_usage(engine->source);
    uint64_t source = min_u64(memory->source.limit,
                              memory->source.used - usage.mapped_bytes + usage.mappable_bytes + ahead);
    uint64_t left = memory->total - memory->fixed - source;
    memory->source.limit = source;
    memory->slots =
        options->no_cache ? left : min_u64(left / 4, max_u64(AMPLE_SLOTS * needs.batch, 256 * MIB));
    memory->slots = min_u64(left, max_u64(memory->slots, 4 * (uint64_t)LEAST_SLOTS * needs.batch));
    if (!options->no_cache) /* prefetching deeper gains less than the disk cache does */
        memory->slots =
            min_u64(memory->slots, max_u64(left - min_u64(left, needs.samples), LEAST_SLOTS * needs.batch));
    memory->samples.limit = left - memory->slots;
    return FEEDFS_OK;
}
