#include "fs/engine/view.h"

struct announcer {
    struct source *source;
    struct view *view;
    const struct listed_span *span; /* whose windows are announced */
};

static bool is_cached(const struct view *view, struct kept_record kept)
{
    return view->uses_samples && kept.part->samples && sample_prefetch(kept.part->samples, kept.record);
}

/* Announces the records of one shard from `first` to `last`, unless both ends have cached samples. */
static void announce(const struct announcer *announcer, struct kept_record first, struct kept_record last,
                     enum announcement kind)
{
    if (!is_cached(announcer->view, first) || !is_cached(announcer->view, last))
        source_read_ahead(announcer->source, first.part->shard, first.record, last.record - first.record + 1,
                          kind);
}

static void announce_run(void *state, uint64_t number, uint64_t count)
{
    const struct announcer *announcer = state;
    const struct dataset *dataset = announcer->span->order->dataset;
    enum announcement kind = dataset->spec->shuffle_lanes > 1 ? ANNOUNCE_LANE_RUN : ANNOUNCE_RUN;
    for (uint64_t end = number + count; number < end;) {
        struct kept_record first = dataset_kept_record(dataset, number), next = first;
        do
            number += min_u64(end - number, next.part->kept - next.row);
        while (number < end &&
               (next = dataset_kept_record(dataset, number)).part->shard == first.part->shard);
        announce(announcer, first, dataset_kept_record(dataset, number - 1), kind);
    }
}

static bool is_first_to_announce(void *state, uint64_t epoch, uint64_t window)
{
    const struct announcer *announcer = state;
    const struct listed_span *span = announcer->span;
    struct announced *announced =
        &announcer->view->announced[span->order->windowed_place + span->lane.number];
    for (size_t i = 0; i < min_u64(announced->count, ANNOUNCED_WINDOWS); i++) {
        if (announced->ring[i].epoch == epoch && announced->ring[i].window == window)
            return false;
    }
    size_t at = announced->count++ % ANNOUNCED_WINDOWS;
    announced->ring[at].epoch = epoch;
    announced->ring[at].window = window;
    return true;
}

void read_ahead_for_batch(struct source *source, struct batch_name name, const struct contents *contents)
{
    struct announcer announcer = {.source = source, .view = name.view};
    const struct record_list *list = &contents->list;
    if (list->spans) {
        /* Held throughout, or another batch would announce a window's records one by one. */
        pthread_mutex_lock(&name.view->announcing);
        for (const struct listed_span *span = list->spans; span; span = span->next) {
            announcer.span = span;
            order_visit_windows(span, &(struct window_visitor){is_first_to_announce, announce_run, &announcer,
                                                               source_wants_long_runs(source)});
        }
        pthread_mutex_unlock(&name.view->announcing);
    }
    if (!source_is_slow(source))
        return;
    for (size_t i = 0, adjacent; i < list->count; i += adjacent) {
        adjacent = kept_records_adjacent(&list->records[i], list->count - i);
        bool has_windows = list->records[i].part->dataset->spec->shuffle_window > 0;
        announce(&announcer, list->records[i], list->records[i + adjacent - 1],
                 has_windows ? ANNOUNCE_AGAIN : ANNOUNCE_BATCH);
    }
}
