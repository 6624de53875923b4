#include "fs/order/order.h"

#include "fs/order/tables.h"

static void choose_types(struct order *order, const struct spec_view *spec)
{
    order->shuffle = &plain_order;
    if (spec->shuffle)
        order->shuffle = spec->shuffle_window ? &windowed_order : &shuffled_order;
    order->type = order->shuffle;
    if (spec->bucket.window)
        order->type = &bucketed_order;
    if (spec->pack.length)
        order->type = &packed_order;
}

void order_init(struct order *order, const struct dataset *dataset, uint64_t batch_size, uint64_t seed)
{
    *order = (struct order){.dataset = dataset, .batch_size = batch_size, .seed = seed};
    order->items = order->all_rows = dataset->kept;
    choose_types(order, dataset->spec);
    if (order->type != order->shuffle && order->type->init)
        order->type->init(order);
    if (order->shuffle->init)
        order->shuffle->init(order);
    uint64_t dropped = dataset->spec->last_batch == LAST_BATCH_DROP ? order->all_rows % batch_size : 0;
    order->rows = order->all_rows - dropped;
    order->batches = divide_up(order->rows, batch_size);
}

feedfs_status order_open(struct order *order, struct order_tables *tables, feedfs_error *err)
{
    order->tables = tables;
    return order->batches > 0 && order->type->reserve ? order->type->reserve(order, err) : FEEDFS_OK;
}

void order_close(struct order *order)
{
    order_tables_forget(order->tables, order);
}

struct places order_batch_rows(const struct order *order, uint64_t epoch, uint64_t batch)
{
    uint64_t first = min_u64(order->rows, saturating_product(batch, order->batch_size));
    return (struct places){epoch, first, min_u64(order->batch_size, order->rows - first)};
}

uint64_t order_batch_records(const struct order *order)
{
    return order->row_length ? divide_up(order->dataset->kept, order->batches)
                             : min_u64(order->rows, order->batch_size);
}

uint64_t rank_steps(uint64_t batches, enum last_batch last_batch, uint64_t rank, uint64_t world_size)
{
    if (last_batch == LAST_BATCH_DROP)
        return batches / world_size;
    if (last_batch == LAST_BATCH_PAD)
        return divide_up(batches, world_size);
    return rank < batches ? divide_up(batches - rank, world_size) : 0;
}

feedfs_status order_list_numbers(const struct order *order, struct places rows, uint64_t *numbers,
                                 struct arena *memory, struct record_list *out, feedfs_error *err)
{
    struct kept_record *records = arena_alloc(memory, rows.count * sizeof *records);
    if (!records)
        return error_nomem(err);
    uint64_t key = epoch_key(order, rows.epoch, PURPOSE_STEPS);
    for (size_t i = 0; i < rows.count; i++) {
        records[i] = dataset_kept_record(order->dataset, numbers[i]);
        numbers[i] = random_derive(key, kept_record_number(records[i]));
    }
    *out = (struct record_list){.records = records, .draw_keys = numbers, .count = rows.count};
    return FEEDFS_OK;
}

feedfs_status order_list_shuffled(const struct order *order, struct places rows, struct arena *memory,
                                  struct record_list *out, feedfs_error *err)
{
    uint64_t *numbers = arena_alloc(memory, rows.count * sizeof *numbers);
    if (!numbers)
        return error_nomem(err);
    order->shuffle->permute(order, rows, numbers);
    return order_list_numbers(order, rows, numbers, memory, out, err);
}
