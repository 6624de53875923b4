/* A reader's request, from engine_request until it releases the batch. */
#include <inttypes.h>
#include <semaphore.h>
#include <unistd.h>

#include "fs/engine/state.h"

/* A batch that a reader has is not charged, so that nothing waits for a reader. */
static void add_reference(struct engine *engine, struct batch *batch)
{
    if (batch->references++ == 0) {
        engine->batches.referenced_bytes += batch->slot->capacity;
        batch_charge(batch, 0);
    }
}

static void count_served(struct engine *engine, const struct batch *batch)
{
    engine->stats.batches_served++;
    engine->stats.records_served += batch->contents.list.count;
    engine->stats.bytes_served += batch->contents.layout.bytes;
}

void batch_release(struct batch *batch)
{
    if (!batch)
        return;
    struct engine *engine = LINK_OWNER(batch->owner, struct engine, batches);
    pthread_mutex_lock(&engine->lock);
    if (--batch->references == 0) {
        engine->batches.referenced_bytes -= batch->slot->capacity;
        batch_charge(batch, batch_footprint(batch));
    }
    batch_settle(batch);
    engine_unlock(engine);
}

void engine_finish_batch(struct engine *engine, struct batch *batch)
{
    storage_note_start(source_storage(engine->source));
    struct request *requests = batch->requests;
    bool failed = batch->failed_entry != SIZE_MAX, has_reader = batch_has_reader(batch);
    feedfs_error failure; /* a copy, since a failed batch is discarded */
    batch->state = failed ? BATCH_FAILED : BATCH_READY;
    batch->requests = NULL;
    link_remove(&batch->link);
    batch_end_admission(batch, batch_footprint(batch));
    if (failed) {
        failure = batch->failure;
        batch_forget(batch);
    } else {
        engine->stats.batches_built++;
    }
    uint64_t now = requests ? clock_ns() : 0;
    for (struct request *request = requests; request; request = request->engine.next) {
        request->engine.batch = NULL;
        if (!failed)
            add_reference(engine, batch);
        if (request->engine.is_watch)
            continue;
        stats_count_wait(&engine->stats, request->early ? 0 : now - request->engine.since_ns, now);
        if (failed)
            engine->stats.errors++;
        else
            count_served(engine, batch);
    }
    batch_settle(batch);
    if (!requests)
        return;
    engine_unlock(engine);
    if (failed && has_reader)
        errors_append(engine, "%s/epoch-%" PRIu64 "/%08" PRIu64 ".safetensors: %s",
                      requests->name.view->info.name, requests->name.epoch, requests->name.batch,
                      failure.message);
    for (struct request *request = requests, *next; request; request = next) {
        next = request->engine.next;
        request->done(request, failed ? NULL : batch, failed ? &failure : NULL);
    }
    pthread_mutex_lock(&engine->lock);
}

/* Urgent batches are built in the order in which readers began to wait, so that none starves. */
static void make_urgent(struct engine *engine, struct request *request)
{
    struct batch *batch = request->engine.batch;
    if (!batch_is_urgent(batch))
        batch->sequence = batch->owner->sequence++;
    request->engine.is_urgent = true;
    batch_queue(batch);
    if (batch_has_work(batch) && crew_is_short(engine, batch) && workers_spare(&engine->workers) == 0)
        engine->workers.recalls++;
}

uint64_t engine_request(struct engine *engine, struct request *request)
{
    feedfs_error failure;
    request->engine.batch = NULL;
    if (batch_check_name(request->name, &failure) != FEEDFS_OK) {
        request->done(request, NULL, &failure);
        return 0;
    }
    uint64_t now = clock_ns();
    pthread_mutex_lock(&engine->lock);
    struct batch *batch = batches_obtain(&engine->batches, request->name);
    bool ready = batch && batch->state == BATCH_READY;
    if (ready) {
        add_reference(engine, batch);
        count_served(engine, batch);
    } else if (batch) {
        request->engine = (struct request_state){.next = batch->requests, .batch = batch, .since_ns = now};
        batch->requests = request;
        batch->was_requested = true;
        if (request->is_prefetch)
            batch_queue(batch); /* if it was deferred, it may be admitted now */
        else
            make_urgent(engine, request);
    }
    stats_count_request(&engine->stats, now);
    uint64_t stride = request->no_prefetch ? 0 : streams_follow(&engine->streams, request, ready, now);
    engine_unlock(engine);

    if (ready) {
        request->done(request, batch, NULL);
    } else if (!batch) {
        (void)error_nomem(&failure);
        request->done(request, NULL, &failure);
    }
    return stride;
}

