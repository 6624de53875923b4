/* `pack: {whole: true}`: the items that are shuffled are the rows of the best fit. */
#include "fs/order/fit.h"

static void init(struct order *order)
{
    order->items = order->all_rows = order->dataset->groundwork->fit->rows;
}

static int explain_no_rows(const struct order *order, struct text *cause)
{
    text_add(cause, "its records have no value to pack");
    return order->dataset->spec->pack.line;
}

static void describe(const struct order *order, struct text *out)
{
    const struct plan *plan = order->dataset->plan;
    double places = 0;
    for (size_t lane = 0; lane < plan->lane_count; lane++)
        places += (double)plan->lanes[lane].length * (double)order->all_rows;
    text_add(out, "  \"padding\": ");
    text_real(out, (float)(1 - (double)order->dataset->groundwork->fit->values / places), true);
    text_add(out, ",\n");
}

/* Goes from a row's last records to its first. */
static void find_records(const struct order *order, const struct fit_node *node, uint64_t row,
                         uint64_t *numbers)
{
    const struct groundwork *groundwork = order->dataset->groundwork;
    for (; node->records > 0; row += node->parent_row, node = &groundwork->fit->nodes[node->parent])
        class_tied_members(order, &groundwork->classes->all[node->class],
                           node->first_member + row * node->copies, node->copies,
                           numbers + node->records - node->copies);
}

/* Gives the row's records their pieces in one lane. False if they do not fit, which takes two sets of lengths
 * with one key. */
static bool lay_lane(const struct plan_lane *lane, size_t lanes, uint64_t row,
                     const struct kept_record *records, size_t count, struct piece *pieces)
{
    uint64_t used = 0;
    bool cuts_start = lane->tensor->spec->pad.truncate == TRUNCATE_LEFT;
    for (size_t i = 0; i < count; i++) {
        uint32_t length = kept_record_length(records[i], lane->tensor), take = fit_length(lane, records[i]);
        pieces[i * lanes] = (struct piece){row, used, length, cuts_start ? length - take : 0, take, i + 1, 0};
        used += take;
    }
    pieces[(count - 1) * lanes].padding = lane->length - used;
    return used <= lane->length;
}

static feedfs_status list_row(const struct order *order, uint64_t number, uint64_t key, uint64_t row,
                              struct lister *lister)
{
    const struct dataset *dataset = order->dataset;
    const struct fit *fit = dataset->groundwork->fit;
    const struct fit_end *end = &fit->ends[last_not_above(fit->ends, sizeof *end, fit->end_count, number)];
    struct record_list *list = &lister->list;
    size_t count = fit->nodes[end->node].records, first = list->count;
    TRY(lister_reserve(lister, count));
    find_records(order, &fit->nodes[end->node], number - end->first_row, list->draw_keys + first);
    for (; list->count < first + count; list->count++) {
        list->records[list->count] = dataset_kept_record(dataset, list->draw_keys[list->count]);
        list->draw_keys[list->count] = random_derive(key, kept_record_number(list->records[list->count]));
    }
    for (size_t lane = 0; lane < lister->lanes; lane++) {
        if (!lay_lane(&dataset->plan->lanes[lane], lister->lanes, row, list->records + first, count,
                      list->pieces + first * lister->lanes + lane))
            return error_set(lister->err, FEEDFS_ERR_DATA, "the records of a packed row do not fit it");
    }
    return FEEDFS_OK;
}

static feedfs_status list(const struct order *order, struct places rows, const uint32_t *slots,
                          struct lister *lister)
{
    uint64_t *numbers = arena_alloc(lister->memory, rows.count * sizeof *numbers);
    uint64_t first = lister_add_rows(lister, slots, rows.count),
             key = epoch_key(order, rows.epoch, PURPOSE_STEPS);
    if (!numbers)
        return error_nomem(lister->err);
    order->shuffle->permute(order, rows, numbers);
    for (size_t i = 0; i < rows.count; i++)
        TRY(list_row(order, numbers[i], key, first + i, lister));
    return FEEDFS_OK;
}

const struct order_type fitted_order = {.prepare = fit_prepare,
                                        .init = init,
                                        .list = list,
                                        .explain_no_rows = explain_no_rows,
                                        .describe = describe};
