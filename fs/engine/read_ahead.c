#include "fs/engine/read_ahead.h"

#include "fs/order/shuffle.h"

struct announcer {
    struct source *source;
    const struct view *view;
};

static bool is_cached(const struct view *view, struct kept_record entry)
{
    return view->uses_samples && entry.part->samples && sample_prefetch(entry.part->samples, entry.record);
}

static void announce_run(void *context, uint64_t number, uint64_t count)
{
    const struct announcer *announcer = context;
    const struct dataset *dataset = announcer->view->dataset;
    while (count > 0) {
        struct kept_record first = dataset_kept_record(dataset, number);
        uint64_t taken = min_u64(count, first.part->kept - first.row);
        struct kept_record last = dataset_kept_record(dataset, number + taken - 1);
        if (!is_cached(announcer->view, first) || !is_cached(announcer->view, last))
            source_read_ahead(announcer->source, first.part->shard, first.record,
                              last.record - first.record + 1, false);
        number += taken;
        count -= taken;
    }
}

static bool is_first_to_announce(struct view *view, uint64_t epoch, uint64_t window)
{
    bool first = true;
    for (size_t i = 0; i < min_u64(view->next_announced, ANNOUNCED_WINDOWS); i++)
        first &= view->announced[i].epoch != epoch || view->announced[i].number != window;
    if (first)
        view->announced[view->next_announced++ % ANNOUNCED_WINDOWS] = (struct shuffle_window){epoch, window};
    return first;
}

/* The windows that the batch draws on, and the next, which may be the next epoch's first. */
static void announce_windows(struct announcer *announcer, struct batch_name name)
{
    const struct view *view = name.view;
    uint64_t size = view->dataset->spec->shuffle_window, records = view->dataset->kept;
    uint64_t per_batch =
        view->dataset->spec->pack.length ? divide_up(records, view->info.batches) : view->info.batch_size;
    uint64_t windows = divide_up(records, size), first = min_u64(records - 1, name.batch * per_batch) / size;
    uint64_t last = min_u64(records - 1, (name.batch + 1) * per_batch) / size;
    /* Held throughout, or another batch would announce a window's records one by one. */
    pthread_mutex_lock(&name.view->lock);
    for (uint64_t window = first; window <= last + 1; window++) {
        uint64_t epoch = name.epoch + window / windows;
        if (is_first_to_announce(name.view, epoch, window % windows))
            shuffle_visit_window(view, epoch, window % windows, announce_run, announcer);
    }
    pthread_mutex_unlock(&name.view->lock);
}

static void announce_entries(const struct announcer *announcer, const struct contents *contents, bool again)
{
    for (size_t i = 0, length; i < contents->list.count; i += length) {
        const struct kept_record *first = &contents->list.records[i];
        length = kept_records_adjacent(first, contents->list.count - i);
        if (!is_cached(announcer->view, *first) || !is_cached(announcer->view, first[length - 1]))
            source_read_ahead(announcer->source, first->part->shard, first->record, length, again);
    }
}

void read_ahead_for_batch(struct source *source, struct batch_name name, const struct contents *contents)
{
    struct announcer announcer = {source, name.view};
    const struct spec_view *spec = name.view->dataset->spec;
    if (contents->list.count == 0)
        return;
    bool windowed = spec->shuffle && spec->shuffle_window;
    if (windowed)
        announce_windows(&announcer, name);
    if (source_is_slow(source))
        announce_entries(&announcer, contents, windowed);
}
