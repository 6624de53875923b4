#include "fs/engine/view.h"

struct announcer {
    struct source *source;
    struct view *view;
};

static bool is_cached(const struct view *view, struct kept_record kept)
{
    return view->uses_samples && kept.part->samples && sample_prefetch(kept.part->samples, kept.record);
}

/* Announces the records of one shard from `first` to `last`, unless both ends have cached samples. */
static void announce(const struct announcer *announcer, struct kept_record first, struct kept_record last,
                     bool again)
{
    if (!is_cached(announcer->view, first) || !is_cached(announcer->view, last))
        source_read_ahead(announcer->source, first.part->shard, first.record, last.record - first.record + 1,
                          again);
}

static void announce_run(void *state, uint64_t number, uint64_t count)
{
    const struct announcer *announcer = state;
    const struct dataset *dataset = announcer->view->dataset;
    for (uint64_t end = number + count, in_part; number < end; number += in_part) {
        struct kept_record first = dataset_kept_record(dataset, number);
        in_part = min_u64(end - number, first.part->kept - first.row);
        announce(announcer, first, dataset_kept_record(dataset, number + in_part - 1), false);
    }
}

static bool is_first_to_announce(void *announcer, uint64_t epoch, uint64_t window)
{
    struct view *view = ((struct announcer *)announcer)->view;
    for (size_t i = 0; i < min_u64(view->announcements, ANNOUNCED_WINDOWS); i++) {
        if (view->announced[i].epoch == epoch && view->announced[i].window == window)
            return false;
    }
    size_t at = view->announcements++ % ANNOUNCED_WINDOWS;
    view->announced[at].epoch = epoch;
    view->announced[at].window = window;
    return true;
}

void read_ahead_for_batch(struct source *source, struct batch_name name, const struct contents *contents)
{
    struct announcer announcer = {source, name.view};
    const struct order *order = &name.view->order;
    const struct record_list *list = &contents->list;
    bool has_windows = order->window_items > 0;
    if (has_windows && list->count > 0) {
        /* Held throughout, or another batch would announce a window's records one by one. */
        pthread_mutex_lock(&name.view->announcing);
        order->shuffle->visit_windows(
            order, name.epoch, name.batch,
            &(struct window_visitor){is_first_to_announce, announce_run, &announcer});
        pthread_mutex_unlock(&name.view->announcing);
    }
    if (!source_is_slow(source))
        return;
    for (size_t i = 0, adjacent; i < list->count; i += adjacent) {
        adjacent = kept_records_adjacent(&list->records[i], list->count - i);
        announce(&announcer, list->records[i], list->records[i + adjacent - 1], has_windows);
    }
}
