#include "fs/engine/shares.h"

#include <inttypes.h>

#include "cache/system/machine.h"

#define MIB (UINT64_C(1) << 20)
#define PROGRAM_BYTES (8 * MIB)
#define WORKER_BYTES (3 * MIB / 2)
#define DECODER_BYTES (3 * MIB)                           /* an image library's state and a photo's pixels */
#define USUAL_WORKER_BYTES (WORKER_BYTES + DECODER_BYTES) /* only one at a time may need more */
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
#define USEFUL_SLOTS 8
#define AMPLE_SLOTS 512
#define LEAST_AMPLE_SLOTS_BYTES (256 * MIB)
#define OPENING_DIVISOR 2        /* the source and the slots take about this part at most */
#define LATECOMER_DIVISOR 8      /* an engine plans with this part of the default, whatever others have */
#define LEAST_SAMPLES_DIVISOR 64 /* and may keep samples in this part */

static uint64_t percent_of(uint64_t bytes, unsigned percent)
{
    return (uint64_t)((unsigned __int128)bytes * percent / 100);
}

static unsigned wanted_threads(const struct engine_options *options)
{
    return options->threads ? options->threads : machine_share_of_cores(max_u64(options->sharers, 1));
}

/* The source and the slots are sized once, so those get their shares of what the others have left. The rest
 * goes to the samples, for when the others let go of it. */
static void take_seat(struct shares *shares, const struct engine_options *options)
{
    struct yielding *yielding = &shares->yielding;
    *yielding = (struct yielding){.is_seated = true,
                                  .has_default_memory = !options->memory,
                                  .has_default_threads = !options->threads,
                                  .sharers = options->sharers,
                                  .cores = wanted_threads(options)};
    seat_take(&yielding->seat);
    uint64_t taken = seat_exchange(&yielding->seat, (struct usage){0}, options->sharers).bytes;
    if (yielding->has_default_memory)
        yielding->unplanned = min_u64(taken, shares->total - shares->total / LATECOMER_DIVISOR);
    shares->total -= yielding->unplanned;
    if (yielding->has_default_memory) /* or engines that open together would each plan with all of it */
        seat_exchange(&yielding->seat, (struct usage){.bytes = shares->total / OPENING_DIVISOR}, 1);
}

void shares_begin(struct shares *shares, const struct engine_options *options)
{
    shares->was_given = options->memory != 0;
    shares->total = shares->was_given ? options->memory : machine_memory() / 3 / max_u64(options->sharers, 1);
    if (options->in_commons)
        take_seat(shares, options);
    shares->source.limit = percent_of(shares->total, SOURCE_PERCENT);
    uint64_t most_indexers = max_u64(percent_of(shares->total, INDEXERS_PERCENT) / INDEXER_BYTES, 1);
    shares->threads = min_u64(wanted_threads(options), most_indexers);

    /* There are no slots and no samples yet, so the workspace has their shares too. */
    uint64_t taken = PROGRAM_BYTES + shares->source.limit + shares->threads * INDEXER_BYTES;
    uint64_t work = shares->total / WORKSPACE_DIVISOR + saturating_difference(shares->total, taken);
    workspace_init(&shares->work, shares->was_given);
    workspace_reset(&shares->work, max_u64(work, LEAST_OPENING_BYTES), &shares->source, NULL, NULL);
    order_tables_init(&shares->orders, shares->threads);
}

/* In bytes. */
struct needs {
    uint64_t tables, orders;        /* for all views together */
    uint64_t samples;               /* the least that caches those of all views */
    uint64_t worker, batch, window; /* for one of each, in the view where it is largest */
};

/* The bytes of the records that are read ahead together. */
static uint64_t window_bytes(const struct dataset *dataset)
{
    if (!dataset->leaves)
        return order_window_records(dataset) * (dataset->bytes / max_u64(dataset->all_records, 1));
    uint64_t bytes = 0;
    for (size_t i = 0; i < dataset->leaf_count; i++)
        bytes += window_bytes(dataset->leaves[i]);
    return bytes;
}

static void add_dataset(struct needs *needs, const struct dataset *dataset)
{
    needs->tables += dataset->table_bytes + arena_footprint(&dataset->memory);
    needs->samples += dataset->leaves ? 0 : samples_least_memory(dataset->all_records + dataset->frames);
    needs->window = max_u64(needs->window, window_bytes(dataset));
}

