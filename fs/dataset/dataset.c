#include "fs/dataset/dataset.h"

#include <inttypes.h>
#include <stdlib.h>

#include "codec/base/address.h"
#include "fs/dataset/first_records.h"
#include "fs/dataset/keeper.h"

/* Parts are small enough to spread over threads and to make a record table of in little memory. */
#define PART_RECORDS (1 << 17)
#define PART_BYTES (32 << 20)

uint64_t part_records(const struct shard *shard)
{
    uint64_t parts = max_u64(divide_up(shard->records, PART_RECORDS), divide_up(shard->bytes, PART_BYTES));
    return max_u64(1, divide_up(shard->records, max_u64(parts, 1)));
}

static feedfs_status cut_into_parts(struct dataset *dataset, feedfs_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < dataset->shards.count; i++)
        count += divide_up(dataset->shards.shards[i]->records, part_records(dataset->shards.shards[i]));
    dataset->parts = arena_zeroed(&dataset->memory, count + 1, sizeof *dataset->parts);
    if (!dataset->parts)
        return error_nomem(err);
    for (size_t i = 0; i < dataset->shards.count; i++) {
        struct shard *shard = dataset->shards.shards[i];
        for (uint64_t first = 0, most = part_records(shard); first < shard->records; first += most) {
            dataset->parts[dataset->part_count++] =
                (struct part){.dataset = dataset,
                              .shard = shard,
                              .first = first,
                              .count = min_u64(most, shard->records - first),
                              .shard_start = dataset->all_records};
        }
        dataset->all_records += shard->records;
        dataset->bytes += shard->bytes;
    }
    return FEEDFS_OK;
}

/* Whether the view's samples are stored only in the earlier, larger form, which then saves decoding them. */
static bool has_earlier_samples(const struct dataset *dataset, const struct store *store,
                                struct digest earlier)
{
    const struct plan *plan = dataset->plan;
    if (dataset->part_count == 0 || digest_equal(plan->recipe, earlier))
        return false;
    /* That form may hold pictures to one size. A shard that has such samples is known to fit it. */
    for (size_t i = 0; i < dataset->shards.count && plan->frees_sizes; i++) {
        const struct shard *shard = dataset->shards.shards[i];
        if (shard->records > 0 && !samples_are_stored(store, earlier, shard->contents))
            return false;
    }
    struct digest contents = dataset->parts[0].shard->contents;
    return samples_are_stored(store, earlier, contents) && !samples_are_stored(store, plan->recipe, contents);
}

static feedfs_status compile_plans(struct dataset *dataset, const struct store *store,
                                   struct first_records first, feedfs_error *err)
{
    TRY(plan_compile(&dataset->plan, dataset->spec, &dataset->wanted, first, 0, &dataset->memory, err));
    const struct plan *earlier = dataset->plan;
    if (earlier->frees_sizes &&
        plan_compile(&earlier, dataset->spec, &dataset->wanted, first, PLAN_EARLIER_SAMPLES, &dataset->memory,
                     NULL) == FEEDFS_ERR_NOMEM)
        return error_nomem(err);
    unsigned flags = has_earlier_samples(dataset, store, earlier->earlier_recipe) ? PLAN_EARLIER_SAMPLES : 0;
    if (flags)
        TRY(plan_compile(&dataset->plan, dataset->spec, &dataset->wanted, first, flags, &dataset->memory,
                         err));
    const struct plan **plans = dataset->device_plans;
    plans[DEFER_NOTHING] = dataset->plan;
    flags |= PLAN_FOR_DEVICE;
    TRY(plan_compile(&plans[DEFER_FINISH], dataset->spec, &dataset->wanted, first, flags, &dataset->memory,
                     err));
    if (!plans[DEFER_FINISH]->defers)
        plans[DEFER_FINISH] = dataset->plan;
    plans[DEFER_DECODE] = plans[DEFER_FINISH];
    if (dataset->plan->has_jpegs)
        TRY(plan_compile(&plans[DEFER_DECODE], dataset->spec, &dataset->wanted, first,
                         flags | PLAN_WITH_PARCELS, &dataset->memory, err));
    return FEEDFS_OK;
}

