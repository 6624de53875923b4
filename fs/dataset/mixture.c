/* The dataset of a view with `mix`. */
#include "fs/dataset/dataset.h"

void dataset_add_as_source(struct digest *digest, const struct dataset *source)
{
    const struct spec_view *spec = source->spec;
    digest_add(digest, &source->plan->rows_identity, sizeof source->plan->rows_identity);
    if (spec->seed != spec->top_seed)
        DIGEST_ADD_NUMBERS(digest, spec->seed, spec->top_seed);
}

static void take_identity(struct plan *plan, const struct dataset *dataset)
{
    const struct spec_view *spec = dataset->spec;
    struct digest *digest = &plan->rows_identity;
    digest_add_string(digest, BATCH_FORMAT " mix");
    DIGEST_ADD_NUMBERS(digest, spec->rows, max_u64(spec->echo, 1));
    for (size_t i = 0; i < spec->mix.count; i++)
        dataset_add_as_source(digest, dataset->sources[i]);
    for (const struct spec_phase *phase = spec->mix.phases; phase < spec->mix.phases + spec->mix.phase_count;
         phase++) {
        digest_add_number(digest, phase->rows);
        digest_add(digest, phase->weights, phase->count * sizeof *phase->weights);
    }
    plan->identity = *digest;
    plan_add_batching(&plan->identity, spec);
}

static feedfs_status list_sources(struct dataset *dataset, const struct spec_view *views,
                                  const struct dataset *datasets, feedfs_error *err)
{
    const struct spec_mix *mix = &dataset->spec->mix;
    size_t leaves = 0;
    for (size_t i = 0; i < mix->count; i++)
        leaves += max_u64(datasets[mix->sources[i] - views].leaf_count, 1);
    dataset->sources = arena_zeroed(&dataset->memory, mix->count, sizeof(struct dataset *));
    dataset->leaves = arena_zeroed(&dataset->memory, leaves, sizeof(struct dataset *));
    if (!dataset->sources || !dataset->leaves)
        return error_nomem(err);
    for (size_t i = 0; i < mix->count; i++) {
        const struct dataset *source = dataset->sources[i] = &datasets[mix->sources[i] - views];
        for (size_t leaf = 0; leaf < max_u64(source->leaf_count, 1); leaf++)
            dataset->leaves[dataset->leaf_count++] = source->leaves ? source->leaves[leaf] : source;
        dataset->workspace = source->workspace;
    }
    return FEEDFS_OK;
}

feedfs_status dataset_open_mixture(struct dataset *dataset, const struct spec_view *spec,
                                   const struct spec_view *views, const struct dataset *datasets,
                                   feedfs_error *err)
{
    dataset->spec = spec;
    TRY(list_sources(dataset, views, datasets, err));
    const struct plan **plans = arena_zeroed(&dataset->memory, dataset->leaf_count, sizeof(struct plan *));
    if (!plans)
        return error_nomem(err);
    for (enum deferral deferral = DEFER_NOTHING; deferral < DEFERRALS; deferral++) {
        bool differs = deferral == DEFER_NOTHING;
        for (size_t i = 0; i < dataset->leaf_count; i++) {
            differs |= plans[i] != dataset->leaves[i]->device_plans[deferral];
            plans[i] = dataset->leaves[i]->device_plans[deferral];
        }
        struct plan *plan = NULL;
        feedfs_status status =
            differs ? plan_mix(&plan, spec, plans, dataset->leaf_count, &dataset->memory, err) : FEEDFS_OK;
        /* The host does what the sources would not leave to the GPU alike. */
        if (deferral > DEFER_NOTHING && (!differs || status == FEEDFS_ERR_SPEC)) {
            dataset->device_plans[deferral] = dataset->device_plans[deferral - 1];
            continue;
        }
        TRY(status);
        plan->deferral = deferral;
        take_identity(plan, dataset);
        dataset->device_plans[deferral] = plan;
    }
    dataset->plan = dataset->device_plans[DEFER_NOTHING];
    return FEEDFS_OK;
}

void dataset_sum_sources(struct dataset *dataset)
{
    for (size_t i = 0; i < dataset->spec->mix.count; i++) {
        const struct dataset *source = dataset->sources[i];
        dataset->all_records += source->all_records;
        dataset->bytes += source->bytes;
        dataset->kept += source->kept;
        dataset->skipped += source->skipped;
        dataset->total_length += source->total_length;
        dataset->largest_seen = max_u64(dataset->largest_seen, source->largest_seen);
        dataset->bad_marks = random_derive(dataset->bad_marks, source->bad_marks);
        digest_add(&dataset->contents, &source->contents, sizeof source->contents);
    }
    if (dataset->spec->bucket.by_count) /* bad records then move others */
        digest_add_number(&dataset->contents, dataset->bad_marks);
}
