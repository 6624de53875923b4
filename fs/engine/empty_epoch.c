#include "fs/engine/empty_epoch.h"

#include <inttypes.h>

#include "fs/engine/view.h"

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

static int explain_dropped(const struct spec_view *view, uint64_t batch_size, uint64_t rows,
                           struct text *cause)
{
    text_printf(cause,
                "it has %" PRIu64 " of the %" PRIu64
                " rows that batch_size asks for, and `last_batch: drop` leaves those out",
                rows, batch_size);
    return view->line;
}

static bool explain(const struct dataset *dataset, uint64_t batch_size, uint64_t kept, uint64_t total_length,
                    feedfs_error *why)
{
    const struct spec_view *view = dataset->spec;
    uint64_t rows = view->pack.length ? total_length / view->pack.length : kept;
    if (rows >= (view->last_batch == LAST_BATCH_DROP ? batch_size : 1))
        return false;
    struct text cause = {0};
    int line = kept == 0   ? explain_no_records(dataset, &cause)
               : rows == 0 ? explain_no_rows(view, total_length, &cause)
                           : explain_dropped(view, batch_size, rows, &cause);
    (void)spec_fail(view, line, why, "view \"%s\" has no batch: %s", view->name, text_string(&cause));
    text_free(&cause);
    return true;
}

void warn_of_empty_epoch(const struct dataset *dataset, uint64_t kept, uint64_t total_length,
                         const struct reporter *reporter)
{
    feedfs_error why;
    if (explain(dataset, dataset->spec->batch_size, kept, total_length, &why))
        reporter_notice(reporter, "warning: %s", why.message);
}

bool variant_is_empty(const struct view *view, feedfs_error *why)
{
    const struct dataset *dataset = view->dataset;
    return view->info.batch_size != dataset->spec->batch_size &&
           explain(dataset, view->info.batch_size, dataset->kept, dataset->total_length, why);
}
