#include "fs/engine/warm.h"

#include "cache/folder.h"
#include "fs/engine/state.h"
#include "fs/source/lock_wait.h"

#define TASKS_PER_THREAD 16
#define MOST_TASK_RECORDS 65536
#define PUBLISH_EVERY_NS UINT64_C(2000000000) /* the most work that is lost if it is killed */
#define FLUSH_EVERY_BYTES (256 << 10)         /* of records */

struct warmer {
    struct engine *engine;
    const struct dataset *dataset;
    uint64_t first, end, task_records; /* among the kept records */
    bool only_learns;                  /* saves entry points, and no samples */
    _Atomic uint64_t published_ns;
};

static void publish_if_due(struct warmer *warmer)
{
    uint64_t last = warmer->published_ns, now = clock_ns();
    if (now >= last + PUBLISH_EVERY_NS && atomic_compare_exchange_strong(&warmer->published_ns, &last, now))
        samples_sync(warmer->engine->samples);
}

static feedfs_status warm_record(const struct warmer *warmer, struct decoder *decoder,
                                 struct kept_record entry, uint64_t following, feedfs_error *err)
{
    const struct plan *plan = warmer->dataset->plan;
    bool has_sample =
        entry.part->samples && sample_on_disk(entry.part->samples, entry.record) && frames_on_disk(entry);
    if (has_sample && (!warmer->only_learns || entry_keeper_has_seen(entry)))
        return FEEDFS_OK;
    uint64_t decoded = decoder->counts.decoded;
    feedfs_status status;
    LOAN_RUN(&decoder->loan, status,
             (warmer->only_learns ? decoder_learn : decoder_warm)(decoder, plan, entry, following), err);
    decoder->counts.decoded = min_u64(decoder->counts.decoded, decoded + 1); /* a retry is not counted */
    if (status != FEEDFS_OK)
        shard_blame(entry.part->shard, entry.record, err);
    return status;
}

static feedfs_status warm_run(struct warmer *warmer, struct decoder *decoder, uint64_t first, uint64_t end,
                              uint64_t task_end, feedfs_error *err)
{
    for (uint64_t number = first; number < end; number++) {
        struct kept_record entry = dataset_kept_record(warmer->dataset, number);
        uint64_t following = min_u64(task_end - number, entry.part->shard->records - entry.record) - 1;
        TRY(warm_record(warmer, decoder, entry, following, err));
    }
    return FEEDFS_OK;
}

static bool has_room(const struct warmer *warmer, const struct decoder *decoder)
{
    return warmer->only_learns ? !decoder->counts.jpegs.unsaved
                               : !samples_usage(warmer->engine->samples).disk_full;
}

static feedfs_status warm_task(void *context, size_t index, unsigned thread, struct progress *progress,
                               feedfs_error *err)
{
    struct warmer *warmer = context;
    struct decoder *decoder = &warmer->engine->workers.all[thread].decoder;
    decoder->run.err = err;
    uint64_t first = warmer->first + index * warmer->task_records;
    uint64_t end = min_u64(warmer->end, first + warmer->task_records);
    uint64_t run = divide_up(FLUSH_EVERY_BYTES, warmer->dataset->bytes / warmer->dataset->all_records);
    feedfs_status status = FEEDFS_OK;
    for (; status == FEEDFS_OK && first < end && has_room(warmer, decoder); first += run) {
        status = warm_run(warmer, decoder, first, min_u64(end, first + run), end, err);
        if (!warmer->only_learns) {
            sample_flush(decoder->samples);
            publish_if_due(warmer);
        }
        if (status == FEEDFS_OK && !progress_add(progress, min_u64(run, end - first)))
            status = error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
    }
    loan_repay(&decoder->loan);
    return status;
}

static feedfs_status warm_all(struct warmer *warmer, const struct reporter *reporter, feedfs_error *err)
{
    unsigned threads = warmer->engine->memory.threads;
    uint64_t records = warmer->end - warmer->first;
    warmer->task_records = min_u64(MOST_TASK_RECORDS, 1 + records / threads / TASKS_PER_THREAD);
    return parallel_run(
        &(struct parallel_work){warm_task, warmer, divide_up(records, warmer->task_records), threads,
                                reporter, warmer->only_learns ? "learning entry points" : "warming", records},
        err);
}

static feedfs_status save_samples(struct warmer *warmer, const struct reporter *reporter,
                                  struct warm_totals *totals, feedfs_error *err)
{
    unsigned threads = warmer->engine->memory.threads;
    uint64_t records = warmer->end - warmer->first;
    warmer->published_ns = clock_ns();
    struct samples *samples = warmer->engine->samples;
    struct lock_wait wait = {warmer->engine->store, reporter, "saving samples", false};
    for (;;) { /* again for what was not saved while another process held the disk quota's lock */
        TRY(warm_all(warmer, reporter, err));
        if (!samples_usage(samples).quota_held)
            break;
        TRY(lock_wait_for_quota(&wait, err));
        samples_resume(samples);
        for (unsigned i = 0; i < threads; i++)
            sample_flush(warmer->engine->workers.all[i].decoder.samples); /* which lets it write again */
    }
    bool removed = samples_audit(samples), is_full = samples_usage(samples).disk_full;
    uint64_t cached = 0;
    for (uint64_t number = warmer->first; number < warmer->end; number++) {
        struct kept_record entry = dataset_kept_record(warmer->dataset, number);
        cached += sample_on_disk(entry.part->samples, entry.record) && (!is_full || frames_on_disk(entry));
    }
    totals->cached += cached;
    if (removed && cached < records && !is_full)
        store_note_failure(warmer->engine->store, ENOENT);
    return FEEDFS_OK;
}

feedfs_status engine_warm(const struct engine_options *options, uint64_t part, uint64_t parts,
                          struct warm_totals *totals, feedfs_error *err)
{
    struct engine *engine;
    *totals = (struct warm_totals){0};
    TRY(engine_open_for(&engine, options, USE_WARMING, err));
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; status == FEEDFS_OK && i < engine->leaf_count; i++) {
        unsigned __int128 kept = engine->leaves[i]->kept;
        struct warmer warmer = {engine, engine->leaves[i], .first = (uint64_t)(kept * part / parts),
                                .end = (uint64_t)(kept * (part + 1) / parts)};
        totals->records += warmer.end - warmer.first;
        if (engine->samples && engine->disk_limit)
            status = save_samples(&warmer, &options->reporter, totals, err);
        warmer.only_learns = true; /* for the records that were not decoded just now */
        if (status == FEEDFS_OK && engine->decodes_jpegs && warmer.dataset->plan->has_jpegs)
            status = warm_all(&warmer, &options->reporter, err);
    }
    for (unsigned i = 0; i < engine->memory.threads; i++) {
        totals->decoded += engine->workers.all[i].decoder.counts.decoded;
        totals->learned += engine->workers.all[i].decoder.counts.jpegs.learned;
        totals->stopped_learning |= engine->workers.all[i].decoder.counts.jpegs.unsaved > 0;
    }
    workers_close(engine); /* first, since that may still write */
    if (engine->samples) {
        struct samples_usage usage = samples_usage(engine->samples);
        totals->disk_bytes = usage.disk_bytes;
        totals->disk_full = usage.disk_full;
        totals->disk_limit = engine->disk_limit;
    }
    int failure = store_failure(engine->store);
    if (failure)
        error_format(&totals->unsaved, FEEDFS_ERR_IO, failure,
                     "cannot save everything in the cache folder %s%s", store_folder(engine->store),
                     failure == ENOENT ? ", from which files were removed meanwhile" : "");
    engine_close(engine);
    return status;
}