static feedfs_status plan_within_memory(struct dataset *dataset, const struct dataset_resources *resources,
                                        feedfs_error *err)
{
    struct keeper keeper;
    keeper_begin(&keeper, dataset);
    struct arena records = {.meter = &keeper.meter};
    struct first_records first;
    feedfs_status status = first_records_gather(dataset, resources, &records, &first, err);
    if (status == FEEDFS_OK)
        status = compile_plans(dataset, resources->store, first, err);
    arena_free(&records);
    keeper_end(&keeper);
    if (status == FEEDFS_ERR_NOMEM && keeper.denied)
        return workspace_refuse(dataset->workspace, "learning from the first records", keeper.denied, err);
    return status;
}

feedfs_status dataset_open(struct dataset *dataset, const struct spec_view *spec,
                           const struct dataset_resources *resources, feedfs_error *err)
{
    dataset->spec = spec;
    dataset->source = resources->source;
    dataset->workspace = source_workspace(resources->source);
    TRY(wanted_from_view(&dataset->wanted, spec, &dataset->memory, err));
    feedfs_status status =
        source_select(resources->source, spec->files, spec->file_count, &dataset->shards, err);
    if (status == FEEDFS_ERR_SPEC) {
        address_hide_secrets(err);
        error_prefix(err, "view \"%s\"", spec->name);
        spec_blame(spec, spec->line, err);
    }
    TRY(status);
    TRY(cut_into_parts(dataset, err));
    return plan_within_memory(dataset, resources, err);
}

/* The message of the first shard with a broken length or a cut, or NULL. */
static const char *first_damage(const struct dataset *dataset)
{
    for (size_t i = 0; i < dataset->shards.count; i++) {
        if (dataset->shards.shards[i]->damage)
            return dataset->shards.shards[i]->damage->message;
    }
    return NULL;
}

/* The records behind a broken length cannot be counted, so `skipped` counts one; for the limit they are
 * estimated from their bytes. */
static feedfs_status limit_skipped(struct dataset *dataset, feedfs_error *err)
{
    const char *first = NULL;
    for (size_t i = 0; i < dataset->part_count && !first; i++)
        first = dataset->parts[i].table->skipped ? record_table_first_error(dataset->parts[i].table) : NULL;
    uint64_t lost = 0, bad = dataset->skipped;
    uint64_t typical = dataset->all_records ? dataset->bytes / dataset->all_records : UINT64_MAX;
    for (size_t i = 0; i < dataset->shards.count; i++) {
        const struct shard *shard = dataset->shards.shards[i];
        if (!shard->damage)
            continue;
        lost += max_u64(1, shard->lost_bytes / typical);
        dataset->skipped++;
    }
    if ((double)(bad + lost) <= dataset->spec->max_skipped * (double)(dataset->all_records + lost))
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_DATA,
                     "view \"%s\" would skip %s%" PRIu64 " of %" PRIu64
                     " records, more than max_skipped (%g) "
                     "allows; `feedfs check` lists them all. The first: %s",
                     dataset->spec->name, lost ? "about " : "", bad + lost, dataset->all_records + lost,
                     dataset->spec->max_skipped, first ? first : first_damage(dataset));
}

/* Whether a bad record can move other records' rows. Only then does it count in the fingerprint, so that
 * otherwise a run may be resumed on the mended shard. */
static bool bad_records_move_others(const struct spec_view *spec)
{
    return spec->skip_errors || spec->split.given || spec->filter_count || spec->bucket.by_count ||
           spec->pack.given || spec->unroll.stride || spec->balance.by.name.data;
}

static void count_bad(struct dataset *dataset, const struct record_table *table)
{
    if (!table->bad_marks || dataset->spec->skip_errors)
        return;
    const char *message = record_table_first_error(table);
    if (!dataset->first_bad)
        dataset->first_bad = *message ? message : "see `feedfs check`";
    for (uint64_t row = 0; row < table->kept; row++)
        dataset->known_bad += record_table_value(table, row, RECORD_TABLE_BAD);
}

