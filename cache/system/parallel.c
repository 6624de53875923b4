#include "cache/system/parallel.h"

#include <stdlib.h>

#include "codec/base/text.h"

#define REPORT_EVERY_NS 100000000

struct crew {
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
    struct crew *crew = argument;
    const struct parallel_work *work = crew->work;
    pthread_mutex_lock(&crew->lock);
    unsigned thread = crew->started++;
    while (crew->next_task < work->tasks && crew->failed_task == SIZE_MAX && !crew->progress.stop) {
        size_t index = crew->next_task++;
        pthread_mutex_unlock(&crew->lock);
        feedfs_error failure = {0};
        feedfs_status status = work->task(work->context, index, thread, &crew->progress, &failure);
        pthread_mutex_lock(&crew->lock);
        if (status != FEEDFS_OK && index < crew->failed_task) {
            crew->failed_task = index;
            crew->failure = failure;
            crew->failure.status = status;
        }
    }
    if (--crew->running == 0)
        pthread_cond_signal(&crew->finished);
    pthread_mutex_unlock(&crew->lock);
    return NULL;
}

static bool report(const struct parallel_work *work, uint64_t done)
{
    const struct reporter *reporter = work->reporter;
    return !reporter || !reporter->progress ||
           reporter->progress(reporter->context, work->activity, done, work->total);
}

/* Called with the lock held. Returns whether anything was reported. */
static bool watch(struct crew *crew)
{
    bool reported = false;
    while (crew->running > 0) {
        if (cond_wait_until(&crew->finished, &crew->lock, clock_ns() + REPORT_EVERY_NS))
            continue;
        pthread_mutex_unlock(&crew->lock);
        if (!report(crew->work, min_u64(crew->progress.done, max_u64(crew->work->total, 1) - 1)))
            crew->progress.stop = true;
        reported = true;
        pthread_mutex_lock(&crew->lock);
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
    struct crew crew = {.work = work, .lock = PTHREAD_MUTEX_INITIALIZER, .failed_task = SIZE_MAX};
    cond_init_monotonic(&crew.finished);

    int failure = 0;
    pthread_mutex_lock(&crew.lock);
    while (count < wanted && !(failure = thread_start(&threads[count], "feedfs-scan", run_tasks, &crew)))
        crew.running = ++count;
    bool reported = watch(&crew);
    pthread_mutex_unlock(&crew.lock);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    if (reported)
        report(work, work->total);
    pthread_cond_destroy(&crew.finished);
    free(threads);

    if (count == 0)
        return error_sys(err, failure, "cannot start a thread");
    if (crew.progress.stop)
        return error_set(err, FEEDFS_ERR_STOPPED, "%s was interrupted", work->activity);
    if (crew.failed_task != SIZE_MAX && err)
        *err = crew.failure;
    return crew.failure.status;
}
