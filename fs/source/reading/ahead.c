/* Locks: `lock` guards the lists and the threads. Each shard belongs to one *stripe*, whose lock is taken
 * second and guards the shard's span set and the state of its spans. Whoever removes a span from its set
 * frees it. */
#include "fs/source/reading/ahead.h"

#include <stdlib.h>
#include <unistd.h>

#define SPAN_BYTES ((uint64_t)1 << 20)
#define GUESS_BYTES ((uint64_t)32 << 10)
#define GUESSES 8192
#define AROUND_BYTES ((uint64_t)128 << 10)
#define MOST_THREADS 64
#define MOST_SPANS 65536
#define STRIPES 64
#define DEFERRED_RUNS 48 /* a little over two shuffle windows */
#define PROBES 3

/* A span that nobody touches is evicted after the first time if memory is full and some of it was read, after
 * the second if memory is half full, and after the third in any case. */
#define PARTLY_READ_IDLE_NS UINT64_C(50000000)
#define CROWDED_IDLE_NS UINT64_C(5000000000)
#define MOST_IDLE_NS UINT64_C(60000000000)

struct stripe {
    _Alignas(64) pthread_mutex_t lock;
    pthread_cond_t loaded;
};

struct ahead {
    struct pace pace;
    struct shard_context *shared;
    struct stripe stripes[STRIPES];
    pthread_mutex_t lock;
    pthread_cond_t queued;
    _Atomic uint64_t held; /* bytes */
    struct link spans;     /* all that are in a set, oldest first */
    struct link queue;     /* those that no thread has begun to read */
    _Atomic size_t span_count;
    size_t queue_length;
    struct record_run deferred[DEFERRED_RUNS]; /* the last that were announced while the storage was quick */
    size_t deferred_count;
    pthread_t threads[MOST_THREADS];
    unsigned thread_count, idle_threads;
    bool stopping;

    /* For each stretch of a file, what to add to an offset to reach its bytes in a span. An entry may be
     * stale or another's, which does a CPU prefetch no harm. */
    _Atomic uintptr_t guesses[GUESSES];
};

struct ahead *ahead_new(struct shard_context *shared)
{
    struct ahead *ahead = aligned_alloc(_Alignof(struct ahead), sizeof *ahead);
    if (!ahead)
        return NULL;
    memset(ahead, 0, sizeof *ahead);
    ahead->shared = shared;
    for (size_t i = 0; i < STRIPES; i++) {
        pthread_mutex_init(&ahead->stripes[i].lock, NULL);
        pthread_cond_init(&ahead->stripes[i].loaded, NULL);
    }
    pthread_mutex_init(&ahead->lock, NULL);
    cond_init_monotonic(&ahead->queued);
    link_init(&ahead->spans);
    link_init(&ahead->queue);
    return ahead;
}

const struct pace *ahead_pace(const struct ahead *ahead)
{
    return &ahead->pace;
}

static struct stripe *stripe_of(struct ahead *ahead, const struct shard *shard)
{
    return &ahead->stripes[shard->state->header.key.low % STRIPES];
}

static struct record_run first_gap(struct ahead *ahead, struct record_run run, bool owe)
{
    struct stripe *stripe = stripe_of(ahead, run.shard);
    pthread_mutex_lock(&stripe->lock);
    run = span_set_gap(&run.shard->state->spans, run, owe);
    pthread_mutex_unlock(&stripe->lock);
    return run;
}

/* Spans may have the source's budget, less what its indexes may need and its mapped shards have taken. */
static uint64_t room(const struct ahead *ahead)
{
    const struct shard_context *shared = ahead->shared;
    uint64_t for_indexes = min_u64(shared->index_bytes, shared->mapped_indexes.limit);
    return saturating_difference(shared->memory->limit, for_indexes + shared->mapped_shards.used);
}

bool ahead_wants_more(const struct ahead *ahead)
{
    return ahead->held < room(ahead) / 2 && ahead->span_count < MOST_SPANS / 2;
}

