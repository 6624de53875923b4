/* Inflating the first of a view's deferred shards at opening. */
#include "fs/source/matching.h"

struct inflation {
    struct workspace *workspace;
    struct shard_state *state;
};

static feedfs_status complete_locked(struct shard_state *state, struct meter *meter,
                                     struct progress *progress, feedfs_error *err)
{
    pthread_mutex_lock(&state->repair_lock);
    feedfs_status status = shard_complete(state, meter, progress, err);
    pthread_mutex_unlock(&state->repair_lock);
    return status;
}

/* Whoever reads a record meets any other failure again, and names the place. */
static feedfs_status inflate_one(void *context, size_t task, unsigned thread, struct progress *progress,
                                 feedfs_error *err)
{
    (void)task, (void)thread;
    const struct inflation *inflation = context;
    struct loan loan;
    feedfs_status status;
    loan_open(&loan, inflation->workspace, NULL, NULL);
    LOAN_RUN(&loan, status, complete_locked(inflation->state, &loan.meter, progress, err), err);
    loan_repay(&loan);
    return status == FEEDFS_ERR_STOPPED || status == FEEDFS_ERR_NOMEM ? status : FEEDFS_OK;
}

feedfs_status matching_inflate_first(struct source *source, struct candidate *const *chosen, size_t count,
                                     feedfs_error *err)
{
    size_t first = 0;
    while (first < count && chosen[first]->shard->records == 0)
        first++;
    struct shard_state *state = first < count ? chosen[first]->shard->state : NULL;
    if (!state || !state->is_pending || !state->shard.compressed)
        return FEEDFS_OK;
    feedfs_status status =
        parallel_run(&(struct parallel_work){.task = inflate_one,
                                             .context = &(struct inflation){source->options.workspace, state},
                                             .tasks = 1,
                                             .threads = 1,
                                             .reporter = source->options.reporter,
                                             .activity = "inflating",
                                             .total = chosen[first]->size},
                     err);
    if (status == FEEDFS_ERR_NOMEM)
        error_prefix(err, "%s", state->shard.name);
    return status;
}
