/* Builds the list of a batch's records. */
#include "fs/order/lanes.h"

#define FEWEST_RECORDS 64

static bool allocate(struct lister *lister, void *pointer, size_t count, size_t size)
{
    void *memory = arena_alloc(lister->memory, saturating_product(count, size));
    memcpy(pointer, (const void *)&memory, sizeof memory);
    return memory;
}

static bool grow(struct lister *lister, void *pointer, size_t size)
{
    const void *before;
    void *after;
    memcpy((void *)&before, pointer, sizeof before);
    if (!allocate(lister, (void *)&after, lister->capacity, size))
        return false;
    if (lister->list.count > 0)
        memcpy(after, before, lister->list.count * size);
    memcpy(pointer, (const void *)&after, sizeof after);
    return true;
}

feedfs_status lister_reserve(struct lister *lister, size_t more)
{
    struct record_list *list = &lister->list;
    if (list->count + more <= lister->capacity)
        return FEEDFS_OK;
    lister->capacity = max_u64(list->count + more, 2 * lister->capacity);
    bool has_room =
        grow(lister, (void *)&list->records, sizeof *list->records) &&
        grow(lister, (void *)&list->draw_keys, sizeof *list->draw_keys) &&
        (!lister->lanes || grow(lister, (void *)&list->pieces, lister->lanes * sizeof *list->pieces));
    return has_room ? FEEDFS_OK : error_nomem(lister->err);
}

feedfs_status order_list_as(const struct order *order, const struct order_type *type, struct places rows,
                            struct arena *memory, struct record_list *out, feedfs_error *err)
{
    struct lister lister = {.memory = memory, .lanes = order->dataset->plan->lane_count, .err = err};
    struct record_list *list = &lister.list;
    uint32_t *slots;
    uint64_t typical = order_batch_records(order);
    TRY(lister_reserve(&lister, lister.lanes ? typical + typical / 4 + FEWEST_RECORDS : rows.count));
    list->count = lister.lanes ? 0 : rows.count;
    if (!allocate(&lister, (void *)&slots, rows.count, sizeof *slots) ||
        (lister.lanes && !allocate(&lister, (void *)&list->row_of, rows.count, sizeof *list->row_of)) ||
        (order->sources && !allocate(&lister, (void *)&list->sources, rows.count, sizeof *list->sources)) ||
        (order->unrolls && !allocate(&lister, (void *)&list->steps, rows.count, sizeof *list->steps)))
        return error_nomem(err);
    for (uint32_t row = 0; row < rows.count; row++)
        slots[row] = row;
    TRY(type->list(order, rows, slots, &lister));
    *out = *list;
    return FEEDFS_OK;
}

feedfs_status order_list(const struct order *order, struct places rows, struct arena *memory,
                         struct record_list *out, feedfs_error *err)
{
    return order_list_as(order, order->type, rows, memory, out, err);
}

void lister_put_items(struct lister *lister, const struct order *order, uint64_t epoch,
                      const uint64_t *numbers, const uint32_t *slots, size_t count)
{
    struct record_list *list = &lister->list;
    uint64_t key = epoch_key(order, epoch, PURPOSE_STEPS);
    for (size_t i = 0; i < count; i++) {
        struct item item = order_item(order->dataset, numbers[i]);
        struct kept_record record = list->records[slots[i]] = dataset_kept_record(order->dataset, item.kept);
        uint64_t draw_key = random_derive(key, kept_record_number(record));
        list->draw_keys[slots[i]] = order->unrolls ? random_derive(draw_key, item.step) : draw_key;
        if (list->steps)
            list->steps[slots[i]] = item.step;
    }
}

feedfs_status order_list_shuffled(const struct order *order, struct places rows, const uint32_t *slots,
                                  struct lister *lister)
{
    uint64_t numbers[256];
    for (uint64_t done = 0; done < rows.count; done += COUNT_OF(numbers)) {
        struct places some = {rows.epoch, rows.first + done, min_u64(COUNT_OF(numbers), rows.count - done)};
        order->shuffle->permute(order, some, numbers);
        lister_put_items(lister, order, rows.epoch, numbers, slots + done, some.count);
    }
    return lister_note_span(lister, order, rows, lane_at(order, rows.first));
}

uint64_t lister_add_rows(struct lister *lister, const uint32_t *slots, size_t count)
{
    memcpy(lister->list.row_of + lister->listed_rows, slots, count * sizeof *slots);
    lister->listed_rows += count;
    return lister->listed_rows - count;
}

feedfs_status lister_note_span(struct lister *lister, const struct order *order, struct places items,
                               struct lane lane)
{
    struct listed_span *span;
    if (!order->window_items)
        return FEEDFS_OK;
    if (!allocate(lister, (void *)&span, 1, sizeof *span))
        return error_nomem(lister->err);
    *span = (struct listed_span){order, items, lane, lister->list.spans};
    lister->list.spans = span;
    return FEEDFS_OK;
}
