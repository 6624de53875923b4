/* `mix`: each row is the next of one source, which goes through its own epochs. */
#include <inttypes.h>
#include <stdlib.h>

#include "codec/plan/blend.h"
#include "fs/order/lanes.h"
#include "fs/order/schedule.h"

static uint64_t source_rows(const struct dataset *source)
{
    struct order order;
    order_init_source(&order, source, 0);
    return order.rows;
}

static feedfs_status refuse_empty(const struct spec_view *spec, const struct dataset *source,
                                  feedfs_error *err)
{
    struct order order;
    struct text cause = {0};
    order_init_source(&order, source, 0);
    order_explain_empty(&order, &cause);
    (void)spec_fail(spec, spec->mix.line, err, "the source \"%s\" of view \"%s\" has no row: %s",
                    source->spec->name, spec->name, text_string(&cause));
    text_free(&cause);
    return FEEDFS_ERR_SPEC;
}

/* Each covers all that decides the rows of epoch 0 up to the end of its phase, but for the seed. */
static feedfs_status digest_phases(struct preparation *work, const struct spec_phase *phases)
{
    const struct dataset *dataset = work->dataset;
    size_t count = dataset->spec->mix.phase_count;
    struct digest *digests = arena_zeroed(work->memory, count, sizeof *digests), digest = {0};
    if (!digests)
        return error_nomem(work->err);
    digest_add_number(&digest, max_u64(dataset->spec->echo, 1));
    blend_add_digest(&digest, &dataset->spec->blend);
    if (dataset->spec->shuffle_lanes)
        digest_add_number(&digest, dataset->spec->shuffle_lanes);
    for (size_t i = 0, source = 0; i < count; i++) {
        for (; source < phases[i].count; source++) {
            dataset_add_as_source(&digest, dataset->sources[source]);
            digest_add(&digest, &dataset->sources[source]->contents, sizeof(struct digest));
        }
        digest_add(&digest, phases[i].weights, phases[i].count * sizeof *phases[i].weights);
        digest_add_number(&digest, phases[i].rows);
        digests[i] = digest;
    }
    work->groundwork->phase_digests = digests;
    return FEEDFS_OK;
}

static feedfs_status prepare(struct preparation *work)
{
    const struct spec_view *spec = work->dataset->spec;
    uint64_t all_rows = 0;
    for (size_t i = 0; i < spec->mix.count; i++) {
        uint64_t rows = source_rows(work->dataset->sources[i]);
        if (rows == 0)
            return refuse_empty(spec, work->dataset->sources[i], work->err);
        all_rows = min_u64(all_rows + rows, MAX_EPOCH_ROWS);
    }
    struct spec_phase only = *spec->mix.phases;
    const struct spec_phase *phases = only.rows ? spec->mix.phases : &only;
    only.rows = spec->rows ? spec->rows : round_up(all_rows, spec_lane_count(spec));
    TRY(digest_phases(work, phases));
    return schedule_prepare(work, phases, spec->mix.phase_count);
}

static void init(struct order *order)
{
    order->all_rows = order->dataset->groundwork->schedule->rows;
}

static feedfs_status open_order(struct order *order, struct opening *opening, feedfs_error *err)
{
    const struct spec_view *spec = order->dataset->spec;
    if (!(order->sources = calloc(spec->mix.count, sizeof *order->sources)))
        return error_nomem(err);
    for (size_t i = 0; i < spec->mix.count; i++) {
        const struct dataset *dataset = order->dataset->sources[i];
        struct order *source = &order->sources[i];
        order_init_source(source, dataset, order->seed == spec->top_seed ? dataset->spec->seed : order->seed);
        TRY(order_open_source(source, opening, err));
        order->is_shuffled |= source->is_shuffled;
        order->unrolls |= source->unrolls;
    }
    return FEEDFS_OK;
}

static void start(const struct order *order)
{
    for (size_t i = 0; i < order->dataset->spec->mix.count; i++) {
        if (order->sources[i].maker->start)
            order->sources[i].maker->start(&order->sources[i]);
    }
}

/* Sources of one size and seed give the same record numbers side by side, which must not draw alike. */
static uint64_t key_in_source(uint64_t draw_key, size_t source)
{
    return random_derive(draw_key, ~(uint64_t)source);
}

