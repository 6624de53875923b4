#include "fs/engine/empty_epoch.h"

#include <inttypes.h>

/* Each of these returns the line to blame. */

static int explain_no_records(const struct dataset *dataset, struct text *cause)
{
    const struct spec_view *view = dataset->spec;
    if (dataset->all_records == 0) {
        text_add(cause, "its files hold no record");
        return view->line;
    }
    bool splits = view->split.given, filters = view->filter_count > 0;
    text_printf(cause, "it keeps 0 of %" PRIu64 " records, as ", dataset->all_records);
    if (splits && filters)
        text_add(cause, "none passes both `split` and `filter`");
    else if (filters)
        text_add(cause, "none has a length that `filter` allows");
    else if (splits)
        text_add(cause, "none falls in the range of `split`");
    else
        text_add(cause, "all are bad");
    return filters ? view->filters[0].line : splits ? view->split.line : view->line;
}

static int explain_no_rows(const struct spec_view *view, uint64_t total_length, struct text *cause)
{
    text_printf(cause, "its records have %" PRIu64 " values in all, and a row of `pack` takes %" PRIu64,
                total_length, view->pack.length);
    return view->pack.line;
}

static int explain_dropped(const struct spec_view *view, uint64_t rows, struct text *cause)
{
    text_printf(cause,
                "it has %" PRIu64 " of the %" PRIu64
                " rows that batch_size asks for, and `last_batch: drop` leaves those out",
                rows, view->batch_size);
    return view->line;
}

void warn_of_empty_epoch(const struct dataset *dataset, uint64_t kept, uint64_t total_length,
                         const struct reporter *reporter)
{
    const struct spec_view *view = dataset->spec;
    uint64_t rows = view->pack.length ? total_length / view->pack.length : kept;
    if (rows >= (view->last_batch == LAST_BATCH_DROP ? view->batch_size : 1))
        return;
    struct text cause = {0};
    int line = kept == 0   ? explain_no_records(dataset, &cause)
               : rows == 0 ? explain_no_rows(view, total_length, &cause)
                           : explain_dropped(view, rows, &cause);
    feedfs_error warning;
    (void)spec_fail(view, line, &warning, "view \"%s\" has no batch: %s", view->name, text_string(&cause));
    reporter_notice(reporter, "warning: %s", warning.message);
    text_free(&cause);
}
