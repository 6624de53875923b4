#include <stdlib.h>

#include "fs/order/fitter.h"

#define FIRST_CAPACITY 1024

feedfs_status fitter_make_room(struct fitter *fitter, void **items, size_t count, size_t *capacity,
                               size_t size)
{
    size_t more = max_u64(*capacity / 2, FIRST_CAPACITY);
    if (count < *capacity)
        return FEEDFS_OK;
    if (!meter_take(fitter->work->meter, more * size))
        return error_nomem(fitter->work->err);
    void *grown = reallocarray(*items, *capacity + more, size);
    if (!grown) {
        meter_give(fitter->work->meter, more * size);
        return error_nomem(fitter->work->err);
    }
    *items = grown;
    *capacity += more;
    return FEEDFS_OK;
}

void fitter_free(struct fitter *fitter, void *items, size_t capacity, size_t size)
{
    meter_free(fitter->work->meter, items, capacity * size);
}

feedfs_status fitter_add(struct fitter *fitter, uint32_t parent, uint32_t rows, uint32_t class,
                         uint32_t copies, uint32_t first_member)
{
    TRY(fitter_make_room(fitter, (void *)&fitter->nodes, fitter->count, &fitter->capacity,
                         sizeof *fitter->nodes));
    struct fit_node *before = &fitter->nodes[parent];
    before->rows -= rows;
    fitter->nodes[fitter->count++] =
        (struct fit_node){parent, before->rows, class, copies, first_member, before->records + copies, rows};
    return FEEDFS_OK;
}

static feedfs_status place_all(struct fitter *fitter, struct fit *fit)
{
    const struct plan *plan = fitter->plan;
    size_t lanes = plan->lane_count;
    uint32_t *lengths = arena_zeroed(fitter->work->scratch, fitter->classes->count, lanes * sizeof *lengths);
    if (!(fitter->lengths = lengths))
        return error_nomem(fitter->work->err);
    for (size_t i = 0; i < fitter->classes->count; i++) {
        const struct class *class = &fitter->classes->all[i];
        struct kept_record example = class_example(fitter->work->dataset, class);
        for (size_t lane = 0; lane < lanes; lane++, lengths++) {
            *lengths = fit_length(&plan->lanes[lane], example);
            fit->values += class->count * *lengths;
        }
    }
    TRY(fitter_make_room(fitter, (void *)&fitter->nodes, 0, &fitter->capacity, sizeof *fitter->nodes));
    fitter->nodes[fitter->count++] = (struct fit_node){.rows = UINT32_MAX};
    return lanes == 1 ? fit_best(fitter) : fit_lanes(fitter);
}

static feedfs_status number_rows(const struct fitter *fitter, struct fit *fit)
{
    struct arena *memory = fitter->work->memory;
    size_t count = 0;
    for (size_t node = 1; node < fitter->count; node++)
        count += fitter->nodes[node].rows > 0;
    struct fit_end *ends = arena_zeroed(memory, count, sizeof *ends);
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
    fitter_free(&fitter, fitter.nodes, fitter.capacity, sizeof *fitter.nodes);
    return status;
}
