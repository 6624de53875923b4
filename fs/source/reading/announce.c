/* What an announced run becomes: nothing, fetches into the local copy, or spans of memory. */
#include "fs/source/reading/ahead_state.h"

#define SMALLEST_PIECE ((uint64_t)1 << 20)
#define LARGEST_PIECE ((uint64_t)8 << 20)
#define PIECES_IN_ROOM 128
#define FEWEST_IN_ORDER 4 /* neighbours in a batch; fewer may be so by chance */

/* How many records make up about so many bytes. */
static uint64_t records_in(const struct shard *shard, uint64_t bytes)
{
    return max_u64(bytes / shard_mean_frame(shard), 1);
}

/* The first of the equal parts of a run. */
static uint64_t first_part(uint64_t count, uint64_t most)
{
    return divide_up(count, divide_up(count, most));
}

static void announce_fetches(struct ahead *ahead, struct record_run run, enum announcement kind)
{
    struct span fetch = {.run = run, .state = SPAN_FETCH};
    struct far_file *far = run.shard->state->fetched;
    if (kind == ANNOUNCE_BATCH && run.count >= FEWEST_IN_ORDER)
        far->outlook = OUTLOOK_ONWARDS;
    else
        far->outlook = kind == ANNOUNCE_BATCH || kind == ANNOUNCE_RUN ? OUTLOOK_SCATTERED : OUTLOOK_UNKNOWN;
    uint64_t most = records_in(run.shard, far_piece(far)), end = run.first + run.count;
    for (; fetch.run.first < end; fetch.run.first += fetch.run.count) {
        fetch.run.count = first_part(end - fetch.run.first, most);
        if (!ahead_enqueue(ahead, fetch))
            break;
        far->announced++;
    }
}

static void announce_spans(struct ahead *ahead, struct record_run run, enum announcement kind)
{
    uint64_t piece = min_u64(max_u64(ahead_room(ahead) / PIECES_IN_ROOM, SMALLEST_PIECE), LARGEST_PIECE);
    uint64_t most = records_in(run.shard, piece), end = run.first + run.count;
    bool is_in_order = kind == ANNOUNCE_BATCH && run.count >= FEWEST_IN_ORDER;
    /* The next batches share the read of a small one. A large one may be all that this rank wants. */
    bool is_widened = is_in_order && run.count < records_in(run.shard, SMALLEST_PIECE / 2);
    while ((run = ahead_first_gap(ahead, run, kind != ANNOUNCE_AGAIN && kind != ANNOUNCE_PASS)).count > 0) {
        struct span span = {.run = run, .owed = first_part(run.count, most)};
        span.run.count = span.owed;
        span.is_in_order = is_in_order || kind == ANNOUNCE_PASS;
        if (is_widened && run.first + span.owed == end) {
            span.run.count = min_u64(most, run.shard->records - run.first);
            span.run = ahead_first_gap(ahead, span.run, false);
        }
        if (!ahead_enqueue(ahead, span))
            break;
        run.first += span.owed;
        run.count = end - run.first;
    }
}

/* False also if telling would take a read of the index. */
static bool is_in_copy(struct record_run run)
{
    const struct far_file *far = run.shard->state->fetched;
    struct span span = {.run = run};
    return far->copy && lazy_file_peek(&run.shard->state->index) && span_locate(&span) &&
           copy_holds(far->copy, span_range(&span));
}

void ahead_announce(struct ahead *ahead, struct record_run run, enum announcement kind)
{
    const struct far_file *far = run.shard->state->fetched;
    bool is_away = shard_is_away(run.shard->state), is_kept = is_away && far_has_room(far);
    if (run.shard->state->data.in_memory ||
        (kind == ANNOUNCE_AGAIN && (is_kept || ahead_first_gap(ahead, run, false).count == 0)) ||
        (is_away && is_in_copy(run)))
        return;
    bool is_quick = !is_away && !pace_is_slow(&ahead->pace);
    if (is_quick && (run.count <= 1 || kind == ANNOUNCE_PASS))
        return;
    pthread_mutex_lock(&ahead->lock);
    if (is_quick)
        ahead->deferred[ahead->deferred_count++ % DEFERRED_RUNS] = run;
    else if (is_kept)
        announce_fetches(ahead, run, kind);
    else
        announce_spans(ahead, run, kind);
    pthread_mutex_unlock(&ahead->lock);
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
        ahead_announce(ahead, runs[i % DEFERRED_RUNS], ANNOUNCE_RUN);
}
