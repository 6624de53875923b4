/* The spans' memory, and the threads that fill them. */
#include "fs/source/reading/ahead_state.h"

#include <stdlib.h>
#include <unistd.h>

#define GUESS_BYTES ((uint64_t)32 << 10)
#define AROUND_BYTES ((uint64_t)128 << 10)
#define MOST_SPANS 65536
#define PROBES 3
#define STOP_CHECK_NS UINT64_C(100000000)

/* A span that nobody touches is evicted after the first time if memory is full and some of it was read, after
 * the second if memory is half full, and after the third in any case. */
#define PARTLY_READ_IDLE_NS UINT64_C(50000000)
#define CROWDED_IDLE_NS UINT64_C(5000000000)
#define MOST_IDLE_NS UINT64_C(60000000000)

struct ahead *ahead_new(struct shard_context *shared)
{
    struct ahead *ahead = aligned_alloc(_Alignof(struct ahead), sizeof *ahead);
    if (!ahead)
        return NULL;
    memset(ahead, 0, sizeof *ahead);
    ahead->shared = shared;
    for (size_t i = 0; i < STRIPES; i++) {
        pthread_mutex_init(&ahead->stripes[i].lock, NULL);
        cond_init_monotonic(&ahead->stripes[i].loaded);
    }
    pthread_mutex_init(&ahead->lock, NULL);
    cond_init_monotonic(&ahead->queued);
    pthread_cond_init(&ahead->turn_over, NULL);
    link_init(&ahead->spans);
    link_init(&ahead->queue);
    return ahead;
}

const struct pace *ahead_pace(const struct ahead *ahead)
{
    return &ahead->pace;
}

bool ahead_is_slow(const struct ahead *ahead)
{
    return pace_is_slow(&ahead->pace) || storage_is_fetching(ahead->shared->storage);
}

static struct stripe *stripe_of(struct ahead *ahead, const struct shard *shard)
{
    return &ahead->stripes[shard->state->header.key.low % STRIPES];
}

struct record_run ahead_first_gap(struct ahead *ahead, struct record_run run, bool owe)
{
    struct stripe *stripe = stripe_of(ahead, run.shard);
    pthread_mutex_lock(&stripe->lock);
    run = span_set_gap(&run.shard->state->spans, run, owe);
    pthread_mutex_unlock(&stripe->lock);
    return run;
}

uint64_t ahead_room(const struct ahead *ahead)
{
    const struct shard_context *shared = ahead->shared;
    uint64_t for_indexes = min_u64(shared->index_bytes, shared->mapped_indexes.limit);
    return saturating_difference(shared->memory->limit, for_indexes + shared->mapped_shards.used);
}

