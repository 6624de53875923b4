#include "fs/engine/view.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cache/system/host_mode.h"

static void take_fingerprint(struct view *view)
{
    struct digest digest = view->dataset->plan->identity;
    digest_add(&digest, &view->dataset->contents, sizeof view->dataset->contents);
    digest_add_number(&digest, view->info.batch_size);
    digest_add_number(&digest, view->info.seed);
    digest_hex(digest, view->info.fingerprint);
}

/* A guess at the time of one record, until some have been timed. */
static uint64_t guess_row_ns(const struct dataset *dataset, const struct plan *plan)
{
    uint64_t ns_per_byte = plan->decoding ? 16 : 1;
    return 500 + dataset->bytes / max_u64(dataset->all_records, 1) * ns_per_byte;
}

feedfs_status view_new(struct view **out, const struct dataset *dataset, const struct plan *plan,
                       uint64_t batch_size, uint64_t seed, struct order_tables *tables, feedfs_error *err)
{
    const struct spec_view *spec = dataset->spec;
    struct view *view = calloc(1, sizeof *view);
    if (!view)
        return error_nomem(err);
    *view = (struct view){.dataset = dataset,
                          .plan = plan,
                          .info = {.name = spec->name,
                                   .batch_size = batch_size,
                                   .seed = seed,
                                   .epochs = spec->epochs,
                                   .last_batch = spec->last_batch},
                          .uses_samples = digest_equal(plan->recipe, dataset->plan->recipe),
                          .announcing = PTHREAD_MUTEX_INITIALIZER,
                          .row_ns = guess_row_ns(dataset, plan)};
    order_init(&view->order, dataset, batch_size, seed);
    view->info.batches = view->order.batches;
    /* A listed record has a draw key and a row, and either pieces or the sums of its extents. */
    view->listed_record_bytes = sizeof(struct kept_record) + sizeof(uint64_t) + sizeof(uint32_t) +
                                plan->lane_count * sizeof(struct piece) +
                                plan->sizing_extents * sizeof(uint64_t);
    take_fingerprint(view);
    feedfs_status status = order_open(&view->order, tables, err);
    if (status == FEEDFS_OK && view->order.windowed_count > 0 &&
        !(view->announced = calloc(view->order.windowed_count, sizeof *view->announced)))
        status = error_nomem(err);
    if (status == FEEDFS_OK && view->info.batches > 0) {
        view->batches_ahead = order_batches_ahead(&view->order);
        view->listing_bytes = order_batch_records(&view->order) * view->listed_record_bytes;
        status = batch_measure((struct batch_name){view, 0, 0}, &view->typical_bytes, err);
    }
    if (status != FEEDFS_OK) {
        view_free(view);
        return status;
    }
    *out = view;
    return FEEDFS_OK;
}

void view_free(struct view *view)
{
    if (!view)
        return;
    order_close(&view->order);
    free(view->announced);
    free(view);
}

const struct view_info *view_info(const struct view *view)
{
    return &view->info;
}

uint64_t view_steps(const struct view *view, uint64_t rank, uint64_t world_size)
{
    return rank_steps(view->info.batches, view->info.last_batch, rank, world_size);
}

bool variant_is_empty(const struct view *view, feedfs_error *why)
{
    return view->info.batch_size != view->dataset->spec->batch_size && order_is_empty(&view->order, why);
}

static void describe_shape(const struct view *view, const struct plan_output *output, struct text *out)
{
    const struct plan_tensor *tensor = output->tensor;
    int64_t rows = (int64_t)view->info.batch_size; /* -1 stands for a length that varies */
    if (tensor && tensor->storage == STORAGE_RAGGED)
        rows = output == &view->plan->outputs[tensor->output + 1] ? rows + 1 : -1;
    text_printf(out, "%" PRId64, order_rows_vary(&view->order) ? -1 : rows);
    for (int axis = 0; axis + 1 < output->leading; axis++)
        text_printf(out, ", %" PRId64, (int64_t)output->widths[axis] ?: -1);
    for (int axis = 0; axis < output->inner_rank; axis++)
        text_printf(out, ", %" PRId64, output->inner[axis]);
}

/* `row_fill` is one value's bytes, so that a reader of an export can make the same rows of padding. */
static void describe_padding(const struct plan_tensor *tensor, struct text *out)
{
    text_add(out, tensor->spec->pad.on_left ? ", \"pad_side\": \"left\"" : "");
    if (!tensor->spec->pad.fill_rows || tensor->origin.source == ORIGIN_PRESENCE)
        return;
    text_add(out, ", \"row_fill\": [");
    for (size_t i = 0; i < dtype_size(tensor->type.dtype); i++)
        text_printf(out, "%s%d", i ? ", " : "", tensor->pad_value[i]);
    text_add(out, "]");
}

/* What a loader needs to resume at another batch size, or to say why it cannot. */
static void describe_order(const struct view *view, struct text *out)
{
    char records[DIGEST_HEX_SIZE], spec[DIGEST_HEX_SIZE];
    digest_hex(view->dataset->contents, records);
    digest_hex(view->dataset->plan->identity, spec);
    text_printf(out, "  \"records_digest\": \"%s\",\n  \"spec_digest\": \"%s\",\n", records, spec);
    if (order_rows_vary(&view->order))
        text_printf(out, "  \"max_values\": %" PRIu64 ",\n", view->dataset->spec->bucket.max_values);
    IN_PLAIN_MODE(order_describe(&view->order, out));
    text_printf(out, "  \"augmented\": %s,\n",
                view->dataset->plan->is_random || view->plan->blend ? "true" : "false");
}

void view_describe(const struct view *view, struct text *out)
{
    static const char *const last_batch[] = {LAST_BATCH_WORDS};
    const struct view_info *info = &view->info;
    text_printf(out,
                "{\n  \"format\": \"" BATCH_FORMAT "\",\n  \"records\": %" PRIu64 ",\n  \"skipped\": %" PRIu64
                ",\n  \"batches\": %" PRIu64 ",\n  \"batch_size\": %" PRIu64 ",\n  \"seed\": %" PRIu64
                ",\n  \"epochs\": %" PRIu64 ",\n  \"last_batch\": \"%s\",\n  \"fingerprint\": \"%s\",\n",
                view->dataset->kept, view->dataset->skipped, info->batches, info->batch_size, info->seed,
                info->epochs, last_batch[info->last_batch], info->fingerprint);
    describe_order(view, out);
    text_add(out, "  \"tensors\": {");
    for (size_t i = 0; i < view->plan->output_count; i++) {
        const struct plan_output *output = view->plan->by_name[i];
        text_add(out, i ? ",\n    " : "\n    ");
        text_json_string(out, slice_of(output->name));
        text_printf(out, ": {\"dtype\": \"%s\", \"shape\": [", dtype_name(output->dtype));
        describe_shape(view, output, out);
        text_add(out, "]");
        if (output->role == OUTPUT_VALUES)
            describe_padding(output->tensor, out);
        text_add(out, "}");
    }
    text_add(out, "\n  }\n}\n");
}
