/* Reads a dataset's records in order, a part at a time on each thread. */
#ifndef FEEDFS_FS_DATASET_PASS_H
#define FEEDFS_FS_DATASET_PASS_H

#include "fs/dataset/dataset.h"

/* One thread's tools. */
struct pass_thread {
    _Alignas(128) struct reader *reader;
    struct run run;   /* its error is the task's */
    struct loan loan; /* on the memory of the reader and the run */
    struct progress *progress;
    uint64_t unreported; /* bytes read since progress was last added */
};

/* A task that fails because memory was denied to it is run again. */
typedef feedfs_status pass_task(void *state, struct part *part, struct pass_thread *thread);

feedfs_status pass_over_parts(struct dataset *dataset, const struct dataset_resources *resources,
                              const char *activity, pass_task *task, void *task_state, feedfs_error *err);

/* The same on the calling thread, for a shard that is in no dataset yet. */
feedfs_status pass_over_shard(struct source *source, struct shard *shard, pass_task *task, void *task_state,
                              feedfs_error *err);

/* Also resets the scratch memory and reports progress, so it may give FEEDFS_ERR_STOPPED. */
feedfs_status pass_read(struct pass_thread *thread, const struct part *part, uint64_t record,
                        struct slice *bytes);

/* The part, cut short `count` records from `record` on, so that pass_read takes no more. */
static inline struct part part_until(const struct part *part, uint64_t record, uint64_t count)
{
    struct part start = *part;
    start.count = min_u64(part->count, record - part->first + count);
    return start;
}

/* Reports the progress of a task that has no need to read its part. */
void pass_skip_part(struct pass_thread *thread, const struct part *part);

/* Reads the record and gives it to record_inspect. An error names the record. */
feedfs_status pass_inspect(struct pass_thread *thread, const struct plan *plan, const struct part *part,
                           uint64_t record, bool thorough, bool *kept, uint32_t *extents);

#endif
