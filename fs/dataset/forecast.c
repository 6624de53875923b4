#include "fs/dataset/forecast.h"

#define MEMORY_DIVISOR 8 /* of the workspace, the most that forecasts take */
#define MOST_PLANS 16

static bool refuse(struct meter *meter, uint64_t total)
{
    (void)meter, (void)total;
    return false;
}

struct meter forecast_meter(struct workspace *workspace)
{
    uint64_t room = workspace ? workspace_usage(workspace).capacity / MEMORY_DIVISOR : UINT64_MAX;
    return (struct meter){.granted = room, .extend = refuse};
}

bool forecast_open(struct forecast *forecast, const struct spec_view *view, struct meter *meter)
{
    *forecast = (struct forecast){.dataset = {.spec = view, .memory.meter = meter}, .records.meter = meter};
    struct dataset *dataset = &forecast->dataset;
    feedfs_error ignored;
    if (wanted_from_view(&dataset->wanted, view, &dataset->memory, &ignored) == FEEDFS_OK)
        forecast->search = first_search_new(dataset, &forecast->records);
    return forecast->search;
}

void forecast_close(struct forecast *forecast)
{
    arena_free(&forecast->records);
    arena_free(&forecast->dataset.memory);
}

/* A record's number in the view is not known until the shards before its own have been counted. */
static bool may_judge_by_number(const struct plan *plan)
{
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++) {
        if (tensor->origin.source == ORIGIN_RECORD &&
            (tensor->op_count > 0 || tensor->hidden || tensor->is_part || plan->balanced == tensor))
            return true;
    }
    for (size_t i = 0; i < plan->view->filter_count; i++) {
        if (plan->filters[i].tensor->origin.source == ORIGIN_RECORD)
            return true;
    }
    return false;
}

static feedfs_status offer_piece(struct forecast *forecast, const struct scan_piece *piece, feedfs_error *err)
{
    struct run run = {.kernels = kernels_best(), .scratch.meter = forecast->records.meter, .err = err};
    feedfs_status status = FEEDFS_OK;
    for (struct slice rest = piece->frames, record; rest.size > 0 && status == FEEDFS_OK;) {
        if (scan_piece_next(&rest, &record))
            status = first_search_offer(forecast->search, record, &run);
    }
    run_release(&run);
    return status;
}

void forecast_learn(struct forecast *forecast, const struct scan_piece *piece)
{
    struct dataset *dataset = &forecast->dataset;
    const struct plan *plan = NULL;
    feedfs_error ignored;
    bool goes_on = offer_piece(forecast, piece, &ignored) == FEEDFS_OK;
    bool is_made = goes_on && plan_compile(&plan, dataset->spec, &dataset->wanted,
                                           first_search_records(forecast->search), 0, &dataset->memory,
                                           &ignored) == FEEDFS_OK;
    forecast->plan = is_made && plan->needs_record_table && !may_judge_by_number(plan) ? plan : NULL;
    bool lacks_values = false;
    for (size_t key = 0; key < dataset->wanted.count && goes_on; key++)
        lacks_values |= !first_search_has_values(forecast->search, key);
    if (lacks_values && ++forecast->lessons < MOST_PLANS)
        forecast->lacks_values = true;
    else
        forecast_settle(forecast);
}

void forecast_settle(struct forecast *forecast)
{
    forecast->lacks_values = false;
    arena_free(&forecast->records);
}
