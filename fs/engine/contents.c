/* From a batch's name to its records and its layout. */
#include <inttypes.h>

#include "cache/system/host_mode.h"
#include "fs/engine/view.h"

#define SMALL_LISTING_BYTES (2 << 20)
#define QUICK_RECORDS (1 << 21) /* listing one takes 35 ns */

feedfs_status batch_check_name(struct batch_name name, feedfs_error *err)
{
    const struct view_info *info = &name.view->info;
    uint64_t extra = info->last_batch == LAST_BATCH_PAD && info->batches > 0 ? MAX_WORLD_SIZE : 0;
    if (name.epoch > MAX_EPOCH)
        return error_set(err, FEEDFS_ERR_RANGE, "epoch %" PRIu64 " is past the last, %" PRIu64, name.epoch,
                         MAX_EPOCH);
    if (name.batch >= info->batches + extra)
        return error_set(err, FEEDFS_ERR_RANGE, "view \"%s\" has %" PRIu64 " batches, so no batch %" PRIu64,
                         info->name, info->batches, name.batch);
    return FEEDFS_OK;
}

static struct layout unplaced_layout(const struct view *view, struct places rows)
{
    bool pads = view->info.last_batch == LAST_BATCH_PAD && !order_rows_vary(&view->order);
    return (struct layout){
        .plan = view->plan, .rows = rows.count, .stored_rows = pads ? view->info.batch_size : rows.count};
}

static feedfs_status sum_extents(struct contents *contents, struct arena *memory, feedfs_error *err)
{
    size_t extents = contents->layout.plan->sizing_extents;
    uint64_t *sums = arena_alloc(memory, (contents->list.count + 1) * extents * sizeof *sums);
    if (!sums)
        return error_nomem(err);
    contents->layout.starts = memset(sums, 0, extents * sizeof *sums);
    for (size_t row = 0; row < contents->list.count; row++, sums += extents) {
        for (size_t e = 0; e < extents; e++)
            sums[extents + e] = sums[e] + kept_record_extent(contents->list.records[row], e);
    }
    return FEEDFS_OK;
}

feedfs_status batch_list_contents(struct batch_name name, struct arena *memory, struct contents *out,
                                  feedfs_error *err)
{
    const struct order *order = &name.view->order;
    struct places rows = order_batch_rows(order, name.epoch, name.batch);
    *out = (struct contents){.layout = unplaced_layout(name.view, rows)};
    if (rows.count > 0)
        TRY(order_list(order, rows, memory, &out->list, err));
    out->layout.row_of = out->list.row_of;
    out->layout.sources = out->list.sources;
    if (name.view->plan->blend)
        IN_PLAIN_MODE(out->blend =
                          blend_draw(name.view->plan->blend, order_batch_key(order, name.epoch, name.batch)));
    if (name.view->plan->sizing_extents > 0)
        TRY(sum_extents(out, memory, err));
    return layout_place(&out->layout, memory, err);
}

feedfs_status listing_begin(struct listing_memory *memory, const struct view *view, uint64_t bytes,
                            feedfs_error *err)
{
    *memory = (struct listing_memory){.meter = METER_UNLIMITED};
    if (bytes <= SMALL_LISTING_BYTES)
        return FEEDFS_OK;
    memory->arena.meter = &memory->meter;
    loan_open(&memory->loan, view->dataset->workspace, NULL, NULL);
    if (!loan_await(&memory->loan, bytes))
        return workspace_refuse(view->dataset->workspace, "listing a batch's records", bytes, err);
    return FEEDFS_OK;
}

void listing_end(struct listing_memory *memory)
{
    arena_free(&memory->arena);
    loan_repay(&memory->loan);
}

feedfs_status batch_measure(struct batch_name name, uint64_t *bytes, feedfs_error *err)
{
    TRY(batch_check_name(name, err));
    const struct view *view = name.view;
    struct contents contents = {
        .layout = unplaced_layout(view, order_batch_rows(&view->order, name.epoch, name.batch))};
    if (view->plan->fixed_size && view->typical_bytes &&
        contents.layout.stored_rows == view->info.batch_size) {
        *bytes = view->typical_bytes;
        return FEEDFS_OK;
    }
    struct listing_memory memory;
    feedfs_status status =
        listing_begin(&memory, view, view->plan->fixed_size ? 0 : view->listing_bytes, err);
    if (status == FEEDFS_OK)
        status = view->plan->fixed_size ? layout_place(&contents.layout, &memory.arena, err)
                                        : batch_list_contents(name, &memory.arena, &contents, err);
    *bytes = contents.layout.bytes;
    listing_end(&memory);
    return status;
}

/* An order that has tables may have to make them first. */
uint64_t view_quickly_measured(const struct view *view)
{
    if (view->plan->fixed_size)
        return UINT64_MAX;
    return view->order.has_tables ? 0 : QUICK_RECORDS / max_u64(order_batch_records(&view->order), 1);
}
