#include "fs/engine/admission.h"

static void requeue_deferred(struct engine *engine)
{
    engine->reader_needs_room = false;
    while (!link_is_alone(&engine->deferred))
        batches_queue(LINK_OWNER(engine->deferred.next, struct batch, link));
}

void admission_charge(struct batch *batch, uint64_t bytes)
{
    struct engine *engine = batch->engine;
    bool less = bytes < batch->charge;
    engine->charged_bytes += bytes - batch->charge;
    batch->charge = bytes;
    if (less)
        requeue_deferred(engine);
}

static bool fits(struct engine *engine, uint64_t bytes, uint64_t limit)
{
    while (engine->charged_bytes + bytes > limit && engine->retired_count > 0)
        batches_drop_retired(engine);
    return engine->charged_bytes + bytes <= limit;
}

static void drop_prefetched(struct engine *engine, uint64_t bytes)
{
    for (size_t i = 0; i < engine->stream_count && !fits(engine, bytes, admission_limit(engine)); i++)
        stream_drop_ahead(engine, &engine->streams[i], engine->streams[i].ahead_count);
    fits(engine, bytes, admission_limit(engine));
}

/* While a reader's batch waits for room no other begins, or small ones could pass it for ever. */
static bool has_room(struct engine *engine, const struct batch *batch, uint64_t bytes)
{
    if (engine->reader_needs_room)
        return false;
    if (!batch->waiting)
        return fits(engine, bytes, engine->memory.slots);
    if (fits(engine, bytes, admission_limit(engine)))
        return true;
    engine->reader_needs_room = engine->building > 0;
    if (engine->building == 0)
        drop_prefetched(engine, bytes);
    return engine->building == 0;
}

bool admission_begin(struct batch *batch, uint64_t bytes)
{
    struct engine *engine = batch->engine;
    batches_trim(engine, bytes);
    if (!has_room(engine, batch, bytes)) {
        link_remove(&batch->link);
        link_insert_before(&engine->deferred, &batch->link);
        return false;
    }
    engine->building++;
    batch->is_admitted = true;
    admission_charge(batch, bytes);
    return true;
}

void admission_end(struct batch *batch, uint64_t bytes)
{
    batch->engine->building -= batch->is_admitted;
    batch->is_admitted = false;
    admission_charge(batch, bytes);
    requeue_deferred(batch->engine);
}
