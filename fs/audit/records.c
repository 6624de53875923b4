/* Looks for faults in a sample of records, with some from every shard. A sample without faults is noted in
 * the store and not read again. */
#include <stdlib.h>

#include "codec/plan/alignment.h"
#include "codec/plan/record.h"
#include "fs/audit/audit.h"
#include "fs/dataset/pass.h"

#define SAMPLE_RECORDS 64
#define SAMPLE_PAIRS 256            /* records, where a tensor draws like another, its model */
#define SMALL_VIEW_BYTES (16 << 20) /* up to which `draws_like` is checked on every record */

/* One thing to look for, and the first record of the sample that shows it. */
struct question {
    const struct plan_tensor *tensor, *model; /* both NULL asks for other messages than Examples */
    const struct part *part;                  /* NULL while none has */
    uint64_t record;
    struct text fault;
};

struct sample {
    struct dataset *dataset;
    struct question *questions;
    size_t count;
    uint64_t part_records; /* how many to read of each part */
    pthread_mutex_t lock;  /* of the questions' answers */
};

static bool draws_in_some_view(const struct spec *spec, const char *name)
{
    for (size_t i = 0; i < spec->view_count; i++) {
        const struct spec_tensor *tensor = spec_find_tensor(&spec->views[i], name);
        if (tensor && tensor_has_random_steps(tensor))
            return true;
    }
    return false;
}

static feedfs_status warn_of_draws(struct audit *audit, const struct spec_view *view,
                                   const struct plan_tensor *tensor, struct text *fault)
{
    if (fault->size > 0)
        text_add(fault, ", so `draws_like` does not keep the two in line");
    return audit_warn_of_tensor(audit, view, tensor->name, tensor->spec->line, "draws_like", fault);
}

/* Warns of tensors whose steps differ from their models', and asks about the others' sizes. */
static feedfs_status ask_about_pairs(struct audit *audit, struct sample *sample)
{
    const struct plan *plan = sample->dataset->plan;
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->view->tensor_count;
         tensor++) {
        const struct plan_tensor *model = tensor->draws_of;
        struct text fault = {0};
        if (tensor->spec->follows)
            alignment_compare_takes(plan->view, tensor->spec, &fault);
        TRY(audit_warn_of_tensor(audit, plan->view, tensor->name, tensor->spec->line, "take", &fault));
        if (model == tensor)
            continue;
        alignment_compare_steps(tensor->spec, model->spec, &fault);
        if (fault.size > 0 || fault.failed) {
            TRY(warn_of_draws(audit, plan->view, tensor, &fault));
            continue;
        }
        if (tensor->origin.concat || model->origin.concat)
            continue;
        if (draws_in_some_view(audit->spec, model->name))
            sample->questions[sample->count++] = (struct question){.tensor = tensor, .model = model};
        else
            text_printf(&fault, "`draws_like` does nothing, since \"%s\" has no random step", model->name);
        TRY(audit_warn_of_tensor(audit, plan->view, tensor->name, tensor->spec->line, "draws_like", &fault));
    }
    return FEEDFS_OK;
}

/* Whether a record with none of the view's features would be served, and not count as bad. */
static bool serves_any_message(const struct plan *plan)
{
    for (size_t i = 0; i < plan->view->tensor_count; i++) {
        const struct origin *origin = &plan->tensors[i].origin;
        if (origin->column_count > 0 && !origin->variable && !origin->listed &&
            !plan->tensors[i].spec->fallback.given)
            return false;
    }
    return plan->wanted.count > 0;
}

static feedfs_status ask(const struct question *question, struct slice bytes, const struct record *record,
                         struct run *run, struct text *fault)
{
    if (question->tensor)
        return alignment_compare_sizes(question->tensor, question->model, record->found, run, fault);
    bool is_other;
    TRY(example_is_other_message(bytes, &is_other, &run->scratch, run->err));
    if (is_other)
        text_add(fault, "not a tf.train.Example or SequenceExample");
    return FEEDFS_OK;
}

/* Takes the fault if its record comes first, so that the answer does not depend on the threads. */
static void answer(struct sample *sample, struct question *question, const struct part *part, uint64_t record,
                   struct text *fault)
{
    pthread_mutex_lock(&sample->lock);
    if (!question->part || part < question->part) {
        text_free(&question->fault);
        question->fault = *fault;
        question->part = part;
        question->record = record;
        *fault = (struct text){0};
    }
    pthread_mutex_unlock(&sample->lock);
}

static feedfs_status ask_all(struct sample *sample, const struct part *part, uint64_t number,
                             struct slice bytes, struct run *run)
{
    struct record record = {0};
    TRY(record_parse(sample->dataset->plan, bytes, &record, run));
    for (size_t i = 0; i < sample->count; i++) {
        struct text fault = {0};
        TRY(ask(&sample->questions[i], bytes, &record, run, &fault));
        if (fault.size > 0 || fault.failed)
            answer(sample, &sample->questions[i], part, number, &fault);
        text_free(&fault);
    }
    return FEEDFS_OK;
}

