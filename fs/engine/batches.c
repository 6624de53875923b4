/* The life of a batch: asked for or prefetched, built once, handed out, kept a little, and dropped. */
#include <inttypes.h>
#include <semaphore.h>
#include <stdlib.h>

#include "fs/engine/admission.h"

/* Libraries open a file twice, and readers trail each other. But the fewer slots go round, the more of them
 * stay in the CPU's caches. */
#define RETIRED_BYTES (4 << 20)
#define RETIRED_BATCHES 32

static struct batch **bucket_of(struct engine *engine, struct batch_name name)
{
    uint64_t hash = random_derive((uintptr_t)name.view + name.epoch, name.batch);
    return &engine->buckets[hash % BATCH_BUCKETS];
}

static void unlist(struct batch *batch)
{
    struct batch **at = bucket_of(batch->engine, batch->name);
    while (*at && *at != batch)
        at = &(*at)->next_in_bucket;
    if (*at)
        *at = batch->next_in_bucket;
}

static uint64_t footprint(const struct batch *batch)
{
    return (batch->slot ? batch->slot->capacity : 0) + batch->meter.used;
}

/* An unused batch keeps its arena for the next, as far as a small part of the slots' share goes. */
static void discard(struct batch *batch)
{
    struct engine *engine = batch->engine;
    unlist(batch);
    if (batch->slot)
        slot_give_back(&engine->slots, batch->slot);
    link_remove(&batch->link);
    link_insert_before(engine->unused.next, &batch->link);
    if (engine->unused_bytes + batch->meter.used > engine->memory.slots / 8)
        arena_free(&batch->memory);
    engine->unused_bytes += batch->meter.used;
    admission_charge(batch, 0);
}

static bool is_retired(const struct batch *batch)
{
    return batch->state == BATCH_READY && !link_is_alone(&batch->link);
}

static void unretire(struct batch *batch)
{
    link_remove(&batch->link);
    batch->engine->retired_count--;
    batch->engine->retired_bytes -= batch->slot->capacity;
}

void batches_drop_retired(struct engine *engine)
{
    struct batch *oldest = LINK_OWNER(engine->retired.next, struct batch, link);
    unretire(oldest);
    discard(oldest);
}

void batches_trim(struct engine *engine, uint64_t wanted)
{
    uint64_t taken = min_u64(engine->memory.slots, engine->prefetch_bytes + wanted);
    uint64_t room = engine->memory.slots - taken;
    while (engine->retired_bytes > room || engine->retired_count > RETIRED_BATCHES ||
           (engine->retired_count > 1 && engine->retired_bytes > RETIRED_BYTES))
        batches_drop_retired(engine);
}

void batches_settle(struct batch *batch)
{
    struct engine *engine = batch->engine;
    if (batch->references || batch->holds || batch->waiting)
        return;
    if (batch->state == BATCH_FAILED || (batch->state == BATCH_QUEUED && !batch->asked_for)) {
        discard(batch);
    } else if (batch->state == BATCH_READY) {
        link_insert_before(&engine->retired, &batch->link);
        engine->retired_count++;
        engine->retired_bytes += batch->slot->capacity;
        batches_trim(engine, 0);
    }
}

void batches_queue(struct batch *batch)
{
    struct engine *engine = batch->engine;
    if (batch->state != BATCH_QUEUED &&
        (batch->state != BATCH_FILLING || batch->next_entry == batch->contents.list.count))
        return;
    struct link *queue = batch->waiting ? &engine->urgent : &engine->ahead, *place = queue;
    link_remove(&batch->link);
    while (place->previous != queue &&
           LINK_OWNER(place->previous, struct batch, link)->sequence > batch->sequence)
        place = place->previous;
    link_insert_before(place, &batch->link);
}

static struct batch *new_batch(struct engine *engine, struct batch_name name)
{
    struct arena memory = {0};
    struct meter meter = METER_UNLIMITED;
    struct batch *batch;
    if (link_is_alone(&engine->unused)) {
        if (!(batch = malloc(sizeof *batch)))
            return NULL;
    } else {
        batch = LINK_OWNER(engine->unused.next, struct batch, link);
        link_remove(&batch->link);
        memory = batch->memory;
        meter = batch->meter;
        engine->unused_bytes -= meter.used;
    }
    struct batch **bucket = bucket_of(engine, name);
    *batch = (struct batch){.engine = engine,
                            .name = name,
                            .sequence = engine->sequence++,
                            .next_in_bucket = *bucket,
                            .memory = memory,
                            .meter = meter,
                            .failed_entry = SIZE_MAX};
    batch->memory.meter = &batch->meter;
    *bucket = batch;
    link_init(&batch->link);
    batches_queue(batch);
    return batch;
}

struct batch *batches_obtain(struct engine *engine, struct batch_name name)
{
    struct batch *batch = *bucket_of(engine, name);
    while (batch && !batch_name_equal(batch->name, name))
        batch = batch->next_in_bucket;
    if (batch && is_retired(batch))
        unretire(batch);
    return batch ? batch : new_batch(engine, name);
}

static void refer(struct batch *batch)
{
    struct engine *engine = batch->engine;
    if (batch->references++ == 0) {
        engine->referenced_bytes += batch->slot->capacity;
        admission_charge(batch, 0);
    }
    engine->counts.batches_served++;
    engine->counts.records_served += batch->contents.list.count;
    engine->counts.bytes_served += batch->contents.layout.bytes;
}

