#include "fs/engine/shares.h"

#include <inttypes.h>

#include "cache/system/machine.h"

#define MIB (UINT64_C(1) << 20)
#define PROGRAM_BYTES (8 * MIB)
#define WORKER_BYTES (3 * MIB / 2)
#define DECODER_BYTES (3 * MIB)                           /* an image library's state and a photo's pixels */
#define USUAL_WORKER_BYTES (WORKER_BYTES + DECODER_BYTES) /* more is planned for only one at a time */
#define INDEXER_BYTES (2 * MIB)
#define INDEXERS_PERCENT 25
#define LEAST_OPENING_BYTES (16 * MIB)       /* enough, as a rule, to find out what the minimum is */
#define SPARE_ORDERS_PERCENT 10              /* of what slots and samples would have */
#define AMPLE_ORDERS 32                      /* times what one view needs */
#define LEAST_AMPLE_ORDERS_BYTES (256 * MIB) /* a larger @batch_size= has larger windows */
#define SOURCE_PERCENT 40
#define READ_AHEAD_PERCENT 10 /* of all memory, what stays with the source beyond what it maps */
#define WINDOWS_AHEAD 4
#define LEAST_SLOTS 2 /* one being read and one being written */
#define AMPLE_SLOTS 512

static uint64_t percent_of(uint64_t bytes, unsigned percent)
{
    return (uint64_t)((unsigned __int128)bytes * percent / 100);
}

static unsigned wanted_threads(const struct engine_options *options)
{
    return options->threads ? options->threads : machine_share_of_cores(max_u64(options->sharers, 1));
}

void shares_begin(struct engine *engine, const struct engine_options *options)
{
    struct shares *memory = &engine->memory;
    memory->was_given = options->memory != 0;
    memory->total = memory->was_given ? options->memory : machine_memory() / 3 / max_u64(options->sharers, 1);
    memory->source.limit = percent_of(memory->total, SOURCE_PERCENT);
    uint64_t most_threads = max_u64(percent_of(memory->total, INDEXERS_PERCENT) / INDEXER_BYTES, 1);
    engine->threads = min_u64(wanted_threads(options), most_threads);

    /* There are no slots and no samples yet, so the workspace has their shares too. */
    uint64_t taken = PROGRAM_BYTES + memory->source.limit + engine->threads * INDEXER_BYTES;
    uint64_t work = memory->total / WORKSPACE_DIVISOR + memory->total - min_u64(memory->total, taken);
    workspace_init(&memory->work, memory->was_given);
    workspace_reset(&memory->work, max_u64(work, LEAST_OPENING_BYTES), &memory->source, NULL, NULL);
    order_tables_init(&memory->orders);
    link_init(&engine->deferred);
}

struct needs {
    uint64_t tables, orders, worker, batch, window, samples;
};

static struct needs measure_needs(const struct engine *engine)
{
    struct needs needs = {.tables = arena_footprint(&engine->spec->memory),
                          .orders = engine->memory.orders.limit};
    for (size_t i = 0; i < engine->view_count; i++) {
        const struct dataset *dataset = &engine->datasets[i];
        const struct view *view = engine->views[i];
        bool is_full = view->info.last_batch == LAST_BATCH_PAD || view->order.rows > view->info.batch_size;
        uint64_t rows = is_full ? view->info.batch_size : max_u64(view->order.rows, 1);
        uint64_t record = max_u64(dataset->largest_seen, dataset->bytes / max_u64(dataset->all_records, 1));
        uint64_t worker = WORKER_BYTES + (dataset->plan->decoding ? DECODER_BYTES : 0) + 2 * record +
                          view->typical_bytes / rows;
        needs.tables += dataset->table_bytes + arena_footprint(&dataset->memory);
        uint64_t window = min_u64(view->order.window_items, dataset->all_records);
        needs.window = max_u64(needs.window, window * (dataset->bytes / max_u64(dataset->all_records, 1)));
        needs.samples += samples_least_memory(dataset->all_records);
        needs.worker = max_u64(needs.worker, worker);
        needs.batch = max_u64(needs.batch, view_batch_cost(view));
    }
    return needs;
}

static uint64_t workers_bytes(struct needs needs, unsigned threads)
{
    return needs.worker + (threads - 1) * min_u64(needs.worker, USUAL_WORKER_BYTES);
}

static uint64_t fixed_bytes(struct needs needs, unsigned threads)
{
    return PROGRAM_BYTES + needs.tables + needs.orders + workers_bytes(needs, threads);
}

static uint64_t least_budget(uint64_t fixed, uint64_t batch)
{
    return round_up((fixed + LEAST_SLOTS * batch) * 100 / (100 - SOURCE_PERCENT), MIB);
}