static feedfs_status sample_part(void *state, struct part *part, struct pass_thread *thread)
{
    struct sample *sample = state;
    uint64_t count = min_u64(sample->part_records, part->count);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t record = part->first + i * part->count / count;
        struct slice bytes;
        arena_reset(&thread->run.scratch);
        feedfs_status status = count == part->count ? pass_read(thread, part, record, &bytes)
                                                    : reader_read(thread->reader, part->shard, record, 0,
                                                                  &bytes, thread->run.err);
        if (status == FEEDFS_OK)
            status = ask_all(sample, part, record, bytes, &thread->run);
        if (status != FEEDFS_OK && status != FEEDFS_ERR_DATA) {
            shard_blame(part->shard, record, thread->run.err);
            return status;
        }
    }
    if (count < part->count)
        pass_skip_part(thread, part);
    return FEEDFS_OK;
}

static struct digest sample_key(const struct sample *sample)
{
    const struct dataset *dataset = sample->dataset;
    struct digest key = dataset->plan->identity;
    digest_add_string(&key, "sample of records 1");
    digest_add_number(&key, sample->part_records);
    digest_add_number(&key, sample->count);
    for (size_t i = 0; i < dataset->shards.count; i++) {
        digest_add(&key, &dataset->shards.shards[i]->contents, sizeof(struct digest));
        digest_add(&key, &dataset->shards.shards[i]->stamp, sizeof(struct digest));
    }
    return key;
}

static feedfs_status warn_of_answer(struct audit *audit, const struct spec_view *view,
                                    struct question *question)
{
    if (question->fault.failed)
        return error_nomem(audit->err);
    const struct shard *shard = question->part->shard;
    feedfs_error cause;
    error_format(&cause, FEEDFS_ERR_DATA, 0, "%s", question->fault.data);
    shard_blame(shard, question->record, &cause);
    struct text fault = {0};
    text_add(&fault, cause.message);
    if (question->tensor)
        return warn_of_draws(audit, view, question->tensor, &fault);
    text_printf(&fault,
                ", so view \"%s\" serves it with every feature missing; leave its file out of `files`",
                view->name);
    feedfs_status status =
        fault.failed ? error_nomem(audit->err) : audit_warn(audit, slice_of(shard->name), fault.data);
    text_free(&fault);
    return status;
}

static feedfs_status ask_and_warn(struct audit *audit, struct sample *sample, bool *all_well)
{
    struct dataset *dataset = sample->dataset;
    TRY(pass_over_parts(dataset, audit->resources, "sampling records", sample_part, sample, audit->err));
    *all_well = true;
    for (size_t i = 0; i < sample->count; i++) {
        *all_well &= !sample->questions[i].part;
        if (sample->questions[i].part)
            TRY(warn_of_answer(audit, dataset->spec, &sample->questions[i]));
    }
    return FEEDFS_OK;
}

static feedfs_status take_sample(struct audit *audit, struct sample *sample)
{
    struct dataset *dataset = sample->dataset;
    const struct dataset_resources *resources = audit->resources;
    TRY(ask_about_pairs(audit, sample));
    bool has_pairs = sample->count > 0;
    if (serves_any_message(dataset->plan))
        sample->count++; /* the zeroed question */
    if (sample->count == 0 || dataset->part_count == 0)
        return FEEDFS_OK;
    if (has_pairs && (audit->thorough || dataset->bytes <= SMALL_VIEW_BYTES))
        sample->part_records = UINT64_MAX;
    else
        sample->part_records = divide_up(has_pairs ? SAMPLE_PAIRS : SAMPLE_RECORDS, dataset->part_count);

    struct digest key = sample_key(sample);
    void *stored = NULL;
    bool all_well = store_load_table(resources->store, key, &stored, &(size_t){0});
    free(stored);
    if (!all_well) {
        TRY(ask_and_warn(audit, sample, &all_well));
        if (all_well)
            store_save_table(resources->store, key, &all_well, sizeof all_well);
    }
    if (all_well)
        store_note_table(resources->store, key, &all_well, sizeof all_well);
    return FEEDFS_OK;
}

feedfs_status audit_records(struct audit *audit, struct dataset *dataset)
{
    struct sample sample = {.dataset = dataset,
                            .questions = calloc(dataset->spec->tensor_count + 1, sizeof *sample.questions),
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!sample.questions)
        return error_nomem(audit->err);
    feedfs_status status = take_sample(audit, &sample);
    for (size_t i = 0; i < sample.count; i++)
        text_free(&sample.questions[i].fault);
    free(sample.questions);
    return status;
}
