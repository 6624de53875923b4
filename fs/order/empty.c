/* Says why an order has no batch. Each `explain` returns the line of the spec to blame. */
#include <inttypes.h>

#include "fs/order/types.h"

static int explain_no_records(const struct dataset *dataset, struct text *cause)
{
    const struct spec_view *spec = dataset->spec;
    if (dataset->all_records == 0) {
        text_add(cause, "its files hold no record");
        return spec->line;
    }
    text_printf(cause, "it keeps 0 of %" PRIu64 " records, as ", dataset->all_records);
    if (spec->filter_count > 0) {
        text_printf(cause,
                    spec->split.given ? "none passes both `split` and `filter`"
                                      : "none has a %s that `filter` allows",
                    spec_filter_is_by_value(spec->filters) ? "value" : "length");
        return spec->filters[0].line;
    }
    if (spec->unroll.stride && !spec->split.given) {
        text_add(cause, "none is good and has a step to `unroll`");
        return spec->unroll.line;
    }
    text_add(cause, spec->split.given ? "none falls in the range of `split`" : "all are bad");
    return spec->split.given ? spec->split.line : spec->line;
}

int order_explain_empty(const struct order *order, struct text *cause)
{
    if (order->dataset->kept == 0)
        return explain_no_records(order->dataset, cause);
    const struct dataset *dataset = order->dataset;
    if (dataset->known_bad &&
        (dataset->plan->lane_count || dataset->plan->unrolled)) { /* they have no true length */
        text_printf(cause, "%" PRIu64 " of its %" PRIu64 " records are bad. The first: %s",
                    dataset->known_bad, dataset->kept, dataset->first_bad);
        return dataset->spec->line;
    }
    if (order->all_rows == 0)
        return order->maker->explain_no_rows(order, cause);
    text_printf(cause,
                "it has %" PRIu64 " of the %" PRIu64
                " rows that batch_size asks for, and `last_batch: drop` leaves those out",
                order->all_rows, order->batch_size);
    return order->dataset->spec->line;
}

bool order_is_empty(const struct order *order, feedfs_error *why)
{
    if (order->batches > 0)
        return false;
    const struct spec_view *spec = order->dataset->spec;
    struct text cause = {0};
    int line = order_explain_empty(order, &cause);
    (void)spec_fail(spec, line, why, "view \"%s\" has no batch: %s", spec->name, text_string(&cause));
    text_free(&cause);
    return true;
}

void order_warn_if_empty(const struct order *order, const struct reporter *reporter)
{
    feedfs_error why;
    if (order_is_empty(order, &why))
        reporter_notice(reporter, "warning: %s", why.message);
    else if (order->maker->warn)
        order->maker->warn(order, reporter);
}