static feedfs_status settle_threads(struct engine *engine, const struct engine_options *options,
                                    struct needs needs, feedfs_error *err)
{
    struct shares *memory = &engine->memory;
    unsigned threads = wanted_threads(options), fewest = options->threads ? threads : 1;
    while (threads > fewest && least_budget(fixed_bytes(needs, threads), needs.batch) > memory->total)
        threads--;
    uint64_t least = least_budget(fixed_bytes(needs, threads), needs.batch);
    if (least > memory->total && (memory->was_given || least > machine_memory()))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "%s too little memory for %u thread%s and batches of %" PRIu64
                         " bytes: the minimum is --memory %" PRIu64 "M",
                         memory->was_given ? "--memory gives" : "this machine has", threads,
                         threads == 1 ? "" : "s", needs.batch, least / MIB);
    engine->threads = threads;
    memory->total = max_u64(memory->total, least);
    memory->least_fixed = fixed_bytes(needs, fewest);
    return FEEDFS_OK;
}

/* Of the `left` bytes that slots and samples share. The workspace may borrow what the slots leave. */
static uint64_t slots_share(struct needs needs, uint64_t left, bool has_cache)
{
    uint64_t least = LEAST_SLOTS * needs.batch, enough = min_u64(left, 4 * least);
    uint64_t ample = max_u64(AMPLE_SLOTS * needs.batch, 256 * MIB);
    /* Prefetching deeper gains less than the disk cache does. */
    uint64_t beside_samples = has_cache ? max_u64(left - min_u64(left, needs.samples), least) : left;
    return min_u64(max_u64(enough, min_u64(left / 4, ample)), beside_samples);
}

feedfs_status shares_finish(struct engine *engine, const struct engine_options *options, feedfs_error *err)
{
    struct shares *memory = &engine->memory;
    struct needs needs = measure_needs(engine);
    TRY(settle_threads(engine, options, needs, err));
    memory->surveys = needs.tables;
    memory->fixed = PROGRAM_BYTES + needs.tables + engine->threads * WORKER_BYTES;
    uint64_t to_lend = workers_bytes(needs, engine->threads) - engine->threads * WORKER_BYTES;
    workspace_reset(&memory->work, to_lend + memory->total / WORKSPACE_DIVISOR, &memory->samples,
                    workers_rouse, engine);

    uint64_t ahead = max_u64(percent_of(memory->total, READ_AHEAD_PERCENT), WINDOWS_AHEAD * needs.window);
    struct source_usage usage = source_usage(engine->source);
    uint64_t source = min_u64(memory->source.limit,
                              memory->source.used - usage.mapped_bytes + usage.mappable_bytes + ahead);
    memory->source.limit = source;
    uint64_t left = memory->total - fixed_bytes(needs, engine->threads) - source;
    uint64_t ample_orders = needs.orders ? max_u64(AMPLE_ORDERS * needs.orders, LEAST_AMPLE_ORDERS_BYTES) : 0;
    uint64_t spare_orders =
        min_u64(percent_of(left - LEAST_SLOTS * needs.batch, SPARE_ORDERS_PERCENT), ample_orders);
    memory->orders.limit += spare_orders;
    left -= spare_orders;
    memory->slots = slots_share(needs, left, !options->no_cache);
    memory->most_slots = options->no_cache ? left : memory->slots;
    memory->samples.limit = left - memory->slots;
    return FEEDFS_OK;
}

void shares_grow_slots(struct shares *memory, uint64_t wanted)
{
    wanted = min_u64(wanted, memory->most_slots);
    if (wanted > memory->slots && budget_take(&memory->samples, wanted - memory->slots))
        memory->slots = wanted;
}

feedfs_status shares_check_variant(const struct engine *engine, const struct view *view, feedfs_error *err)
{
    const struct shares *memory = &engine->memory;
    uint64_t least = least_budget(memory->least_fixed, view_batch_cost(view));
    if (memory->was_given && least > memory->total)
        return memory_refuse("a batch of that size", view_batch_cost(view), least, err);
    return FEEDFS_OK;
}

feedfs_status shares_find_for_batch(struct engine *engine, uint64_t bytes, uint64_t lacking,
                                    feedfs_error *err)
{
    if (!engine->memory.was_given && bytes > machine_memory())
        return error_set(err, FEEDFS_ERR_NOMEM,
                         "the batch needs %" PRIu64 " MiB, more than this machine has; lower batch_size",
                         divide_up(bytes, MIB));
    if (!workspace_keep_for_good(&engine->memory.work, lacking))
        return workspace_refuse(&engine->memory.work, "the batch", bytes, err);
    return FEEDFS_OK;
}
