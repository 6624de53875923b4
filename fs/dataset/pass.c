#include "fs/dataset/pass.h"

#include <stdlib.h>

#include "codec/plan/record.h"
#include "codec/record/frame.h"

#define REPORT_EVERY_BYTES (256 << 10)

struct scan {
    struct dataset *dataset;
    struct source *source;
    struct scanner *scanners;
    scan_task *task;
    void *context;
};

static void shed(void *owner)
{
    struct scanner *scanner = owner;
    reader_shed(scanner->reader);
    run_release(&scanner->run);
}

static feedfs_status scan_one(void *context, size_t index, unsigned thread, struct progress *progress,
                              feedfs_error *err)
{
    struct scan *scan = context;
    struct scanner *scanner = &scan->scanners[thread];
    if (!scanner->reader) {
        if (!(scanner->reader = reader_new(scan->source)))
            return error_nomem(err);
        loan_open(&scanner->loan, source_workspace(scan->source), shed, scanner);
        reader_set_meter(scanner->reader, &scanner->loan.meter);
        scanner->run.scratch.meter = &scanner->loan.meter;
    }
    scanner->run.err = err;
    scanner->progress = progress;
    feedfs_status status;
    LOAN_RUN(&scanner->loan, status, scan->task(scan->context, &scan->dataset->parts[index], scanner), err);
    loan_repay(&scanner->loan);
    return status;
}

feedfs_status scan_parts(struct dataset *dataset, const struct dataset_context *context, const char *activity,
                         scan_task *task, void *task_state, feedfs_error *err)
{
    struct scanner *scanners = aligned_alloc(_Alignof(struct scanner), context->threads * sizeof *scanners);
    if (!scanners)
        return error_nomem(err);
    for (unsigned i = 0; i < context->threads; i++)
        scanners[i] = (struct scanner){.run.kernels = kernels_best()};
    struct scan scan = {dataset, context->source, scanners, task, task_state};
    feedfs_status status =
        parallel_run(&(struct parallel_work){scan_one, &scan, dataset->part_count, context->threads,
                                             context->reporter, activity, dataset->bytes},
                     err);
    for (unsigned i = 0; i < context->threads; i++) {
        reader_free(scanners[i].reader);
        run_release(&scanners[i].run);
    }
    free(scanners);
    return status;
}

feedfs_status scanner_read(struct scanner *scanner, const struct part *part, uint64_t record,
                           struct slice *bytes)
{
    if (UNLIKELY(scanner->unreported >= REPORT_EVERY_BYTES)) {
        if (!progress_add(scanner->progress, scanner->unreported))
            return error_set(scanner->run.err, FEEDFS_ERR_STOPPED, "interrupted");
        scanner->unreported = 0;
    }
    arena_reset(&scanner->run.scratch);
    TRY(reader_read(scanner->reader, part->shard, record, part->first + part->count - record - 1, bytes,
                    scanner->run.err));
    scanner->unreported += bytes->size + FRAME_BYTES;
    return FEEDFS_OK;
}

void scanner_pass_over(struct scanner *scanner, const struct part *part)
{
    progress_add(scanner->progress, part->shard->bytes / part->shard->records * part->count);
}

static feedfs_status inspect(struct scanner *scanner, const struct plan *plan, const struct part *part,
                             uint64_t record, bool thorough, bool *kept, uint32_t *extents)
{
    struct slice bytes;
    TRY(scanner_read(scanner, part, record, &bytes));
    return record_inspect(plan, bytes, part->shard_start + record, thorough, kept, extents, &scanner->run);
}

feedfs_status scanner_inspect(struct scanner *scanner, const struct plan *plan, const struct part *part,
                              uint64_t record, bool thorough, bool *kept, uint32_t *extents)
{
    feedfs_status status;
    LOAN_RUN(&scanner->loan, status, inspect(scanner, plan, part, record, thorough, kept, extents),
             scanner->run.err);
    if (UNLIKELY(status != FEEDFS_OK))
        shard_blame(part->shard, record, scanner->run.err);
    return status;
}
