#include "fs/engine/check.h"

#include "codec/base/vector.h"
#include "fs/dataset/pass.h"
#include "fs/engine/state.h"

/* A bad record, or the end of a shard, which has a message only if the shard is damaged there. */
struct note {
    const struct shard *shard;
    uint64_t record;
    const struct dataset *dataset;
    const char *message;
};

struct checker {
    const struct dataset *dataset;
    pthread_mutex_t lock;
    VECTOR(struct note) notes;
    struct arena messages;
    _Atomic uint64_t kept, total_length; /* of this dataset, as its record tables would count them */
};

static feedfs_status add_note(struct checker *checker, const struct shard *shard, uint64_t record,
                              const char *message, feedfs_error *err)
{
    pthread_mutex_lock(&checker->lock);
    struct note note = {shard, record, checker->dataset,
                        message ? arena_copy(&checker->messages, message, strlen(message)) : NULL};
    bool failed = !vector_push(&checker->notes, note) || (message && !note.message);
    pthread_mutex_unlock(&checker->lock);
    return failed ? error_nomem(err) : FEEDFS_OK;
}

static feedfs_status check_part(void *state, struct part *part, struct pass_thread *thread)
{
    struct checker *checker = state;
    const struct plan *plan = checker->dataset->plan;
    feedfs_error *err = thread->run.err;
    uint32_t *extents = calloc(plan->extent_count + 1, sizeof *extents);
    feedfs_status status = extents ? FEEDFS_OK : error_nomem(err);
    uint64_t kept_count = 0, total_length = 0;
    for (uint64_t record = part->first; status == FEEDFS_OK && record < part->first + part->count; record++) {
        bool kept;
        status = pass_inspect(thread, plan, part, record, true, &kept, extents);
        bool is_good = status == FEEDFS_OK;
        if (is_good ? kept : !plan->view->skip_errors) {
            kept_count++;
            total_length += is_good ? packed_values(plan, extents) : 1;
        }
        if (status == FEEDFS_ERR_DATA)
            status = add_note(checker, part->shard, record, err->message, err);
    }
    checker->kept += kept_count;
    checker->total_length += total_length;
    free(extents);
    return status;
}

static void warn_if_empty(const struct engine *engine, const struct dataset *dataset)
{
    struct order order;
    order_init(&order, dataset, dataset->spec->batch_size, dataset->spec->seed);
    order_warn_if_empty(&order, engine->resources.reporter);
}

/* Some faults of a spec, such as an empty source, show only in the tables of records that are all good. */
static feedfs_status check_groundwork(const struct checker *checker, struct engine *engine, feedfs_error *err)
{
    const struct dataset *end = engine->datasets + engine->spec->view_count;
    bool is_needed = false, has_findings = false;
    for (const struct dataset *dataset = engine->datasets; dataset < end; dataset++)
        is_needed |= dataset->spec && order_needs_groundwork(dataset->spec);
    for (size_t i = 0; i < checker->notes.count; i++)
        has_findings |= checker->notes.items[i].message != NULL;
    if (!is_needed || has_findings)
        return FEEDFS_OK;
    TRY(engine_select_records(engine, err));
    for (const struct dataset *dataset = engine->datasets; dataset < end; dataset++) {
        if (dataset->groundwork)
            warn_if_empty(engine, dataset);
    }
    return FEEDFS_OK;
}

static feedfs_status check_views(struct checker *checker, struct engine *engine, feedfs_error *err)
{
    for (size_t i = 0; i < engine->leaf_count; i++) {
        struct dataset *dataset = engine->leaves[i];
        checker->dataset = dataset;
        checker->kept = checker->total_length = 0;
        TRY(pass_over_parts(dataset, &engine->resources, "checking records", check_part, checker, err));
        if (!order_needs_groundwork(dataset->spec)) {
            struct dataset counted = *dataset; /* as dataset_select would leave it */
            counted.kept = checker->kept;
            counted.total_length = checker->total_length;
            warn_if_empty(engine, &counted);
        }
        for (size_t s = 0; s < dataset->shards.count; s++) {
            const struct shard *shard = dataset->shards.shards[s];
            TRY(add_note(checker, shard, shard->records, shard->damage ? shard->damage->message : NULL, err));
        }
    }
    return check_groundwork(checker, engine, err);
}

static int compare_notes(const void *left, const void *right)
{
    const struct note *a = left, *b = right;
    if (a->shard != b->shard)
        return strcmp(a->shard->name, b->shard->name);
    if (a->record != b->record)
        return a->record < b->record ? -1 : 1;
    return (a->dataset > b->dataset) - (a->dataset < b->dataset);
}

static void report(struct note *notes, size_t count, finding_visitor *visit, void *context,
                   struct check_totals *totals)
{
    qsort(notes, count, sizeof *notes, compare_notes);
    for (const struct note *note = notes; note < notes + count; note++) {
        const struct shard *shard = note->shard;
        if (note > notes && note[-1].shard == shard && note[-1].record == note->record)
            continue;
        bool at_end = note->record == shard->records;
        totals->shards += at_end;
        totals->records += at_end ? shard->records : 0;
        if (!note->message)
            continue;
        totals->findings++;
        uint64_t offset = at_end ? shard->bytes : shard_record_offset(shard, note->record);
        visit(context, &(struct finding){shard->name, note->record, offset, note->dataset->spec->name,
                                         note->message, at_end});
    }
}

feedfs_status engine_check(const struct engine_options *options, finding_visitor *visit, void *context,
                           struct check_totals *totals, feedfs_error *err)
{
    struct engine *engine;
    struct checker checker = {.lock = PTHREAD_MUTEX_INITIALIZER};
    *totals = (struct check_totals){0};
    TRY(engine_open_for(&engine, options, USE_CHECKING, err));
    feedfs_status status = check_views(&checker, engine, err);
    if (status == FEEDFS_OK && checker.notes.count > 0)
        report(checker.notes.items, checker.notes.count, visit, context, totals);
    vector_free(&checker.notes);
    arena_free(&checker.messages);
    engine_close(engine);
    return status;
}
