/* Tries each `lookup` on a few runs of records from all over a view. The first run usually settles it. */
#include "codec/base/vector.h"
#include "codec/plan/lookup_tally.h"
#include "codec/plan/record.h"
#include "codec/steps/category.h"
#include "fs/audit/audit.h"

#define RUNS 16
#define RUN_RECORDS 64
#define RUN_BYTES (512 << 10)

struct trial {
    const struct dataset *dataset;
    VECTOR(struct lookup_tally) tallies;
    struct reader *reader;
    struct run run;
};

/* A generated tensor repeats its owner's steps, and one with `from_tensor` those of another. */
static bool reads_features(const struct plan_tensor *tensor)
{
    return tensor->origin.source != ORIGIN_RECORD && !tensor->origin.concat && !tensor->owner;
}

static void list_lookups(struct trial *trial, const struct plan *plan)
{
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++) {
        for (size_t i = 0; i < tensor->op_count && reads_features(tensor); i++) {
            const struct op *op = &tensor->ops[i];
            if (!op->step || !step_vocabulary(op->step) ||
                op->step < tensor->spec->steps + tensor->spec->inherited_steps)
                continue;
            vector_push(&trial->tallies, (struct lookup_tally){.tensor = tensor, .op = op});
        }
    }
}

static feedfs_status try_record(struct trial *trial, struct shard *shard, uint64_t number, uint64_t following)
{
    struct slice bytes;
    struct record record = {0};
    arena_reset(&trial->run.scratch);
    feedfs_status status = reader_read(trial->reader, shard, number, following, &bytes, trial->run.err);
    if (status == FEEDFS_OK)
        status = record_parse(trial->dataset->plan, bytes, &record, &trial->run);
    for (size_t i = 0; i < trial->tallies.count && status == FEEDFS_OK; i++)
        status = lookup_tally_add(&trial->tallies.items[i], record.found, &trial->run);
    if (status == FEEDFS_OK || status == FEEDFS_ERR_DATA)
        return FEEDFS_OK;
    shard_blame(shard, number, trial->run.err);
    return status;
}

static bool all_settled(const struct trial *trial)
{
    for (size_t i = 0; i < trial->tallies.count; i++) {
        if (!lookup_tally_is_settled(&trial->tallies.items[i]))
            return false;
    }
    return true;
}

static feedfs_status try_runs(struct trial *trial)
{
    const struct dataset *dataset = trial->dataset;
    const struct part *part = dataset->parts;
    uint64_t spacing = divide_up(dataset->all_records, RUNS);
    uint64_t affordable = min_u64(RUN_RECORDS, 1 + RUN_BYTES / (dataset->bytes / dataset->all_records));
    for (uint64_t start = 0; start < dataset->all_records && !all_settled(trial); start += spacing) {
        uint64_t end = min_u64(start + min_u64(spacing, affordable), dataset->all_records);
        for (uint64_t number = start; number < end; number++) {
            while (number >= part->shard_start + part->first + part->count)
                part++;
            uint64_t last = min_u64(end - part->shard_start, part->shard->records) - 1;
            uint64_t record = number - part->shard_start;
            TRY(try_record(trial, part->shard, record, last - record));
        }
    }
    return FEEDFS_OK;
}

feedfs_status audit_vocabularies(struct audit *audit, const struct dataset *dataset)
{
    struct trial trial = {.dataset = dataset, .run = {.kernels = kernels_best(), .err = audit->err}};
    if (dataset->all_records > 0)
        list_lookups(&trial, dataset->plan);
    if (trial.tallies.count == 0 && !trial.tallies.failed)
        return FEEDFS_OK;
    trial.reader = source_new_reader(audit->resources->source, NULL);
    feedfs_status status = trial.reader && !trial.tallies.failed ? try_runs(&trial) : error_nomem(audit->err);
    for (size_t i = 0; i < trial.tallies.count; i++) {
        struct lookup_tally *tally = &trial.tallies.items[i];
        if (status == FEEDFS_OK) {
            struct text fault = {0};
            lookup_tally_judge(tally, &fault);
            status = audit_warn_of_tensor(audit, dataset->spec, tally->tensor->name, tally->op->step->line,
                                          tally->op->type->name, &fault);
        }
        lookup_tally_free(tally);
    }
    vector_free(&trial.tallies);
    reader_free(trial.reader);
    run_release(&trial.run);
    return status;
}
