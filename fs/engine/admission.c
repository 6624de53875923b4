/* Holds the batches that no reader has, whether being built, prefetched or retired, to the slots' share of
 * memory. */
#include "fs/engine/workers.h"

/* Drops retired batches to make it so. */
static bool fits(struct batches *batches, uint64_t bytes, uint64_t limit)
{
    while (batches->charged_bytes + bytes > limit && batches->retired_count > 0)
        batches_drop_retired(batches);
    return batches->charged_bytes + bytes <= limit;
}

static bool has_room(struct batch *batch, uint64_t bytes, struct streams *streams)
{
    struct batches *batches = batch->owner;
    uint64_t limit = batch_has_reader(batch) ? shares_slot_limit(batches->memory) : batches->memory->slots;
    if (batches->urgent_needs_room)
        return false;
    if (fits(batches, bytes, limit))
        return true;
    if (!batch_has_reader(batch) || batches->admitted > 0) {
        batches->urgent_needs_room = batch_is_urgent(batch); /* or small batches could pass it for ever */
        return false;
    }
    while (!fits(batches, bytes, limit) && streams_drop_some(streams)) {
    }
    return true;
}

bool admission_begin(struct batch *batch, uint64_t bytes, struct streams *streams)
{
    batches_trim(batch->owner, bytes);
    if (!has_room(batch, bytes, streams)) {
        link_remove(&batch->link);
        link_insert_before(&batch->owner->deferred, &batch->link);
        return false;
    }
    batch->owner->admitted++;
    batch->is_admitted = true;
    batch_charge(batch, bytes);
    return true;
}
