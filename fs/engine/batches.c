#include "fs/engine/batches.h"

#include <stdlib.h>

/* Some batches are retired because libraries open a file twice, and readers trail each other. Few are,
 * because the fewer slots go round, the more of them stay in the CPU's caches. */
#define RETIRED_BYTES (4 << 20)
#define RETIRED_BATCHES 32

#define UNUSED_DIVISOR 8 /* of the slots' share, what unused batches may keep */

void batches_init(struct batches *batches, struct shares *memory)
{
    batches->memory = memory;
    slot_pool_init(&batches->slots);
    link_init(&batches->urgent);
    link_init(&batches->ahead);
    link_init(&batches->deferred);
    link_init(&batches->retired);
}

static struct batch **bucket_of(struct batches *batches, struct batch_name name)
{
    uint64_t hash = random_derive((uintptr_t)name.view + name.epoch, name.batch);
    return &batches->buckets[hash % BATCH_BUCKETS];
}

void batch_forget(struct batch *batch)
{
    struct batch **at = bucket_of(batch->owner, batch->name);
    while (*at && *at != batch)
        at = &(*at)->next;
    if (*at)
        *at = batch->next;
}

static void discard(struct batch *batch)
{
    struct batches *batches = batch->owner;
    batch_forget(batch);
    if (batch->slot)
        slot_give_back(&batches->slots, batch->slot);
    link_remove(&batch->link);
    struct batch **list = &batches->discarded;
    if (batches->unused_bytes + batch->meter.used <= batches->memory->slots / UNUSED_DIVISOR) {
        batches->unused_bytes += batch->meter.used;
        list = &batches->unused;
    }
    batch->next = *list;
    *list = batch;
    batch_charge(batch, 0);
}

static void unretire(struct batch *batch)
{
    link_remove(&batch->link);
    batch->owner->retired_count--;
    batch->owner->retired_bytes -= batch->slot->capacity;
    batch->owner->retired_file_bytes -= batch->contents.layout.bytes;
}

void batches_drop_retired(struct batches *batches)
{
    struct batch *oldest = LINK_OWNER(batches->retired.next, struct batch, link);
    unretire(oldest);
    discard(oldest);
}

void batches_trim(struct batches *batches, uint64_t wanted)
{
    uint64_t room = saturating_difference(batches->memory->slots, batches->prefetch_bytes + wanted);
    while (batches->retired_bytes > room || batches->retired_count > RETIRED_BATCHES ||
           (batches->retired_count > 1 && batches->retired_file_bytes > RETIRED_BYTES))
        batches_drop_retired(batches);
}

void batch_settle(struct batch *batch)
{
    struct batches *batches = batch->owner;
    if (batch->references || batch->holds || batch->requests)
        return;
    if (batch->state == BATCH_FAILED || (batch->state == BATCH_QUEUED && !batch->was_requested)) {
        discard(batch);
    } else if (batch->state == BATCH_READY) {
        link_insert_before(&batches->retired, &batch->link);
        batches->retired_count++;
        batches->retired_bytes += batch->slot->capacity;
        batches->retired_file_bytes += batch->contents.layout.bytes;
        batches_trim(batches, 0);
    }
}

bool batch_has_reader(const struct batch *batch)
{
    return batch->requests && !batch->requests->engine.is_watch; /* watches come last */
}

bool batch_is_urgent(const struct batch *batch)
{
    const struct request *request = batch->requests;
    while (request && !request->engine.is_urgent)
        request = request->engine.next;
    return request != NULL;
}

void batch_queue(struct batch *batch)
{
    if (!batch_has_work(batch))
        return;
    struct link *queue = batch_is_urgent(batch) ? &batch->owner->urgent : &batch->owner->ahead,
                *place = queue;
    link_remove(&batch->link);
    while (place->previous != queue &&
           LINK_OWNER(place->previous, struct batch, link)->sequence > batch->sequence)
        place = place->previous;
    link_insert_before(place, &batch->link);
}

static void queue_deferred(struct batches *batches)
{
    batches->urgent_needs_room = false;
    while (!link_is_alone(&batches->deferred))
        batch_queue(LINK_OWNER(batches->deferred.next, struct batch, link));
}

void batch_charge(struct batch *batch, uint64_t bytes)
{
    if (bytes < batch->charge)
        queue_deferred(batch->owner);
    batch->owner->charged_bytes += bytes - batch->charge;
    batch->charge = bytes;
}

void batch_end_admission(struct batch *batch, uint64_t bytes)
{
    if (batch->is_admitted)
        batch->owner->admitted--;
    batch->is_admitted = false;
    batch_charge(batch, bytes);
    queue_deferred(batch->owner);
}

static struct batch *new_batch(struct batches *batches, struct batch_name name)
{
    struct batch *batch = batches->unused, **bucket = bucket_of(batches, name);
    if (batch)
        batches->unused = batch->next;
    else if (!(batch = calloc(1, sizeof *batch)))
        return NULL;
    struct arena memory = batch->memory;
    uint64_t kept_bytes = batch->meter.used;
    batches->unused_bytes -= kept_bytes;
    *batch = (struct batch){.owner = batches,
                            .name = name,
                            .sequence = batches->sequence++,
                            .next = *bucket,
                            .memory = memory,
                            .meter = METER_UNLIMITED,
                            .failed_entry = SIZE_MAX};
    batch->meter.used = kept_bytes;
    batch->memory.meter = &batch->meter;
    *bucket = batch;
    link_init(&batch->link);
    batch_queue(batch);
    return batch;
}

struct batch *batches_find(struct batches *batches, struct batch_name name)
{
    struct batch *batch = *bucket_of(batches, name);
    while (batch && !batch_name_equal(batch->name, name))
        batch = batch->next;
    return batch;
}

struct batch *batches_obtain(struct batches *batches, struct batch_name name)
{
    struct batch *batch = batches_find(batches, name);
    if (batch && batch->state == BATCH_READY && !link_is_alone(&batch->link))
        unretire(batch);
    return batch ? batch : new_batch(batches, name);
}

void batches_free(struct batch *list)
{
    for (struct batch *next; list; list = next) {
        next = list->next;
        arena_free(&list->memory);
        free(list);
    }
}

void batches_close(struct batches *batches)
{
    for (size_t i = 0; i < BATCH_BUCKETS; i++) {
        while (batches->buckets[i])
            discard(batches->buckets[i]);
    }
    batches_free(batches->unused);
    batches_free(batches->discarded);
    slot_pool_close(&batches->slots);
}