static void add_view(struct needs *needs, const struct view *view)
{
    const struct dataset *dataset = view->dataset;
    bool has_full_batch = view->info.last_batch == LAST_BATCH_PAD || view->order.rows > view->info.batch_size;
    uint64_t rows = has_full_batch ? view->info.batch_size : view->order.rows;
    if (order_rows_vary(&view->order))
        rows = order_batch_records(&view->order);
    uint64_t row = view->typical_bytes / max_u64(rows, 1);
    uint64_t mean_record = dataset->bytes / max_u64(dataset->all_records, 1);
    uint64_t large_record = max_u64(dataset->largest_seen, mean_record);
    uint64_t worker = WORKER_BYTES + (dataset->plan->decoding ? DECODER_BYTES : 0) + 2 * large_record + row;
    needs->tables += view_footprint(view);
    needs->worker = max_u64(needs->worker, worker);
    needs->batch = max_u64(needs->batch, view_batch_cost(view));
}

static uint64_t workers_bytes(struct needs needs, unsigned threads)
{
    return needs.worker + (threads - 1) * min_u64(needs.worker, USUAL_WORKER_BYTES);
}

static uint64_t fixed_bytes(struct needs needs, unsigned threads)
{
    return PROGRAM_BYTES + needs.tables + needs.orders + workers_bytes(needs, threads);
}

/* The smallest --memory that has room for these beside the source's share. */
static uint64_t least_budget(uint64_t fixed, uint64_t batch)
{
    return round_up((fixed + LEAST_SLOTS * batch) * 100 / (100 - SOURCE_PERCENT), MIB);
}

static feedfs_status settle_threads(struct shares *shares, const struct engine_options *options,
                                    struct needs needs, feedfs_error *err)
{
    unsigned threads = wanted_threads(options), fewest = options->threads ? threads : 1;
    while (threads > fewest && least_budget(fixed_bytes(needs, threads), needs.batch) > shares->total)
        threads--;
    uint64_t least = least_budget(fixed_bytes(needs, threads), needs.batch);
    if (least > shares->total && (shares->was_given || least > machine_memory()))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "%s too little memory for %u thread%s and batches of %" PRIu64
                         " bytes: the minimum is --memory %" PRIu64 "M",
                         shares->was_given ? "--memory gives" : "this machine has", threads,
                         threads == 1 ? "" : "s", needs.batch, least / MIB);
    shares->threads = threads;
    shares->total = max_u64(shares->total, least);
    shares->least_fixed = fixed_bytes(needs, fewest);
    return FEEDFS_OK;
}

/* The source keeps what it uses, what it may yet map, and room to read ahead. */
static uint64_t source_share(const struct shares *shares, struct source_usage usage, struct needs needs)
{
    uint64_t once_mapped = shares->source.used - usage.mapped_bytes + usage.mappable_bytes;
    uint64_t read_ahead =
        max_u64(percent_of(shares->total, READ_AHEAD_PERCENT), WINDOWS_AHEAD * needs.window);
    return min_u64(shares->source.limit, once_mapped + read_ahead);
}

/* Room for the order tables of further seeds and epochs, out of the `left` bytes. */
static uint64_t spare_orders_share(struct needs needs, uint64_t left)
{
    uint64_t ample = needs.orders ? max_u64(AMPLE_ORDERS * needs.orders, LEAST_AMPLE_ORDERS_BYTES) : 0;
    return min_u64(percent_of(left - LEAST_SLOTS * needs.batch, SPARE_ORDERS_PERCENT), ample);
}

/* A quarter of the `left` bytes that slots and samples share, within bounds. The disk cache's least needs
 * come before all but the fewest slots, since it gains more than deeper prefetch does. */
static uint64_t slots_share(struct needs needs, uint64_t left, bool has_cache)
{
    uint64_t ample = max_u64(AMPLE_SLOTS * needs.batch, LEAST_AMPLE_SLOTS_BYTES);
    uint64_t useful = min_u64(left, USEFUL_SLOTS * needs.batch);
    uint64_t quarter = min_u64(left / 4, ample), wanted = max_u64(useful, quarter);
    uint64_t beside_cache = max_u64(saturating_difference(left, needs.samples), LEAST_SLOTS * needs.batch);
    return min_u64(wanted, has_cache ? beside_cache : left);
}

