#include "fs/dataset/pass.h"

#include <stdlib.h>

#include "codec/plan/record.h"
#include "codec/record/frame.h"

#define REPORT_EVERY_BYTES (256 << 10)

struct pass {
    struct dataset *dataset;
    struct source *source;
    struct pass_thread *threads;
    pass_task *task;
    void *task_state;
};

static void shed(void *owner)
{
    struct pass_thread *thread = owner;
    reader_shed(thread->reader);
    run_release(&thread->run);
}

static feedfs_status run_part(const struct pass *pass, struct part *part, struct pass_thread *thread,
                              feedfs_error *err)
{
    if (!thread->reader) {
        if (!(thread->reader = source_new_reader(pass->source, &thread->loan.meter)))
            return error_nomem(err);
        loan_open(&thread->loan, source_workspace(pass->source), shed, thread);
        thread->run.scratch.meter = &thread->loan.meter;
    }
    thread->run.err = err;
    reader_watch(thread->reader, thread->progress);
    feedfs_status status;
    LOAN_RUN(&thread->loan, status, pass->task(pass->task_state, part, thread), err);
    loan_repay(&thread->loan);
    return status;
}

static feedfs_status run_task(void *state, size_t index, unsigned thread, struct progress *progress,
                              feedfs_error *err)
{
    struct pass *pass = state;
    pass->threads[thread].progress = progress;
    return run_part(pass, &pass->dataset->parts[index], &pass->threads[thread], err);
}

feedfs_status pass_over_shard(struct source *source, struct shard *shard, pass_task *task, void *task_state,
                              feedfs_error *err)
{
    struct pass pass = {.source = source, .task = task, .task_state = task_state};
    struct pass_thread thread = {.run.kernels = kernels_best()};
    feedfs_status status = FEEDFS_OK;
    for (uint64_t first = 0, most = part_records(shard); first < shard->records && status == FEEDFS_OK;
         first += most) {
        struct part part = {.shard = shard, .first = first, .count = min_u64(most, shard->records - first)};
        status = run_part(&pass, &part, &thread, err);
    }
    reader_free(thread.reader);
    run_release(&thread.run);
    return status;
}

feedfs_status pass_over_parts(struct dataset *dataset, const struct dataset_resources *resources,
                              const char *activity, pass_task *task, void *task_state, feedfs_error *err)
{
    struct pass_thread *threads =
        aligned_alloc(_Alignof(struct pass_thread), resources->threads * sizeof *threads);
    if (!threads)
        return error_nomem(err);
    for (unsigned i = 0; i < resources->threads; i++)
        threads[i] = (struct pass_thread){.run.kernels = kernels_best()};
    struct pass pass = {dataset, resources->source, threads, task, task_state};
    feedfs_status status =
        parallel_run(&(struct parallel_work){run_task, &pass, dataset->part_count, resources->threads,
                                             resources->reporter, activity, dataset->bytes},
                     err);
    for (unsigned i = 0; i < resources->threads; i++) {
        reader_free(threads[i].reader);
        run_release(&threads[i].run);
    }
    free(threads);
    return status;
}

feedfs_status pass_read(struct pass_thread *thread, const struct part *part, uint64_t record,
                        struct slice *bytes)
{
    if (UNLIKELY(thread->unreported >= REPORT_EVERY_BYTES)) {
        if (!progress_add(thread->progress, thread->unreported))
            return error_set(thread->run.err, FEEDFS_ERR_STOPPED, "interrupted");
        thread->unreported = 0;
    }
    arena_reset(&thread->run.scratch);
    TRY(reader_read(thread->reader, part->shard, record, part->first + part->count - record - 1, bytes,
                    thread->run.err));
    thread->unreported += bytes->size + FRAME_BYTES;
    return FEEDFS_OK;
}

void pass_skip_part(struct pass_thread *thread, const struct part *part)
{
    progress_add(thread->progress, part->shard->bytes / part->shard->records * part->count);
}

static feedfs_status inspect(struct pass_thread *thread, const struct plan *plan, const struct part *part,
                             uint64_t record, bool thorough, bool *kept, uint32_t *extents)
{
    struct slice bytes;
    TRY(pass_read(thread, part, record, &bytes));
    return record_inspect(plan, bytes, part->shard_start + record, thorough, kept, extents, &thread->run);
}

feedfs_status pass_inspect(struct pass_thread *thread, const struct plan *plan, const struct part *part,
                           uint64_t record, bool thorough, bool *kept, uint32_t *extents)
{
    feedfs_status status;
    LOAN_RUN(&thread->loan, status, inspect(thread, plan, part, record, thorough, kept, extents),
             thread->run.err);
    if (UNLIKELY(status != FEEDFS_OK))
        shard_blame(part->shard, record, thread->run.err);
    return status;
}
