#include <inttypes.h>
#include <stdlib.h>

#include "fs/dataset/keeper.h"
#include "fs/order/lanes.h"
#include "fs/order/tables.h"

static void choose_types(struct order *order, const struct spec_view *spec)
{
    order->shuffle = &plain_order;
    if (spec->shuffle)
        order->shuffle = &shuffled_order;
    if (spec->shuffle_window)
        order->shuffle = spec->shuffle_lanes ? &laned_order : &windowed_order;
    order->maker = order->shuffle;
    if (spec->pack.given)
        order->maker = spec->pack.whole ? &fitted_order : &packed_order;
    if (spec->balance.by.name.data)
        order->maker = &balanced_order;
    if (spec->mix.count)
        order->maker = &mixed_order;
    order->row_type = spec->echo > 1 ? &echoed_order : order->maker;
    if (spec->shuffle_lanes)
        order->row_type = &dealt_order;
    order->type = order->row_type;
    if (spec->bucket.by_count && !order->is_source)
        order->type = spec->bucket.max_values ? &budgeted_order : &bucketed_order;
}

bool order_needs_groundwork(const struct spec_view *spec)
{
    struct order order = {0};
    choose_types(&order, spec);
    return spec->unroll.stride || order.maker->prepare || order.type->prepare;
}

static feedfs_status lay_groundwork(struct preparation *work)
{
    const struct spec_view *spec = work->dataset->spec;
    struct order order = {0};
    choose_types(&order, spec);
    work->groundwork->items = work->dataset->kept;
    if (spec->unroll.stride)
        TRY(unrolled_prepare(work));
    if (order.maker->prepare)
        TRY(order.maker->prepare(work));
    return order.type != order.maker && order.type->prepare ? order.type->prepare(work) : FEEDFS_OK;
}

feedfs_status order_prepare(struct dataset *dataset, const struct reporter *reporter, feedfs_error *err)
{
    if (!order_needs_groundwork(dataset->spec))
        return FEEDFS_OK;
    uint64_t others = workspace_usage(dataset->workspace).kept;
    struct keeper keeper;
    keeper_begin(&keeper, dataset);
    struct arena scratch = {.meter = &keeper.meter};
    dataset->groundwork = arena_zeroed(&dataset->memory, 1, sizeof *dataset->groundwork);
    struct preparation work = {
        dataset, dataset->groundwork, &dataset->memory, &scratch, &keeper.meter, reporter, err};
    feedfs_status status = dataset->groundwork ? lay_groundwork(&work) : error_nomem(err);
    arena_free(&scratch);
    keeper_end(&keeper);
    if (status == FEEDFS_ERR_NOMEM && keeper.denied)
        return tables_refuse("the table of the rows' order", keeper.denied, others, err);
    return status;
}

static void count_rows(struct order *order)
{
    const struct dataset *dataset = order->dataset;
    order->items = order->all_rows = dataset->groundwork ? dataset->groundwork->items : dataset->kept;
    choose_types(order, dataset->spec);
    if (order->maker != order->shuffle && order->maker->init)
        order->maker->init(order);
    if (order->shuffle->init)
        order->shuffle->init(order);
    order->rows = order->all_rows;
}

void order_init_source(struct order *order, const struct dataset *dataset, uint64_t seed)
{
    *order = (struct order){.dataset = dataset, .seed = seed, .is_source = true};
    count_rows(order);
}

void order_init(struct order *order, const struct dataset *dataset, uint64_t batch_size, uint64_t seed)
{
    *order = (struct order){.dataset = dataset, .batch_size = batch_size, .seed = seed};
    count_rows(order);
    if (order->type->place_batch) {
        order->type->init(order);
        return;
    }
    order->rows -= dataset->spec->last_batch == LAST_BATCH_DROP ? order->all_rows % batch_size : 0;
    order->batches = divide_up(order->rows, batch_size);
}

feedfs_status order_open_source(struct order *order, struct opening *opening, feedfs_error *err)
{
    order->tables = opening->tables;
    order->is_shuffled = order->shuffle->is_random;
    order->unrolls = order->dataset->plan->unrolled;
    order->windowed_place = opening->windowed;
    opening->windowed += order->window_items ? order_lanes(order) : 0;
    if (order->rows > 0 && order->maker->open)
        TRY(order->maker->open(order, opening, err));
    return FEEDFS_OK;
}

feedfs_status order_open(struct order *order, struct order_tables *tables, feedfs_error *err)
{
    struct opening opening = {.tables = tables};
    TRY(order_open_source(order, &opening, err));
    if (order->rows > 0 && order->type != order->maker && order->type->open)
        TRY(order->type->open(order, &opening, err));
    order->windowed_count = opening.windowed;
    order->has_tables = opening.table_room > 0;
    TRY(order_tables_allow(tables, opening.table_room, order->dataset->workspace, opening.purpose, err));
    if (order->rows > 0 && order->maker->start)
        order->maker->start(order);
    return FEEDFS_OK;
}

void order_close(struct order *order)
{
    for (size_t i = 0; order->sources && i < order->dataset->spec->mix.count; i++)
        order_close(&order->sources[i]);
    if (order->tables)
        order_tables_forget(order->tables, order);
    free(order->sources);
    free(order->own);
}

uint64_t order_footprint(const struct order *order)
{
    uint64_t bytes = order->own_bytes;
    for (size_t i = 0; order->sources && i < order->dataset->spec->mix.count; i++)
        bytes += sizeof *order + order_footprint(&order->sources[i]);
    return bytes;
}

struct places order_batch_rows(const struct order *order, uint64_t epoch, uint64_t batch)
{
    if (order->type->place_batch && batch < order->batches)
        return order->type->place_batch(order, epoch, batch);
    uint64_t first = batch < order->batches ? batch * order->batch_size : order->rows;
    return (struct places){epoch, first, min_u64(order->batch_size, order->rows - first)};
}

uint64_t order_batch_key(const struct order *order, uint64_t epoch, uint64_t batch)
{
    return random_derive(epoch_key(order, epoch, PURPOSE_BATCH), batch);
}

void order_visit_windows(const struct listed_span *span, const struct window_visitor *visitor)
{
    span->order->shuffle->visit_windows(span, visitor);
}

uint64_t order_batch_records(const struct order *order)
{
    const struct dataset *dataset = order->dataset;
    uint64_t rows = order_rows_vary(order) ? divide_up(order->rows, max_u64(order->batches, 1))
                                           : min_u64(order->rows, order->batch_size);
    if (!dataset->plan->lane_count || rows == 0)
        return rows;
    uint64_t typical_length = max_u64(dataset->total_length / dataset->kept, 1);
    return divide_up(rows * dataset->plan->lanes->length, typical_length);
}

void order_describe(const struct order *order, struct text *out)
{
    text_printf(out,
                "  \"rows\": %" PRIu64 ",\n  \"order_depends_on_batch_size\": %s,\n  \"shuffled\": %s,\n",
                order->rows, order->type->depends_on_batch_size ? "true" : "false",
                order->is_shuffled ? "true" : "false");
    if (order_lanes(order) > 1)
        text_printf(out, "  \"lanes\": %" PRIu64 ",\n", order_lanes(order));
    if (order->maker->describe && order->all_rows > 0)
        order->maker->describe(order, out);
}

uint64_t rank_steps(uint64_t batches, enum last_batch last_batch, uint64_t rank, uint64_t world_size)
{
    if (last_batch == LAST_BATCH_DROP)
        return batches / world_size;
    if (last_batch == LAST_BATCH_PAD)
        return divide_up(batches, world_size);
    return rank < batches ? divide_up(batches - rank, world_size) : 0;
}
