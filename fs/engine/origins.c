/* Writes a batch's origins.json: each row's records, and what it drew. */
#include <inttypes.h>

#include "cache/system/host_mode.h"
#include "codec/plan/draws.h"
#include "fs/engine/view.h"

#define ORIGIN_BYTES 128 /* about what one takes as text, without its draws */

struct describer {
    const struct view *view;
    const struct contents *contents;
    struct reader *reader;
    struct run run;
    struct text draws, *out;
};

/* Draws depend on the sizes of pictures, so the record is read. One that cannot be has none, since its origin
 * is what a user then looks for. */
static feedfs_status describe_draws(struct describer *describer, size_t entry)
{
    const struct record_list *list = &describer->contents->list;
    struct kept_record kept = list->records[entry];
    struct run *run = &describer->run;
    struct slice bytes;
    arena_reset(&run->scratch);
    text_clear(&describer->draws);
    run->draw_key = list->draw_keys[entry];
    run->step = list->steps ? list->steps[entry] : 0;
    feedfs_status status = reader_read(describer->reader, kept.part->shard, kept.record, 0, &bytes, run->err);
    if (status == FEEDFS_OK)
        IN_PLAIN_MODE(status = record_describe_draws(kept.part->dataset->plan, bytes,
                                                     kept_record_number(kept), &describer->draws, run));
    if (status == FEEDFS_ERR_NOMEM || describer->draws.failed)
        return error_nomem(run->err);
    text_printf(describer->out, ", \"draws\": %s", status == FEEDFS_OK ? describer->draws.data : "null");
    return FEEDFS_OK;
}

static feedfs_status describe_origin(struct describer *describer, uint64_t row, size_t entry)
{
    const struct record_list *list = &describer->contents->list;
    struct text *out = describer->out;
    struct kept_record kept = list->records[entry];
    const struct shard *shard = kept.part->shard;
    text_printf(out, "%s\n  {\"row\": %" PRIu64 ", \"record\": %" PRIu64 ", \"shard\": ",
                out->size && out->data[out->size - 1] == '}' ? "," : "", row, kept_record_number(kept));
    text_json_string(out, slice_of(shard->name));
    text_printf(out, ", \"shard_record\": %" PRIu32 ", \"offset\": %" PRIu64, kept.record,
                shard_record_offset(shard, kept.record));
    if (describer->view->order.sources) {
        text_add(out, ", \"view\": ");
        text_json_string(out, slice_of(kept.part->dataset->spec->name));
    }
    if (kept.part->dataset->plan->unrolled)
        text_printf(out, ", \"step\": %" PRIu32, list->steps[entry]);
    if (kept.part->dataset->plan->is_random)
        TRY(describe_draws(describer, entry));
    if (describer->view->plan->blend)
        IN_PLAIN_MODE(blend_describe(&describer->contents->blend, list->count - 1 - row, out));
    text_add(out, "}");
    return FEEDFS_OK;
}

/* Pieces follow each other along the listed rows, which may stand in the batch in any order. */
static feedfs_status describe_pieces(struct describer *describer, struct arena *memory)
{
    const struct view *view = describer->view;
    const struct contents *contents = describer->contents;
    const struct record_list *list = &contents->list;
    uint64_t length = view->plan->lanes->length;
    struct entries {
        size_t first, count;
    } *of_rows = arena_zeroed(memory, contents->layout.rows, sizeof *of_rows);
    if (!of_rows)
        return error_nomem(describer->run.err);
    for (size_t i = 0; i < list->count; i++) {
        const struct piece *piece = &list->pieces[i * view->plan->lane_count];
        for (uint64_t row = piece->row;
             row <= piece->row + saturating_difference((uint64_t)piece->column + piece->take, 1) / length;
             row++) {
            struct entries *entries = &of_rows[list->row_of[row]];
            entries->first = entries->count++ ? entries->first : i;
        }
    }
    for (uint64_t row = 0; row < contents->layout.rows; row++) {
        for (size_t i = 0; i < of_rows[row].count; i++)
            TRY(describe_origin(describer, row, of_rows[row].first + i));
    }
    return FEEDFS_OK;
}

static feedfs_status describe_rows(struct describer *describer, struct arena *memory)
{
    const struct record_list *list = &describer->contents->list;
    text_add(describer->out, "[");
    if (list->pieces)
        TRY(describe_pieces(describer, memory));
    for (size_t i = 0; !list->pieces && i < list->count; i++)
        TRY(describe_origin(describer, i, i));
    text_add(describer->out, "\n]\n");
    return describer->out->failed ? error_nomem(describer->run.err) : FEEDFS_OK;
}

static uint64_t expected_bytes(const struct view *view)
{
    uint64_t bytes = view->listing_bytes +
                     order_batch_records(&view->order) * (ORIGIN_BYTES + plan_draws_bytes(view->plan));
    return bytes + (view->plan->is_random ? view->dataset->largest_seen : 0);
}

feedfs_status batch_describe_origins(struct batch_name name, struct text *out, feedfs_error *err)
{
    TRY(batch_check_name(name, err));
    struct listing_memory memory;
    struct contents contents;
    struct describer describer = {name.view, &contents, .run = {.kernels = kernels_best(), .err = err},
                                  .out = out};
    feedfs_status status = listing_begin(&memory, name.view, expected_bytes(name.view), err);
    if (status == FEEDFS_OK)
        status = batch_list_contents(name, &memory.arena, &contents, err);
    if (status == FEEDFS_OK && contents.list.count > 0 && name.view->plan->is_random) {
        describer.reader = source_new_reader(contents.list.records->part->dataset->source, NULL);
        status = describer.reader ? FEEDFS_OK : error_nomem(err);
    }
    if (status == FEEDFS_OK)
        status = describe_rows(&describer, &memory.arena);
    text_free(&describer.draws);
    run_release(&describer.run);
    reader_free(describer.reader);
    listing_end(&memory);
    return status;
}
