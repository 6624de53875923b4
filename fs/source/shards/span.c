#include "fs/source/shards/span.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "fs/source/shards/state.h"

#define OWN_MAPPING_BYTES ((uint64_t)128 << 10) /* malloc would keep freed blocks of this size resident */

bool span_locate(struct span *span)
{
    struct shard_state *state = span->run.shard->state;
    uint8_t start[8], end[8];
    if (!shard_read_entries(state, span->run.first, start, sizeof start) ||
        !shard_read_entries(state, span->run.first + span->run.count, end, sizeof end))
        return false;
    span->offset = load_u64(start);
    span->size = load_u64(end) - span->offset;
    return span->offset < load_u64(end) && load_u64(end) <= state->data.size;
}

bool span_allocate(struct span *span)
{
    if (span->size < OWN_MAPPING_BYTES) {
        span->bytes = malloc(span->size);
    } else {
        void *bytes =
            mmap(NULL, span->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
        span->bytes = bytes == MAP_FAILED ? NULL : bytes;
    }
    return span->bytes;
}

void span_free(struct span *span)
{
    if (span->bytes && span->size >= OWN_MAPPING_BYTES)
        munmap(span->bytes, span->size);
    else
        free(span->bytes);
    free(span);
}

/* The place of the first span that ends after `record`. */
static size_t set_search(const struct span_set *set, uint64_t record)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->spans.items[middle]->run.first + set->spans.items[middle]->run.count <= record)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct span *span_set_find(const struct span_set *set, uint64_t record)
{
    size_t at = set_search(set, record);
    return at < set->count && set->spans.items[at]->run.first <= record ? set->spans.items[at] : NULL;
}

bool span_set_insert(struct span_set *set, struct span *span)
{
    if (!vector_reserve(&set->spans, 1))
        return false;
    size_t at = set_search(set, span->run.first);
    memmove(set->spans.items + at + 1, set->spans.items + at, (set->count - at) * sizeof(struct span *));
    set->spans.items[at] = span;
    set->count = ++set->spans.count;
    return true;
}

void span_set_remove(struct span *span)
{
    struct span_set *set = &span->run.shard->state->spans;
    size_t at = set_search(set, span->run.first);
    span->state = SPAN_REMOVED;
    set->count = --set->spans.count;
    memmove(set->spans.items + at, set->spans.items + at + 1, (set->count - at) * sizeof(struct span *));
    if (set->count == 0)
        vector_free(&set->spans);
}

struct record_run span_set_gap(const struct span_set *set, struct record_run run, bool owe)
{
    uint64_t end = run.first + run.count;
    size_t at = set_search(set, run.first);
    for (; at < set->count && run.first < end && set->spans.items[at]->run.first <= run.first; at++) {
        struct span *span = set->spans.items[at];
        uint64_t held = min_u64(end, span->run.first + span->run.count) - run.first;
        span->owed += owe ? held : 0;
        run.first += held;
    }
    if (at < set->count)
        end = min_u64(end, set->spans.items[at]->run.first);
    run.count = saturating_difference(end, run.first);
    return run;
}