void engine_watch(struct engine *engine, struct request *request)
{
    pthread_mutex_lock(&engine->lock);
    struct batch *batch = batches_find(&engine->batches, request->name);
    bool is_prefetched = batch && batch->holds > 0, ready = is_prefetched && batch->state == BATCH_READY;
    request->engine = (struct request_state){.is_watch = true};
    if (ready) {
        add_reference(engine, batch);
    } else if (is_prefetched) {
        request->engine.batch = batch;
        struct request **last = &batch->requests; /* so that it keeps no reader waiting */
        while (*last)
            last = &(*last)->engine.next;
        *last = request;
    }
    engine_unlock(engine);
    if (ready)
        request->done(request, batch, NULL);
    else if (!is_prefetched)
        request->done(request, NULL, &(feedfs_error){.status = FEEDFS_ERR_RANGE});
}

void engine_hurry(struct engine *engine, struct request *request)
{
    pthread_mutex_lock(&engine->lock);
    if (request->engine.batch)
        make_urgent(engine, request);
    engine_unlock(engine);
}

bool engine_cancel(struct engine *engine, struct request *request)
{
    pthread_mutex_lock(&engine->lock);
    struct batch *batch = request->engine.batch;
    if (batch) {
        struct request **at = &batch->requests;
        while (*at != request)
            at = &(*at)->engine.next;
        *at = request->engine.next;
        request->engine.batch = NULL;
        batch_queue(batch);
    }
    engine_unlock(engine);
    return batch != NULL;
}

void engine_forget_reader(struct engine *engine, uint64_t reader)
{
    pthread_mutex_lock(&engine->lock);
    streams_forget_reader(&engine->streams, reader);
    engine_unlock(engine);
}

#define GIVE_UP_CHECK_NS UINT64_C(100000000)

struct blocking_request {
    struct request request;
    sem_t ended;
    struct batch *batch;
    feedfs_error failure;
};

static void unblock(struct request *request, struct batch *batch, const feedfs_error *err)
{
    struct blocking_request *blocking = (struct blocking_request *)request;
    blocking->batch = batch;
    if (!batch)
        blocking->failure = *err;
    sem_post(&blocking->ended);
}

static void await_end(struct engine *engine, struct blocking_request *blocking)
{
    bool (*is_given_up)(void) = blocking->request.is_given_up;
    for (;;) {
        struct timespec due = timespec_from_ns(clock_read_ns(CLOCK_REALTIME) + GIVE_UP_CHECK_NS);
        if (sem_timedwait(&blocking->ended, &due) == 0)
            return;
        if (is_given_up && is_given_up() && engine_cancel(engine, &blocking->request)) {
            error_format(&blocking->failure, FEEDFS_ERR_STOPPED, 0, "interrupted");
            return;
        }
    }
}

feedfs_status engine_take(struct engine *engine, struct request *request, struct batch **out,
                          feedfs_error *err)
{
    struct blocking_request blocking = {.request = *request};
    blocking.request.done = unblock;
    sem_init(&blocking.ended, 0, 0);
    engine_request(engine, &blocking.request);
    await_end(engine, &blocking);
    sem_destroy(&blocking.ended);
    *out = blocking.batch;
    if (!blocking.batch && err)
        *err = blocking.failure;
    return blocking.failure.status;
}

struct slice batch_bytes(const struct batch *batch)
{
    return (struct slice){batch->slot->bytes, batch->contents.layout.bytes};
}

feedfs_status batch_ticket(const struct batch *batch, int *fd, feedfs_error *err)
{
    return slot_ticket(batch->slot, fd, err);
}

const struct slot *batch_slot(const struct batch *batch)
{
    return batch->slot;
}