void batch_release(struct batch *batch)
{
    if (!batch)
        return;
    struct engine *engine = batch->engine;
    pthread_mutex_lock(&engine->lock);
    if (--batch->references == 0) {
        engine->referenced_bytes -= batch->slot->capacity;
        admission_charge(batch, footprint(batch));
    }
    batches_settle(batch);
    pthread_mutex_unlock(&engine->lock);
}

/* A failure is not remembered: the next request builds the batch again. */
void batches_finish(struct batch *batch)
{
    struct engine *engine = batch->engine;
    struct request *waiting = batch->waiting;
    bool failed = batch->failed_entry != SIZE_MAX;
    feedfs_error failure;
    batch->state = failed ? BATCH_FAILED : BATCH_READY;
    batch->waiting = NULL;
    link_remove(&batch->link);
    admission_end(batch, footprint(batch));
    engine->counts.batches_built += !failed;
    if (failed) {
        failure = batch->failure;
        unlist(batch);
        if (waiting)
            errors_append(engine, "%s/epoch-%" PRIu64 "/%08" PRIu64 ".safetensors: %s",
                          batch->name.view->info.name, batch->name.epoch, batch->name.batch, failure.message);
    }
    uint64_t now = waiting ? clock_ns() : 0;
    for (struct request *request = waiting; request; request = request->engine.next) {
        request->engine.batch = NULL;
        stats_count_wait(engine, request->early ? 0 : now - request->engine.since_ns, now);
        engine->counts.errors += failed;
        if (!failed)
            refer(batch);
    }
    batches_settle(batch);
    if (!waiting)
        return;
    pthread_mutex_unlock(&engine->lock);
    for (struct request *request = waiting, *next; request; request = next) {
        next = request->engine.next;
        request->done(request, failed ? NULL : batch, failed ? &failure : NULL);
    }
    pthread_mutex_lock(&engine->lock);
}

void engine_request(struct engine *engine, struct request *request)
{
    feedfs_error failure;
    request->engine.batch = NULL;
    if (batch_check_name(request->name, &failure) != FEEDFS_OK) {
        request->done(request, NULL, &failure);
        return;
    }
    uint64_t now = clock_ns();
    pthread_mutex_lock(&engine->lock);
    struct batch *batch = batches_obtain(engine, request->name);
    bool ready = batch && batch->state == BATCH_READY;
    if (ready) {
        refer(batch);
    } else if (batch) {
        request->engine.next = batch->waiting;
        request->engine.batch = batch;
        request->engine.since_ns = now;
        if (!batch->waiting) /* in the order of asking, so that no reader starves */
            batch->sequence = engine->sequence++;
        batch->waiting = request;
        batch->asked_for = true;
        batches_queue(batch);
    }
    stats_count_request(engine, now);
    if (!request->no_prefetch)
        streams_follow(engine, request, ready, now);
    bool wake =
        engine->idle_workers > 0 && !(link_is_alone(&engine->urgent) && link_is_alone(&engine->ahead));
    pthread_mutex_unlock(&engine->lock);

    if (wake)
        pthread_cond_signal(&engine->work_arrived);
    if (ready) {
        request->done(request, batch, NULL);
    } else if (!batch) {
        (void)error_nomem(&failure);
        request->done(request, NULL, &failure);
    }
}

bool engine_cancel(struct engine *engine, struct request *request)
{
    pthread_mutex_lock(&engine->lock);
    struct batch *batch = request->engine.batch;
    if (batch) {
        struct request **at = &batch->waiting;
        while (*at != request)
            at = &(*at)->engine.next;
        *at = request->engine.next;
        request->engine.batch = NULL;
        batches_queue(batch);
    }
    pthread_mutex_unlock(&engine->lock);
    return batch != NULL;
}

struct taking {
    struct request request;
    sem_t ended;
    struct batch *batch;
    feedfs_error failure;
};

static void taken(struct request *request, struct batch *batch, const feedfs_error *err)
{
    struct taking *taking = (struct taking *)request;
    taking->batch = batch;
    if (!batch)
        taking->failure = *err;
    sem_post(&taking->ended);
}

feedfs_status engine_take(struct engine *engine, struct request *request, struct batch **out,
                          feedfs_error *err)
{
    struct taking taking = {.request = *request};
    taking.request.done = taken;
    sem_init(&taking.ended, 0, 0);
    engine_request(engine, &taking.request);
    while (sem_wait(&taking.ended) != 0) {
    }
    sem_destroy(&taking.ended);
    *out = taking.batch;
    if (!taking.batch && err)
        *err = taking.failure;
    return taking.failure.status;
}

struct slice batch_bytes(const struct batch *batch)
{
    return (struct slice){batch->slot->bytes, batch->contents.layout.bytes};
}

feedfs_status batch_ticket(const struct batch *batch, int *fd, feedfs_error *err)
{
    return slot_ticket(batch->slot, fd, err);
}

struct batch_slot batch_slot(const struct batch *batch)
{
    return (struct batch_slot){batch->slot->id, batch->slot->capacity, batch->slot->anchor};
}

void batches_free_all(struct engine *engine)
{
    for (size_t i = 0; i < engine->stream_count; i++)
        stream_drop_ahead(engine, &engine->streams[i], engine->streams[i].ahead_count);
    for (size_t i = 0; i < BATCH_BUCKETS; i++) {
        while (engine->buckets[i])
            discard(engine->buckets[i]);
    }
    for (struct link *at = engine->unused.next, *next; at != &engine->unused; at = next) {
        struct batch *batch = LINK_OWNER(at, struct batch, link);
        next = at->next;
        arena_free(&batch->memory);
        free(batch);
    }
}
