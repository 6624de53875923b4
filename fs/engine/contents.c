/* From a batch's name to its records and its layout. */
#include <inttypes.h>

#include "fs/order/order.h"
#include "fs/order/shuffle.h"

#define SMALL_LISTING_BYTES (2 << 20)
#define ORIGIN_BYTES 128 /* about what one takes as text */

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

static struct layout empty_layout(struct batch_name name)
{
    const struct view *view = name.view;
    uint64_t first = min_u64(view->rows, saturating_product(name.batch, view->info.batch_size));
    uint64_t rows = min_u64(view->info.batch_size, view->rows - first);
    return (struct layout){.plan = view->plan,
                           .rows = rows,
                           .stored_rows =
                               view->info.last_batch == LAST_BATCH_PAD ? view->info.batch_size : rows};
}

static feedfs_status sum_extents(struct contents *contents, struct arena *memory, feedfs_error *err)
{
    size_t extents = contents->layout.plan->extent_count;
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

static uint64_t typical_entries(const struct view *view)
{
    return view->dataset->spec->pack.length ? divide_up(view->dataset->kept, view->info.batches)
                                            : min_u64(view->rows, view->info.batch_size);
}

static uint64_t entry_bytes(const struct plan *plan)
{
    size_t beside =
        plan->view->pack.length ? sizeof(struct piece) : (1 + plan->extent_count) * sizeof(uint64_t);
    return sizeof(struct kept_record) + beside;
}

uint64_t contents_bytes(const struct contents *contents)
{
    return contents->list.count * entry_bytes(contents->layout.plan);
}

uint64_t contents_estimate(const struct view *view)
{
    return typical_entries(view) * entry_bytes(view->plan);
}

feedfs_status batch_list_contents(struct batch_name name, struct arena *memory, struct contents *out,
                                  feedfs_error *err)
{
    const struct spec_view *spec = name.view->dataset->spec;
    *out = (struct contents){.layout = empty_layout(name)};
    if (out->layout.rows > 0)
        TRY((spec->pack.length ? order_packed : order_rows)(name, memory, out, err));
    out->list.draw_keys = arena_alloc(memory, out->list.count * sizeof(uint64_t) + 1);
    if (!out->list.draw_keys)
        return error_nomem(err);
    uint64_t key = epoch_key(name.view, name.epoch, PURPOSE_STEPS);
    for (size_t i = 0; i < out->list.count; i++)
        out->list.draw_keys[i] =
            random_derive(key, out->list.records[i].part->shard_start + out->list.records[i].record);
    if (!spec->pack.length && name.view->plan->extent_count > 0)
        TRY(sum_extents(out, memory, err));
    return layout_place(&out->layout, memory, err);
}

/* Memory for contents that no worker lists. */
struct listing_memory {
    struct arena arena;
    struct meter meter;
    struct loan loan;
};

/* A large listing waits for its turn, since many readers may ask at once. End it even if this fails. */
static feedfs_status listing_begin(struct listing_memory *memory, const struct view *view, uint64_t bytes,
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

static void listing_end(struct listing_memory *memory)
{
    arena_free(&memory->arena);
    loan_repay(&memory->loan);
}

feedfs_status batch_measure(struct batch_name name, uint64_t *bytes, feedfs_error *err)
{
    TRY(batch_check_name(name, err));
    const struct view *view = name.view;
    struct contents contents = {.layout = empty_layout(name)};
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

static void describe_origin(uint64_t row, struct kept_record entry, struct text *out)
{
    const struct shard *shard = entry.part->shard;
    text_printf(out, "\n  {\"row\": %" PRIu64 ", \"record\": %" PRIu64 ", \"shard\": ", row,
                entry.part->shard_start + entry.record);
    text_json_string(out, slice_of(shard->name));
    text_printf(out, ", \"shard_record\": %" PRIu32 ", \"offset\": %" PRIu64 "}", entry.record,
                shard_record_offset(shard, entry.record));
}

feedfs_status batch_describe_origins(struct batch_name name, struct text *out, feedfs_error *err)
{
    TRY(batch_check_name(name, err));
    struct listing_memory memory;
    struct contents contents;
    feedfs_status status = listing_begin(
        &memory, name.view, name.view->listing_bytes + typical_entries(name.view) * ORIGIN_BYTES, err);
    if (status == FEEDFS_OK)
        status = batch_list_contents(name, &memory.arena, &contents, err);
    uint64_t length = name.view->dataset->spec->pack.length;
    text_add(out, "[");
    for (size_t i = 0; status == FEEDFS_OK && i < contents.list.count; i++) {
        const struct piece *piece = length ? &contents.list.pieces[i] : NULL;
        uint64_t first = piece ? piece->at / length : i,
                 last = piece ? (piece->at + piece->take - 1) / length : i;
        for (uint64_t row = first; row <= last; row++) {
            text_add(out, i > 0 || row > first ? "," : "");
            describe_origin(row, contents.list.records[i], out);
        }
    }
    text_add(out, "\n]\n");
    listing_end(&memory);
    return status == FEEDFS_OK && out->failed ? error_nomem(err) : status;
}