bool ahead_wants_more(const struct ahead *ahead)
{
    return ahead->held < ahead_room(ahead) / 2 && ahead->span_count < MOST_SPANS / 2;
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

static size_t guess_slot(const struct shard *shard, uint64_t offset)
{
    return (shard->state->header.key.high + offset / GUESS_BYTES) % GUESSES;
}

uintptr_t ahead_guess(const struct ahead *ahead, const struct shard *shard, uint64_t offset)
{
    return atomic_load_explicit(&ahead->guesses[guess_slot(shard, offset)], memory_order_relaxed) + offset;
}

/* When the store is away, each queued span would take its time to fail, and readers would wait for all. */
static void abandon_queue(struct ahead *ahead)
{
    pthread_mutex_lock(&ahead->lock);
    ahead->abandoned = ahead->queue_length;
    pthread_mutex_unlock(&ahead->lock);
}

static bool read_span(struct span *span)
{
    struct shard_state *state = span->run.shard->state;
    if (state->fetched)
        return far_read(state->fetched, span_range(span), span->bytes, span->is_in_order ? FAR_GOES_ON : 0,
                        NULL, NULL) == FEEDFS_OK;
    /* A mapped shard stays in memory, so the neighbours that the same wait brings in are not wasted. */
    if (span->run.count == 1 && state->mappable && lazy_file_map(&state->data))
        lazy_file_hint(&state->data, span->offset / AROUND_BYTES * AROUND_BYTES, AROUND_BYTES);
    return lazy_file_read(&state->data, span->bytes, span->size, span->offset) == (ssize_t)span->size;
}

static bool fill(struct ahead *ahead, struct span *span, struct read_timer *timer)
{
    if (!span_locate(span))
        return false;
    uint64_t needed = span->size + sizeof *span;
    if (needed > span->charged && !charge(ahead, needed - span->charged, ahead_room(ahead)))
        return false;
    span->charged = max_u64(span->charged, needed);
    if (!span_allocate(span))
        return false;
    read_timer_start(timer, &ahead->pace);
    bool is_read = read_span(span);
    if (!is_read && span->run.shard->state->fetched)
        abandon_queue(ahead);
    ahead_observe(ahead, timer, span->size);
    for (uint64_t at = span->offset; at < span->offset + span->size; at += GUESS_BYTES)
        ahead->guesses[guess_slot(span->run.shard, at)] = (uintptr_t)span->bytes - span->offset;
    return is_read;
}

static bool holds_no_bytes(const struct span *span)
{
    return span->state == SPAN_HINT || span->state == SPAN_FETCH;
}

static void bring_closer(struct ahead *ahead, struct span *span)
{
    struct shard_state *state = span->run.shard->state;
    if (!span_locate(span))
        return;
    if (span->state == SPAN_FETCH) {
        if (!far_keep_ahead(state->fetched, span_range(span)))
            abandon_queue(ahead);
        else if (!far_has_room(state->fetched)) /* so it goes to memory after all */
            ahead_announce(ahead, span->run, ANNOUNCE_AGAIN);
    } else if (!state->fetched) {
        lazy_file_hint(&state->data, span->offset, span->size);
    }
}

/* After a failure the span is dropped. The reader then reads the record itself, and reports the error. */
static void load(struct ahead *ahead, struct span *span, bool is_wanted, struct read_timer *timer)
{
    if (holds_no_bytes(span)) {
        if (is_wanted)
            bring_closer(ahead, span);
        if (span->state == SPAN_FETCH)
            span->run.shard->state->fetched->announced--;
        free(span);
        return;
    }
    bool filled = is_wanted && fill(ahead, span, timer);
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

/* To a mount of a store, reads of one file that overlap in time are a reader that jumps about. */
static bool takes_turns(const struct ahead *ahead, const struct span *span)
{
    return ahead->shared->on_store_mount && span->state != SPAN_FETCH && !span->run.shard->compressed;
}

/* Called with the lock held, which it releases meanwhile. */
static void load_in_turn(struct ahead *ahead, struct span *span, struct read_timer *timer)
{
    struct shard_state *state = span->run.shard->state;
    bool has_turn = takes_turns(ahead, span), is_abandoned = ahead->abandoned > 0;
    ahead->abandoned -= is_abandoned;
    for (uint64_t turn = has_turn ? state->turns_given++ : 0; has_turn && state->turns_over != turn;)
        pthread_cond_wait(&ahead->turn_over, &ahead->lock);
    bool is_wanted = !is_abandoned && !ahead->stopping;
    pthread_mutex_unlock(&ahead->lock);
    load(ahead, span, is_wanted, timer);
    pthread_mutex_lock(&ahead->lock);
    state->turns_over += has_turn;
    if (has_turn)
        pthread_cond_broadcast(&ahead->turn_over);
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
        load_in_turn(ahead, span, &timer);
    }
    pthread_mutex_unlock(&ahead->lock);
    return NULL;
}

/* Starts a thread if all are busy. False if there is none to serve the queue. */
static bool ensure_thread(struct ahead *ahead, bool is_far)
{
    if (ahead->stopping)
        return false;
    if (ahead->queue_length >= ahead->idle_threads && ahead->thread_count < MOST_THREADS &&
        (!is_far || ahead->thread_count < remote_most_requests()) &&
        thread_start(&ahead->threads[ahead->thread_count], "feedfs-read", serve_queue, ahead) == 0)
        ahead->thread_count++;
    return ahead->thread_count > 0;
}

/* Runs leave an eighth of the room to single records, which are needed sooner. */
static bool admit(struct ahead *ahead, struct span *span)
{
    uint64_t bytes = span->run.count * shard_mean_frame(span->run.shard) + sizeof *span;
    uint64_t most = ahead_room(ahead) / 8 * (span->run.count > 1 ? 7 : 8);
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

bool ahead_enqueue(struct ahead *ahead, struct span wanted)
{
    bool is_served =
        ahead->queue_length < MOST_SPANS && ensure_thread(ahead, wanted.run.shard->state->fetched);
    struct span *span = is_served ? malloc(sizeof *span) : NULL;
    if (!span)
        return false;
    *span = wanted;
    if (span->state == SPAN_AWAITED && !admit(ahead, span))
        span->state = SPAN_HINT;
    link_insert_before(&ahead->queue, &span->in_queue);
    ahead->queue_length++;
    pthread_cond_signal(&ahead->queued);
    return true;
}

size_t ahead_take(struct ahead *ahead, struct record_run run, uint64_t offset, uint8_t *bytes, size_t size,
                  struct progress *progress)
{
    struct stripe *stripe = stripe_of(ahead, run.shard);
    struct span *span;
    pthread_mutex_lock(&stripe->lock);
    while ((span = span_set_find(&run.shard->state->spans, run.first)) && span->state == SPAN_AWAITED &&
           progress_add(progress, 0))
        cond_wait_until(&stripe->loaded, &stripe->lock, clock_ns() + STOP_CHECK_NS);
    bool held = span && span->state == SPAN_READY && offset - span->offset < span->size, used_up = false;
    size = held ? min_u64(size, span->size - (offset - span->offset)) : 0;
    if (held) {
        memcpy(bytes, span->bytes + (offset - span->offset), size);
        span->taken += min_u64(run.count, span->run.first + span->run.count - run.first);
        span->touched_ns = clock_ns();
        used_up = span->taken >= max_u64(span->owed, span->run.count);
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
    for (size_t i = 0; i < PROBES && count > 0 && !ahead->shared->on_store_mount; i++) {
        const struct shard_state *state = shards[count * i / PROBES]->state;
        const struct lazy_file *data = &state->data;
        struct read_timer timer = {.suspicion = 1};
        struct stat status;
        uint8_t byte;
        int fd =
            data->size == 0 || data->in_memory || state->fetched ? -1 : open_regular(data->path, &status);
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
        if (holds_no_bytes(span))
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