static bool charge(struct ahead *ahead, uint64_t bytes, uint64_t most)
{
    if (ahead->held + bytes > most || !budget_take(ahead->shared->memory, bytes))
        return false;
    ahead->held += bytes;
    return true;
}

static void refund(struct ahead *ahead, uint64_t bytes)
{
    budget_give(ahead->shared->memory, bytes);
    ahead->held -= bytes;
}

static void discard(struct ahead *ahead, struct span *span)
{
    uint64_t charged = span->charged;
    span_free(span);
    refund(ahead, charged);
}

static void unlist(struct ahead *ahead, struct span *span)
{
    link_remove(&span->by_age);
    ahead->span_count--;
}

/* For a span that the caller has removed from its set, holding no lock. */
static void retire(struct ahead *ahead, struct span *span)
{
    pthread_mutex_lock(&ahead->lock);
    unlist(ahead, span);
    pthread_mutex_unlock(&ahead->lock);
    discard(ahead, span);
}

/* Evicts the oldest span if it has been idle. Other ranks or the sample cache may serve some of a span's
 * records, so not every span is used up. */
static bool evict_oldest(struct ahead *ahead, uint64_t idle_if_begun_ns, uint64_t idle_ns)
{
    if (link_is_alone(&ahead->spans))
        return false;
    struct span *span = LINK_OWNER(ahead->spans.next, struct span, by_age);
    struct stripe *stripe = stripe_of(ahead, span->run.shard);
    pthread_mutex_lock(&stripe->lock);
    bool stale = span->state == SPAN_READY &&
                 clock_ns() - span->touched_ns >= (span->taken ? idle_if_begun_ns : idle_ns);
    if (stale)
        span_set_remove(span);
    pthread_mutex_unlock(&stripe->lock);
    if (stale) {
        unlist(ahead, span);
        discard(ahead, span);
    }
    return stale;
}

void ahead_observe(struct ahead *ahead, struct read_timer *timer, uint64_t bytes)
{
    if (!read_timer_stop(timer, &ahead->pace, bytes))
        return;
    struct record_run runs[DEFERRED_RUNS];
    pthread_mutex_lock(&ahead->lock);
    size_t end = ahead->deferred_count;
    memcpy(runs, ahead->deferred, sizeof runs);
    ahead->deferred_count = 0;
    pthread_mutex_unlock(&ahead->lock);
    for (size_t i = saturating_difference(end, DEFERRED_RUNS); i < end; i++)
        ahead_announce(ahead, runs[i % DEFERRED_RUNS], false);
}

static size_t guess_slot(const struct shard *shard, uint64_t offset)
{
    return (shard->state->header.key.high + offset / GUESS_BYTES) % GUESSES;
}

uintptr_t ahead_guess(const struct ahead *ahead, const struct shard *shard, uint64_t offset)
{
    return atomic_load_explicit(&ahead->guesses[guess_slot(shard, offset)], memory_order_relaxed) + offset;
}

static bool fill(struct ahead *ahead, struct span *span, struct read_timer *timer)
{
    if (!span_locate(span))
        return false;
    uint64_t needed = span->size + sizeof *span;
    if (needed > span->charged && !charge(ahead, needed - span->charged, room(ahead)))
        return false;
    span->charged = max_u64(span->charged, needed);
    if (!span_allocate(span))
        return false;
    struct shard_state *state = span->run.shard->state;
    read_timer_start(timer, &ahead->pace);
    /* A mapped shard stays in memory, so the neighbours that the same wait brings in are not wasted. */
    if (span->run.count == 1 && state->mappable && lazy_file_map(&state->data))
        lazy_file_hint(&state->data, span->offset / AROUND_BYTES * AROUND_BYTES, AROUND_BYTES);
    ssize_t got = lazy_file_read(&state->data, span->bytes, span->size, span->offset);
    ahead_observe(ahead, timer, span->size);
    for (uint64_t at = span->offset; at < span->offset + span->size; at += GUESS_BYTES)
        ahead->guesses[guess_slot(span->run.shard, at)] = (uintptr_t)span->bytes - span->offset;
    return got == (ssize_t)span->size;
}