/* Lists the rows of a source's epoch that lie `lanes` apart, from the first on. */
static feedfs_status list_apart(const struct order *source, struct places rows, uint64_t lanes,
                                const uint32_t *slots, struct lister *lister)
{
    if (lanes == 1)
        return source->type->list(source, rows, slots, lister);
    if (order_lanes(source) == lanes) {
        rows.first = lanes_locate(source, rows).first;
        return lane_list(source, rows, slots, lister);
    }
    for (size_t i = 0; i < rows.count; i++)
        TRY(source->type->list(source, (struct places){rows.epoch, rows.first + i * lanes, 1}, slots + i,
                               lister));
    return FEEDFS_OK;
}

/* At each of its turns, a source gives one row to every lane. */
static feedfs_status list_source(const struct order *order, size_t index, row_number first,
                                 const uint32_t *slots, size_t count, struct lister *lister)
{
    const struct order *source = &order->sources[index];
    uint64_t lanes = order_lanes(order);
    row_number next = first * lanes + lister->mixed_lane;
    size_t listed = lister->list.count; /* it grows only with pieces */
    for (size_t done = 0; done < count;) {
        struct places rows = {.epoch = (uint64_t)(next / source->rows)};
        rows.first = (uint64_t)next - rows.epoch * source->rows;
        rows.count = min_u64(count - done, divide_up(source->rows - rows.first, lanes));
        TRY(list_apart(source, rows, lanes, slots + done, lister));
        done += rows.count;
        next += (row_number)rows.count * lanes;
    }
    for (size_t i = 0; i < count; i++) /* last, since the source may be a mixture too */
        lister->list.sources[slots[i]] = index;
    for (; listed < lister->list.count; listed++)
        lister->list.draw_keys[listed] = key_in_source(lister->list.draw_keys[listed], index);
    return FEEDFS_OK;
}

static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    struct lane lane = lane_at(order, rows.first);
    uint64_t outer_lane = lister->mixed_lane; /* this may be a source too */
    lister->mixed_lane = lane.number;
    rows.first -= lane.first;
    TRY(schedule_list(order, rows, slots, false, list_source, lister));
    lister->mixed_lane = outer_lane;
    lister_settle(lister);
    struct record_list *made = &lister->list;
    for (size_t i = 0; !lister->lanes && i < rows.count; i++)
        made->draw_keys[slots[i]] = key_in_source(made->draw_keys[slots[i]], made->sources[slots[i]]);
    return FEEDFS_OK;
}

static void warn(const struct order *order, const struct reporter *reporter)
{
    const struct spec_view *spec = order->dataset->spec;
    size_t source = schedule_first_starved(order->dataset->groundwork->schedule);
    feedfs_error why;
    if (source == SIZE_MAX)
        return;
    (void)spec_fail(
        spec, spec->mix.line, &why,
        "view \"%s\" never takes a row of \"%s\", whose share of an epoch rounds to 0; raise `rows`",
        spec->name, spec->mix.sources[source]->name);
    reporter_notice(reporter, "warning: %s", why.message);
}

static void describe(const struct order *order, struct text *out)
{
    const struct dataset *dataset = order->dataset;
    const struct spec_mix *mix = &dataset->spec->mix;
    text_add(out, "  \"sources\": [");
    for (size_t i = 0; i < mix->count; i++) {
        uint64_t rows = source_rows(dataset->sources[i]);
        text_add(out, i ? ",\n    {\"view\": " : "\n    {\"view\": ");
        text_json_string(out, mix->names[i]);
        text_printf(out, ", \"rows\": %" PRIu64 ", ", rows);
        schedule_describe(dataset->groundwork->schedule, i, rows, out);
        text_add(out, "}");
    }
    text_add(out, "\n  ],\n  \"phases\": [");
    for (uint64_t i = 0, end = 0; i < mix->phase_count; i++) {
        char digest[DIGEST_HEX_SIZE];
        digest_hex(dataset->groundwork->phase_digests[i], digest);
        end += mix->phases[i].rows ? mix->phases[i].rows : order->all_rows;
        text_printf(out, "%s\n    {\"end\": %" PRIu64 ", \"digest\": \"%s\"}", i ? "," : "", end, digest);
    }
    text_add(out, "\n  ],\n");
}

const struct order_type mixed_order = {.prepare = prepare,
                                       .init = init,
                                       .open = open_order,
                                       .start = start,
                                       .list = list,
                                       .warn = warn,
                                       .describe = describe};