static void count_kept(struct dataset *dataset)
{
    for (size_t i = 0; i < dataset->part_count; i++) {
        struct part *part = &dataset->parts[i];
        part->kept_start = dataset->kept;
        part->kept = part->table ? part->table->kept : part->count;
        dataset->kept += part->kept;
        if (!part->table)
            continue;
        count_bad(dataset, part->table);
        dataset->skipped += part->table->skipped;
        dataset->total_length += part->table->total_length;
        dataset->table_bytes += part->table->size;
        dataset->bad_marks += part->table->bad_marks * (random_mix(part->shard_start) | 1);
    }
    dataset->parts[dataset->part_count].kept_start = dataset->kept;
    if (dataset->plan->lane_count && !dataset->plan->needs_record_table)
        dataset->total_length = dataset->kept * dataset->plan->lanes->tensor->type.dims[0];
    for (size_t i = 0; i < dataset->shards.count; i++) {
        const struct shard *shard = dataset->shards.shards[i];
        if (shard->records > 0)
            digest_add(&dataset->contents, &shard->contents, sizeof shard->contents);
    }
    digest_add_number(&dataset->contents, bad_records_move_others(dataset->spec) ? dataset->bad_marks : 0);
}

/* The guide has many more places than there are parts, so it nearly always names the right one. */
static feedfs_status build_guide(struct dataset *dataset, feedfs_error *err)
{
    while (dataset->kept >> dataset->guide_shift > 32 * dataset->part_count)
        dataset->guide_shift++;
    size_t count = (dataset->kept >> dataset->guide_shift) + 1;
    dataset->guide = arena_zeroed(&dataset->memory, count, sizeof *dataset->guide);
    if (!dataset->guide)
        return error_nomem(err);
    for (size_t i = 0, part = 0; i < count; i++) {
        while (part + 1 < dataset->part_count &&
               dataset->parts[part + 1].kept_start <= i << dataset->guide_shift)
            part++;
        dataset->guide[i] = part;
    }
    return FEEDFS_OK;
}

feedfs_status dataset_select(struct dataset *dataset, const struct dataset_resources *resources,
                             feedfs_error *err)
{
    if (!dataset->spec->skip_errors && first_damage(dataset))
        return error_set(err, FEEDFS_ERR_DATA, "%s (`on_error: skip` would keep the records before it)",
                         first_damage(dataset));
    if (dataset->plan->needs_record_table)
        TRY(record_tables_provide(dataset, resources, err));
    count_kept(dataset);
    if (dataset->spec->skip_errors)
        TRY(limit_skipped(dataset, err));
    TRY(build_guide(dataset, err));
    return dataset->plan->has_frames ? dataset_number_frames(dataset, err) : FEEDFS_OK;
}

feedfs_status dataset_attach_samples(struct dataset *dataset, struct samples *samples, feedfs_error *err)
{
    size_t count = dataset->shards.count;
    struct sample_shard_id *ids = arena_zeroed(&dataset->memory, count, sizeof *ids);
    struct sample_shard **attached = arena_zeroed(&dataset->memory, count, sizeof(struct sample_shard *));
    if (!ids || !attached)
        return error_nomem(err);
    for (size_t i = 0; i < count; i++) {
        const struct shard *shard = dataset->shards.shards[i];
        ids[i] = (struct sample_shard_id){shard->contents, shard->sample_stamp, shard->records};
    }
    TRY(samples_attach(samples, dataset->plan->recipe, ids, count, attached, err));
    for (size_t i = 0, shard = 0; i < dataset->part_count; i++) {
        while (dataset->shards.shards[shard] != dataset->parts[i].shard)
            shard++;
        dataset->parts[i].samples = attached[shard];
    }
    return dataset->plan->has_frames ? dataset_attach_frames(dataset, samples, err) : FEEDFS_OK;
}

void dataset_close(struct dataset *dataset)
{
    for (size_t i = 0; i < dataset->part_count; i++)
        free(dataset->parts[i].table);
    free(dataset->shards.shards);
    arena_free(&dataset->memory);
}
