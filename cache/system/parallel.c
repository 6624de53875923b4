#include "cache/system/parallel.h"

#include <stdlib.h>

#include "codec/base/text.h"

#define REPORT_EVERY_NS 100000000

struct parallel_state {
    const struct parallel_work *work;
    struct progress progress;
    pthread_mutex_t lock;
    pthread_cond_t finished;
    size_t next_task, failed_task;
    unsigned started, running;
    feedfs_error failure;
};

void reporter_notice(const struct reporter *reporter, const char *format, ...)
{
    if (!reporter || !reporter->notice)
        return;
    struct text raw = {0}, clean = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(&raw, format, args);
    va_end(args);
    text_printable(&clean, text_slice(&raw));
    reporter->notice(reporter->context, text_string(&clean));
    text_free(&clean);
    text_free(&raw);
}

static void *run_tasks(void *argument)
{
    struct parallel_state *state = argument;
    const struct parallel_work *work = state->work;
    pthread_mutex_lock(&state->lock);
    unsigned thread = state->started++;
    while (state->next_task < work->tasks && state->failed_task == SIZE_MAX && !state->progress.stop) {
        size_t index = state->next_task++;
        pthread_mutex_unlock(&state->lock);
        feedfs_error failure = {0};
        feedfs_status status = work->task(work->context, index, thread, &state->progress, &failure);
        pthread_mutex_lock(&state->lock);
        if (status != FEEDFS_OK && index < state->failed_task) {
            state->failed_task = index;
            state->failure = failure;
            state->failure.status = status;
        }
    }
    if (--state->running == 0)
        pthread_cond_signal(&state->finished);
    pthread_mutex_unlock(&state->lock);
    return NULL;
}

bool reporter_progress(const struct reporter *reporter, const char *activity, uint64_t done, uint64_t total)
{
    return !reporter || !reporter->progress || reporter->progress(reporter->context, activity, done, total);
}

/* Called with the lock held. Returns whether anything was reported. */
static bool watch(struct parallel_state *state)
{
    const struct parallel_work *work = state->work;
    bool reported = false;
    while (state->running > 0) {
        if (cond_wait_until(&state->finished, &state->lock, clock_ns() + REPORT_EVERY_NS))
            continue;
        pthread_mutex_unlock(&state->lock);
        uint64_t short_of_total =
            saturating_difference(work->total, 1); /* the total itself means "finished" */
        if (!reporter_progress(work->reporter, work->activity, min_u64(state->progress.done, short_of_total),
                               work->total))
            state->progress.stop = true;
        reported = true;
        pthread_mutex_lock(&state->lock);
    }
    return reported;
}

feedfs_status parallel_run(const struct parallel_work *work, feedfs_error *err)
{
    if (work->tasks == 0)
        return FEEDFS_OK;
    size_t wanted = min_u64(max_u64(work->threads, 1), work->tasks), count = 0;
    pthread_t *threads = calloc(wanted, sizeof *threads);
    if (!threads)
        return error_nomem(err);
    struct parallel_state state = {.work = work, .lock = PTHREAD_MUTEX_INITIALIZER, .failed_task = SIZE_MAX};
    cond_init_monotonic(&state.finished);

    int failure = 0;
    pthread_mutex_lock(&state.lock);
    while (count < wanted && !(failure = thread_start(&threads[count], "feedfs-scan", run_tasks, &state)))
        state.running = ++count;
    bool reported = watch(&state);
    pthread_mutex_unlock(&state.lock);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    if (reported)
        reporter_progress(work->reporter, work->activity, work->total, work->total);
    pthread_cond_destroy(&state.finished);
    free(threads);

    if (count == 0)
        return error_sys(err, failure, "cannot start a thread");
    if (state.progress.stop)
        return error_set(err, FEEDFS_ERR_STOPPED, "%s was interrupted", work->activity);
    if (state.failed_task != SIZE_MAX && err)
        *err = state.failure;
    return state.failure.status;
}