/* After a failure the span is dropped. The reader then reads the record itself, and reports the error. */
static void load(struct ahead *ahead, struct span *span, struct read_timer *timer)
{
    if (span->state == SPAN_HINT) {
        if (span_locate(span))
            lazy_file_hint(&span->run.shard->state->data, span->offset, span->size);
        free(span);
        return;
    }
    bool filled = fill(ahead, span, timer);
    struct stripe *stripe = stripe_of(ahead, span->run.shard);
    pthread_mutex_lock(&stripe->lock);
    span->state = SPAN_READY;
    span->touched_ns = clock_ns();
    if (!filled)
        span_set_remove(span);
    pthread_mutex_unlock(&stripe->lock);
    pthread_cond_broadcast(&stripe->loaded);
    if (!filled)
        retire(ahead, span);
}

static void idle(struct ahead *ahead)
{
    ahead->idle_threads++;
    if (link_is_alone(&ahead->spans))
        pthread_cond_wait(&ahead->queued, &ahead->lock);
    else if (!cond_wait_until(&ahead->queued, &ahead->lock, clock_ns() + MOST_IDLE_NS))
        while (evict_oldest(ahead, MOST_IDLE_NS, MOST_IDLE_NS))
            continue;
    ahead->idle_threads--;
}

static void *serve_queue(void *argument)
{
    struct ahead *ahead = argument;
    struct read_timer timer = {0};
    pthread_mutex_lock(&ahead->lock);
    while (!ahead->stopping) {
        if (link_is_alone(&ahead->queue)) {
            idle(ahead);
            continue;
        }
        struct span *span = LINK_OWNER(ahead->queue.next, struct span, in_queue);
        link_remove(&span->in_queue);
        ahead->queue_length--;
        pthread_mutex_unlock(&ahead->lock);
        load(ahead, span, &timer);
        pthread_mutex_lock(&ahead->lock);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

/* Starts a thread if all are busy. False if there is none to serve the queue. */
static bool ensure_thread(struct ahead *ahead)
{
    if (ahead->stopping)
        return false;
    if (ahead->queue_length >= ahead->idle_threads && ahead->thread_count < MOST_THREADS &&
        thread_start(&ahead->threads[ahead->thread_count], "feedfs-read", serve_queue, ahead) == 0)
        ahead->thread_count++;
    return ahead->thread_count > 0;
}

/* Runs leave an eighth of the room to single records, which are needed sooner. */
static bool admit(struct ahead *ahead, struct span *span)
{
    uint64_t bytes = span->run.count * shard_mean_frame(span->run.shard) + sizeof *span;
    uint64_t most = room(ahead) / 8 * (span->run.count > 1 ? 7 : 8);
    while (!ahead_wants_more(ahead) && evict_oldest(ahead, CROWDED_IDLE_NS, CROWDED_IDLE_NS))
        continue;
    while (ahead->span_count >= MOST_SPANS || !charge(ahead, bytes, most))
        if (!evict_oldest(ahead, PARTLY_READ_IDLE_NS, CROWDED_IDLE_NS))
            return false;
    struct stripe *stripe = stripe_of(ahead, span->run.shard);
    pthread_mutex_lock(&stripe->lock);
    bool inserted = span_set_insert(&span->run.shard->state->spans, span);
    pthread_mutex_unlock(&stripe->lock);
    if (!inserted) {
        refund(ahead, bytes);
        return false;
    }
    span->charged = bytes;
    link_insert_before(&ahead->spans, &span->by_age);
    ahead->span_count++;
    return true;
}

/* A run that finds no room is only read into the kernel's page cache. */
static bool enqueue(struct ahead *ahead, struct record_run run)
{
    struct span *span =
        ahead->queue_length < MOST_SPANS && ensure_thread(ahead) ? calloc(1, sizeof *span) : NULL;
    if (!span)
        return false;
    span->run = run;
    span->owed = run.count;
    if (!admit(ahead, span))
        span->state = SPAN_HINT;
    link_insert_before(&ahead->queue, &span->in_queue);
    ahead->queue_length++;
    pthread_cond_signal(&ahead->queued);
    return true;
}

void ahead_announce(struct ahead *ahead, struct record_run run, bool again)
{
    uint64_t end = run.first + run.count;
    if (run.shard->state->data.in_memory || (again && first_gap(ahead, run, false).count == 0))
        return;
    if (!pace_is_slow(&ahead->pace)) {
        if (run.count <= 1)
            return;
        pthread_mutex_lock(&ahead->lock);
        ahead->deferred[ahead->deferred_count++ % DEFERRED_RUNS] = run;
        pthread_mutex_unlock(&ahead->lock);
        return;
    }
    uint64_t most = max_u64(SPAN_BYTES / shard_mean_frame(run.shard), 1);
    pthread_mutex_lock(&ahead->lock);
    while ((run = first_gap(ahead, run, !again)).count > 0) {
        run.count = divide_up(run.count, divide_up(run.count, most));
        if (!enqueue(ahead, run))
            break;
        run.first += run.count;
        run.count = end - run.first;
    }
    pthread_mutex_unlock(&ahead->lock);
}

size_t ahead_take(struct ahead *ahead, struct record_run run, uint64_t offset, uint8_t *bytes, size_t size)
{
    struct stripe *stripe = stripe_of(ahead, run.shard);
    struct span *span;
    pthread_mutex_lock(&stripe->lock);
    while ((span = span_set_find(&run.shard->state->spans, run.first)) && span->state == SPAN_AWAITED)
        pthread_cond_wait(&stripe->loaded, &stripe->lock);
    bool held = span && offset - span->offset < span->size, used_up = false;
    size = held ? min_u64(size, span->size - (offset - span->offset)) : 0;
    if (held) {
        memcpy(bytes, span->bytes + (offset - span->offset), size);
        span->taken += min_u64(run.count, span->run.first + span->run.count - run.first);
        span->touched_ns = clock_ns();
        used_up = span->taken >= span->owed;
        if (used_up)
            span_set_remove(span);
    }
    pthread_mutex_unlock(&stripe->lock);
    if (used_up)
        retire(ahead, span);
    return size;
}

void ahead_probe(struct ahead *ahead, struct shard *const *shards, size_t count)
{
    for (size_t i = 0; i < PROBES && count > 0; i++) {
        struct lazy_file *data = &shards[count * i / PROBES]->state->data;
        struct read_timer timer = {.suspicion = 1};
        struct stat status;
        uint8_t byte;
        int fd = data->size == 0 || data->in_memory ? -1 : open_regular(data->path, &status);
        if (fd < 0)
            continue;
        read_timer_start(&timer, &ahead->pace);
        read_fully(fd, &byte, 1, data->size / (PROBES + 1) * (i + 1));
        ahead_observe(ahead, &timer, 1);
        close(fd);
    }
}

void ahead_free(struct ahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    ahead->stopping = true;
    pthread_cond_broadcast(&ahead->queued);
    pthread_mutex_unlock(&ahead->lock);
    for (unsigned i = 0; i < ahead->thread_count; i++)
        pthread_join(ahead->threads[i], NULL);
    for (struct link *at = ahead->queue.next; at != &ahead->queue;) {
        struct span *span = LINK_OWNER(at, struct span, in_queue);
        at = at->next;
        if (span->state == SPAN_HINT)
            free(span);
    }
    for (struct link *at = ahead->spans.next; at != &ahead->spans;) {
        struct span *span = LINK_OWNER(at, struct span, by_age);
        at = at->next;
        span_set_remove(span);
        discard(ahead, span);
    }
    free(ahead);
}
