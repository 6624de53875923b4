/* Which batch a worker joins, and how many sleeping workers the queues have work for. */
#include "fs/engine/state.h"

/* A visit is this long for every VISIT_THREADS workers, so that more of them take the lock no more often. */
#define VISIT_NS 2000000
#define VISIT_THREADS 16

/* Prefetch that is worth waking one more worker for. A worker that is woken for less often displaces the
 * reader, where one that is awake would have been in time. */
#define WORTH_WAKING_NS 250000
#define LEAST_BATCH_NS 25000 /* with its listing and its slot */

uint64_t crew_visit_ns(const struct engine *engine)
{
    return VISIT_NS * divide_up(engine->memory.threads, VISIT_THREADS);
}

bool crew_is_short(const struct engine *engine, const struct batch *batch)
{
    return batch->workers == 0 ||
           batch->workers * crew_visit_ns(engine) < batch->contents.list.count * batch->name.view->row_ns;
}

/* The batch after `last`, or the first if that is NULL: through the urgent queue, and then the other. */
static struct batch *next_queued(struct batches *batches, const struct batch *last)
{
    struct link *at = last ? last->link.next : batches->urgent.next;
    if (at == &batches->urgent)
        at = batches->ahead.next;
    return at == &batches->ahead ? NULL : LINK_OWNER(at, struct batch, link);
}

static struct batch *first_unlisted(struct batches *batches)
{
    struct batch *batch = next_queued(batches, NULL);
    while (batch && batch->is_listed)
        batch = next_queued(batches, batch);
    return batch;
}

/* On slow storage batches are listed first, since that is what starts its reads. */
struct batch *crew_choose(struct engine *engine, unsigned node)
{
    struct batches *batches = &engine->batches;
    struct batch *unlisted = source_wants_announcements(engine->source) ? first_unlisted(batches) : NULL;
    if (unlisted)
        return unlisted;
    struct batch *emptiest = NULL;
    for (struct batch *batch = NULL; (batch = next_queued(batches, batch));) {
        bool is_near = batch->workers == 0 || batch->slot->node == node;
        if (crew_is_short(engine, batch) && (is_near || batch_is_urgent(batch)))
            return batch;
        if (!emptiest || batch->workers < emptiest->workers)
            emptiest = batch;
    }
    return emptiest;
}

unsigned crew_wanted(struct engine *engine, unsigned most)
{
    bool is_slow = source_is_slow(engine->source);
    uint64_t wanted = 0, prefetch_ns = 0;
    for (const struct batch *batch = NULL; (batch = next_queued(&engine->batches, batch));) {
        const struct view *view = batch->name.view;
        bool is_filling = batch->state == BATCH_FILLING;
        uint64_t rows = is_filling ? batch_rows_left(batch) : order_batch_records(&view->order);
        uint64_t ns = max_u64(rows * view->row_ns, LEAST_BATCH_NS), places = is_filling ? rows : 1;
        if (batch_has_reader(batch) || is_slow)
            wanted += min_u64(places, ns / SHORTEST_CHUNK_NS);
        else
            prefetch_ns += min_u64(ns, places * WORTH_WAKING_NS);
        if (wanted + prefetch_ns / WORTH_WAKING_NS >= most)
            return most;
    }
    bool none_is_awake = workers_spare(&engine->workers) == engine->memory.threads;
    return max_u64(wanted + prefetch_ns / WORTH_WAKING_NS, none_is_awake && prefetch_ns > 0);
}
