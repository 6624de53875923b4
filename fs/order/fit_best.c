/* Best fit in one lane: each record, the longest first, goes into the fullest row that has room for it. Rows
 * that hold the same lengths are handled together. */
#include "fs/order/fitter.h"

/* Of nodes that have rows: the one with the least key first. */
struct heap {
    struct entry {
        uint32_t key, node;
    } * entries;
    size_t count, capacity;
};

static bool comes_before(struct entry a, struct entry b)
{
    return a.key != b.key ? a.key < b.key : a.node < b.node;
}

static feedfs_status heap_push(struct fitter *fitter, struct heap *heap, struct entry entry)
{
    TRY(fitter_make_room(fitter, (void *)&heap->entries, heap->count, &heap->capacity, sizeof entry));
    size_t at = heap->count++;
    for (; at > 0 && comes_before(entry, heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = entry;
    return FEEDFS_OK;
}

static struct entry heap_pop(struct heap *heap)
{
    struct entry first = heap->entries[0], last = heap->entries[--heap->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < heap->count; at = child) {
        child += child + 1 < heap->count && comes_before(heap->entries[child + 1], heap->entries[child]);
        if (!comes_before(heap->entries[child], last))
            break;
        heap->entries[at] = heap->entries[child];
    }
    heap->entries[at] = last;
    return first;
}

struct open_rows {
    struct heap ready;   /* with room for the present length, by that room */
    struct heap waiting; /* the others, by their room turned over */
};

/* A row that takes one record of a length is then the fullest for the next, so it takes as many as fit. */
static feedfs_status place_class(struct fitter *fitter, struct open_rows *open, uint32_t class)
{
    uint32_t length = fitter->lengths[class];
    for (uint64_t placed = 0, count = fitter->classes->all[class].count; placed < count;) {
        while (open->waiting.count > 0 && ~open->waiting.entries->key >= length) {
            struct entry entry = heap_pop(&open->waiting);
            TRY(heap_push(fitter, &open->ready, (struct entry){~entry.key, entry.node}));
        }
        struct entry fullest =
            open->ready.count > 0 ? *open->ready.entries : (struct entry){fitter->plan->lanes->length, 0};
        uint32_t copies = min_u64(fullest.key / length, count - placed);
        uint32_t rows = min_u64(fitter->nodes[fullest.node].rows, (count - placed) / copies);
        TRY(fitter_add(fitter, fullest.node, rows, class, copies, placed));
        if (fullest.node > 0 && fitter->nodes[fullest.node].rows == 0)
            heap_pop(&open->ready);
        TRY(heap_push(fitter, &open->waiting,
                      (struct entry){~(fullest.key - copies * length), fitter->count - 1}));
        placed += (uint64_t)rows * copies;
    }
    return FEEDFS_OK;
}

feedfs_status fit_best(struct fitter *fitter)
{
    struct open_rows open = {0};
    feedfs_status status = FEEDFS_OK;
    for (size_t class = fitter->classes->count;
         status == FEEDFS_OK && class -- > 0 && fitter->lengths[class] > 0;)
        status = place_class(fitter, &open, class);
    fitter_free(fitter, open.ready.entries, open.ready.capacity, sizeof(struct entry));
    fitter_free(fitter, open.waiting.entries, open.waiting.capacity, sizeof(struct entry));
    return status;
}
