/* With several lanes, a record's size is its largest share of a lane, and a row's room its smallest. So a
 * record that is no larger than the room fits in every lane. */
#include "fs/order/fit.h"

#include <stdlib.h>

#define FIRST_CAPACITY 1024

struct shape {
    uint64_t size;
    int64_t lean; /* how much more it takes of the first lane than of the others */
    uint32_t class, placed;
};

/* Of nodes that have rows: the one with the least key first. */
struct heap {
    struct entry {
        uint64_t key;
        uint32_t node;
    } * entries;
    size_t count;
};

struct fitter {
    struct preparation *work;
    const struct plan *plan;
    const struct classes *classes;
    uint32_t *lengths; /* of each class in each lane */

    /* These have room for `capacity` nodes. */
    struct fit_node *nodes;
    uint32_t *rooms; /* of each node in each lane */
    struct heap ready,
        waiting; /* with room for the present size, the tightest first; the others, turned over */
    size_t count, capacity;
};

static bool comes_before(struct entry a, struct entry b)
{
    return a.key != b.key ? a.key < b.key : a.node < b.node;
}

static void heap_push(struct heap *heap, struct entry entry)
{
    size_t at = heap->count++;
    for (; at > 0 && comes_before(entry, heap->entries[(at - 1) / 2]); at = (at - 1) / 2)
        heap->entries[at] = heap->entries[(at - 1) / 2];
    heap->entries[at] = entry;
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

static uint64_t node_bytes(const struct fitter *fitter)
{
    return sizeof *fitter->nodes + fitter->plan->lane_count * sizeof *fitter->rooms +
           2 * sizeof(struct entry);
}

static bool resize(void *pointer, size_t count, size_t size)
{
    void *items;
    memcpy((void *)&items, pointer, sizeof items);
    if ((items = reallocarray(items, count, size)))
        memcpy(pointer, (const void *)&items, sizeof items);
    return items;
}

static feedfs_status make_room(struct fitter *fitter)
{
    size_t more = max_u64(fitter->capacity / 2, FIRST_CAPACITY);
    if (fitter->count < fitter->capacity)
        return FEEDFS_OK;
    if (!meter_take(fitter->work->meter, more * node_bytes(fitter)))
        return error_nomem(fitter->work->err);
    size_t count = fitter->capacity += more;
    bool has_room = resize((void *)&fitter->nodes, count, sizeof *fitter->nodes) &&
                    resize((void *)&fitter->rooms, count, fitter->plan->lane_count * sizeof *fitter->rooms) &&
                    resize((void *)&fitter->ready.entries, count, sizeof(struct entry)) &&
                    resize((void *)&fitter->waiting.entries, count, sizeof(struct entry));
    return has_room ? FEEDFS_OK : error_nomem(fitter->work->err);
}

/* Shares of the lanes, each in 2^-32, which tells any two lengths apart. */
struct shares_of_lanes {
    uint64_t least, most;
    int64_t lean;
};

static struct shares_of_lanes share_lanes(const struct plan *plan, const uint32_t *lengths)
{
    struct shares_of_lanes shares = {.least = UINT64_MAX};
    for (size_t lane = 0; lane < plan->lane_count; lane++) {
        uint64_t share = ((uint64_t)lengths[lane] << 32) / plan->lanes[lane].length;
        shares.least = min_u64(shares.least, share);
        shares.most = max_u64(shares.most, share);
        shares.lean += (int64_t)share * (lane == 0 ? (int64_t)plan->lane_count - 1 : -1);
    }
    return shares;
}

/* Puts records of the shape into some rows of the node, and returns whether it has no record left. While
 * other shapes of its size wait, each row takes one, so that the next can even out its lanes. */
static bool place(struct fitter *fitter, uint32_t parent, struct shape *shape, bool others_wait)
{
    size_t lanes = fitter->plan->lane_count;
    const uint32_t *lengths = &fitter->lengths[shape->class * lanes], *room = &fitter->rooms[parent * lanes];
    uint64_t left = fitter->classes->all[shape->class].count - shape->placed, fitting = UINT64_MAX;
    for (size_t lane = 0; lane < lanes; lane++)
        fitting = lengths[lane] ? min_u64(fitting, room[lane] / lengths[lane]) : fitting;
    struct fit_node *before = &fitter->nodes[parent];
    uint32_t copies = others_wait ? 1 : min_u64(fitting, left);
    uint32_t rows = min_u64(before->rows, max_u64(left / fitting, 1)), node = fitter->count++;

    before->rows -= rows;
    if (parent > 0 && before->rows == 0)
        heap_pop(&fitter->ready);
    fitter->nodes[node] = (struct fit_node){
        parent, before->rows, shape->class, copies, shape->placed, before->records + copies, rows};
    for (size_t lane = 0; lane < lanes; lane++)
        fitter->rooms[node * lanes + lane] = room[lane] - copies * lengths[lane];
    heap_push(&fitter->waiting,
              (struct entry){~share_lanes(fitter->plan, &fitter->rooms[node * lanes]).least, node});
    shape->placed += rows * copies;
    return left == (uint64_t)rows * copies;
}

/* The shapes have one size, and rise by lean. A row takes from the end that suits what it has left. */
static feedfs_status place_size(struct fitter *fitter, struct shape *first, struct shape *end)
{
    for (uint64_t size = first->size; first < end;) {
        TRY(make_room(fitter));
        while (fitter->waiting.count > 0 && ~fitter->waiting.entries->key >= size) {
            struct entry entry = heap_pop(&fitter->waiting);
            heap_push(&fitter->ready, (struct entry){~entry.key, entry.node});
        }
        uint32_t parent = fitter->ready.count > 0 ? fitter->ready.entries->node : 0;
        bool leans = share_lanes(fitter->plan, &fitter->rooms[parent * fitter->plan->lane_count]).lean > 0;
        if (place(fitter, parent, leans ? end - 1 : first, end - first > 1))
            leans ? end-- : first++;
    }
    return FEEDFS_OK;
}

static int compare_shapes(const void *left, const void *right)
{
    const struct shape *a = left, *b = right;
    if (a->size != b->size)
        return a->size > b->size ? -1 : 1;
    if (a->lean != b->lean)
        return a->lean < b->lean ? -1 : 1;
    return a->class < b->class ? -1 : 1;
}

/* Records without a value take no place, and are in no row. */
static feedfs_status place_all(struct fitter *fitter, struct fit *fit)
{
    const struct plan *plan = fitter->plan;
    size_t lanes = plan->lane_count, count = fitter->classes->count;
    struct shape *shapes = arena_zeroed(fitter->work->scratch, count, sizeof *shapes);
    fitter->lengths = arena_zeroed(fitter->work->scratch, count, lanes * sizeof *fitter->lengths);
    if (!shapes || !fitter->lengths)
        return error_nomem(fitter->work->err);
    for (size_t i = 0; i < count; i++) {
        const struct class *class = &fitter->classes->all[i];
        struct kept_record example = class_example(fitter->work->dataset, class);
        for (size_t lane = 0; lane < lanes; lane++) {
            fitter->lengths[i * lanes + lane] = fit_length(&plan->lanes[lane], example);
            fit->values += class->count * fitter->lengths[i * lanes + lane];
        }
        struct shares_of_lanes shares = share_lanes(plan, &fitter->lengths[i * lanes]);
        shapes[i] = (struct shape){shares.most, shares.lean, i, 0};
    }
    qsort(shapes, count, sizeof *shapes, compare_shapes);

    TRY(make_room(fitter));
    fitter->nodes[fitter->count++] = (struct fit_node){.rows = UINT32_MAX};
    for (size_t lane = 0; lane < lanes; lane++)
        fitter->rooms[lane] = plan->lanes[lane].length;
    for (size_t first = 0, end = 0; first < count && shapes[first].size > 0; first = end) {
        while (end < count && shapes[end].size == shapes[first].size)
            end++;
        TRY(place_size(fitter, shapes + first, shapes + end));
    }
    return FEEDFS_OK;
}

static feedfs_status number_rows(const struct fitter *fitter, struct fit *fit)
{
    struct arena *memory = fitter->work->memory;
    struct fit_end *ends = arena_zeroed(memory, fitter->ready.count + fitter->waiting.count, sizeof *ends);
    fit->nodes = arena_copy(memory, fitter->nodes, fitter->count * sizeof *fitter->nodes);
    if (!ends || !fit->nodes)
        return error_nomem(fitter->work->err);
    fit->ends = ends;
    for (size_t node = 1; node < fitter->count; node++) {
        if (fitter->nodes[node].rows > 0)
            ends[fit->end_count++] = (struct fit_end){fit->rows, node};
        fit->rows += fitter->nodes[node].rows;
    }
    return FEEDFS_OK;
}

/* A lone length is its own key. */
static uint64_t key_of(const void *context, struct kept_record record)
{
    const struct plan *plan = context;
    uint64_t key = fit_length(plan->lanes, record);
    for (size_t lane = 1; lane < plan->lane_count; lane++)
        key = random_derive(key, fit_length(&plan->lanes[lane], record));
    return key;
}

feedfs_status fit_prepare(struct preparation *work)
{
    const struct plan *plan = work->dataset->plan;
    TRY(classes_prepare(work, key_of, plan, plan->view->pack.line));
    struct fitter fitter = {.work = work, .plan = plan, .classes = work->groundwork->classes};
    struct fit *fit = arena_zeroed(work->memory, 1, sizeof *fit);
    work->groundwork->fit = fit;
    feedfs_status status = fit ? place_all(&fitter, fit) : error_nomem(work->err);
    if (status == FEEDFS_OK)
        status = number_rows(&fitter, fit);
    free(fitter.nodes);
    free(fitter.rooms);
    free(fitter.ready.entries);
    free(fitter.waiting.entries);
    meter_give(work->meter, fitter.capacity * node_bytes(&fitter));
    return status;
}