feedfs_status shares_finish(struct shares *shares, const struct engine_options *options,
                            const struct shares_users *users, feedfs_error *err)
{
    struct needs needs = {.tables = arena_footprint(&users->spec->memory), .orders = shares->orders.limit};
    for (size_t i = 0; i < users->view_count; i++)
        add_view(&needs, users->views[i]);
    for (size_t i = 0; i < users->spec->view_count; i++) {
        if (users->datasets[i].spec)
            add_dataset(&needs, &users->datasets[i]);
    }
    TRY(settle_threads(shares, options, needs, err));
    shares->tables = needs.tables;
    shares->fixed = PROGRAM_BYTES + needs.tables + shares->threads * WORKER_BYTES;
    uint64_t to_lend = workers_bytes(needs, shares->threads) - shares->threads * WORKER_BYTES;
    workspace_reset(&shares->work, to_lend + shares->total / WORKSPACE_DIVISOR, &shares->samples, users->wake,
                    users->wake_context);

    shares->source.limit = source_share(shares, source_usage(users->source), needs);
    uint64_t left = shares->total - fixed_bytes(needs, shares->threads) - shares->source.limit;
    uint64_t spare_orders = spare_orders_share(needs, left);
    shares->orders.limit += spare_orders;
    left -= spare_orders;
    shares->slots = slots_share(needs, left, !options->no_cache);
    shares->most_slots = options->no_cache ? left : shares->slots;
    shares->samples.limit = left - shares->slots + shares->yielding.unplanned;
    shares->total += shares->yielding.unplanned;
    shares->yielding.least_samples = needs.samples + shares->total / LEAST_SAMPLES_DIVISOR;
    shares->most_awake = shares->threads;
    shares_yield(shares, 0);
    return FEEDFS_OK;
}

static void set_aside(struct shares *shares, uint64_t bytes)
{
    uint64_t *held = &shares->yielding.set_aside;
    if (bytes < *held)
        budget_give(&shares->samples, *held - bytes);
    if (bytes <= *held || budget_take(&shares->samples, bytes - *held))
        *held = bytes;
}

void shares_yield(struct shares *shares, unsigned awake)
{
    struct yielding *yielding = &shares->yielding;
    if (!yielding->is_seated)
        return;
    uint64_t in_samples = shares->samples.used - yielding->set_aside;
    struct usage own = {0};
    if (yielding->has_default_memory)
        own.bytes = shares->total - shares->samples.limit + in_samples;
    if (yielding->has_default_threads && awake)
        own = (struct usage){own.bytes, awake, 1};
    struct usage others = seat_exchange(&yielding->seat, own, yielding->sharers);

    if (yielding->has_default_memory) {
        uint64_t kept = max_u64(in_samples, yielding->least_samples);
        set_aside(shares, min_u64(others.bytes, saturating_difference(shares->samples.limit, kept)));
    }
    if (yielding->has_default_threads) {
        uint64_t free_cores = saturating_difference(yielding->cores, others.workers);
        uint64_t even_part = max_u64(yielding->cores / (others.engines + 1), 1);
        shares->most_awake = (unsigned)max_u64(free_cores, even_part);
    }
}

void shares_end(struct shares *shares)
{
    if (shares->yielding.is_seated)
        seat_leave(&shares->yielding.seat);
}

void shares_grow_slots(struct shares *shares, uint64_t wanted)
{
    wanted = min_u64(wanted, shares->most_slots);
    if (wanted > shares->slots && budget_take(&shares->samples, wanted - shares->slots))
        shares->slots = wanted;
}

feedfs_status shares_check_variant(const struct shares *shares, const struct view *view, feedfs_error *err)
{
    uint64_t least = least_budget(shares->least_fixed, view_batch_cost(view));
    if (shares->was_given && least > shares->total)
        return memory_refuse("a batch of that size", view_batch_cost(view), least, err);
    return FEEDFS_OK;
}

feedfs_status shares_find_for_batch(struct shares *shares, uint64_t bytes, uint64_t lacking,
                                    feedfs_error *err)
{
    if (!shares->was_given && bytes > machine_memory())
        return error_set(err, FEEDFS_ERR_NOMEM,
                         "the batch needs %" PRIu64 " MiB, more than this machine has; lower batch_size",
                         divide_up(bytes, MIB));
    if (!workspace_keep_for_good(&shares->work, lacking))
        return workspace_refuse(&shares->work, "the batch", bytes, err);
    return FEEDFS_OK;
}
