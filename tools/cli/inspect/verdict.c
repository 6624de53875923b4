#include "tools/cli/inspect/verdict.h"

#include <ctype.h>
#include <math.h>

#define HARMLESS_WAITING 0.1
#define IDLE_WORKERS 0.25
#define BATCHES_PER_STEP 32 /* at most, over the ranks on one machine */

const char *const work_names[WORK_COUNT] = {"read",      "inflate", "parse",  "decode",
                                            "transform", "cache",   "deliver"};

static const json_t *member(const json_t *stats, const char *group, const char *key)
{
    return json_object_get(group ? json_object_get(stats, group) : stats, key);
}

double stats_number(const json_t *stats, const char *group, const char *key)
{
    return json_number_value(member(stats, group, key));
}

static double growth(const json_t *before, const json_t *now, const char *group, const char *key)
{
    return fmax(0, stats_number(now, group, key) - stats_number(before, group, key));
}

static double share(double part, double whole)
{
    return whole > 0 ? fmin(1, part / whole) : 0;
}

struct activity activity_between(const json_t *before, const json_t *now)
{
    struct activity activity = {
        .seconds = growth(before, now, NULL, "active_seconds"),
        .records = growth(before, now, NULL, "records_served"),
        .batches = growth(before, now, NULL, "batches_served"),
        .bytes = growth(before, now, NULL, "bytes_served"),
        .cache_hits = growth(before, now, NULL, "cache_hits"),
        .cache_misses = growth(before, now, NULL, "cache_misses"),
        .errors = growth(before, now, NULL, "errors"),
    };
    /* Active time leaves out long pauses between requests. If every training step is such a pause, only the
     * waits would be left, so the uptime is used. */
    double pauses = growth(before, now, NULL, "pauses");
    if (pauses * BATCHES_PER_STEP >= activity.batches && activity.seconds < pauses)
        activity.seconds = growth(before, now, NULL, "uptime_seconds");
    /* On the copy route a reader also waits after its open, while the bytes are copied. */
    double copying = growth(before, now, NULL, "copy_seconds"), total = 0;
    activity.work_seconds[WORK_DELIVER] = copying + growth(before, now, NULL, "copy_ahead_seconds");
    for (int work = 0; work < WORK_COUNT; work++)
        total += activity.work_seconds[work] += growth(before, now, "stage_seconds", work_names[work]);
    for (int work = 0; work < WORK_COUNT; work++)
        activity.work_shares[work] = share(activity.work_seconds[work], total);
    activity.waiting_share = share(growth(before, now, NULL, "stalled_seconds") + copying, activity.seconds);
    activity.busy_share = share(total, activity.seconds * stats_number(now, NULL, "threads"));
    return activity;
}

static const char *advise_on_decoding(const json_t *now)
{
    if (!json_is_true(member(now, "cache", "enabled")))
        return "drop --no-cache, so that each record is decoded once, or raise --threads if cores are free";
    if (json_is_true(member(now, "cache", "disk_full")))
        return "the cache is full: raise --cache-size or --memory, or --threads if cores are free";
    return "raise --threads if cores are free; `feedfs warm` decodes ahead what the cache can keep";
}

static const char *advise_on_reading(const json_t *now)
{
    if (json_is_true(member(now, "local_copy", "full")))
        return "the local copy is full: raise --local-copy, or set `shuffle: {window: RECORDS}` for longer "
               "reads";
    if (stats_number(now, "local_copy", "limit") > 0)
        return "let the local copy fill: what has been fetched once is read from there";
    return "set `shuffle: {window: RECORDS}` for longer reads, raise --threads for more of them at once, "
           "or move SOURCE to faster storage";
}

static const char *advise(enum work work, const json_t *now)
{
    switch (work) {
    case WORK_READ:
        return advise_on_reading(now);
    case WORK_INFLATE:
        return "raise --threads if cores are free, or store the data uncompressed";
    case WORK_PARSE:
        return "raise --threads if cores are free, or take unused tensors out of the spec";
    case WORK_DECODE:
        return advise_on_decoding(now);
    case WORK_TRANSFORM:
        return "raise --threads if cores are free, or leave casts and normalization to the GPU";
    case WORK_CACHE:
        return "raise --memory, so that more samples stay in memory, or put --cache-dir on a faster disk";
    default:
        return "read with feedfs.Loader or libfeedfs, which take batches without a copy, and let go of each "
               "batch when done with it";
    }
}

static void name_slowest_stage(struct verdict *verdict, const struct activity *activity, const json_t *now)
{
    static const char *const descriptions[WORK_COUNT] = {
        "reading the source", "inflating",        "parsing records", "decoding",
        "transforms",         "the sample cache", "delivery",
    };
    enum work worst = WORK_READ;
    for (enum work work = WORK_READ; work < WORK_COUNT; work++)
        worst = activity->work_seconds[work] > activity->work_seconds[worst] ? work : worst;
    const char *format = json_string_value(member(now, NULL, "decoding"));
    bool is_named = worst == WORK_DECODE && format && *format;
    for (const char *at = format; is_named && *at; at++)
        is_named = isalnum((unsigned char)*at) || *at == ' ';
    snprintf(verdict->text, sizeof verdict->text, "input-bound: %.0f%% in %.40s%s%s",
             100 * activity->work_shares[worst], is_named ? format : "", is_named ? " " : "",
             descriptions[worst]);
    verdict->stage = work_names[worst];
    verdict->advice = advise(worst, now);
}

struct verdict verdict_for(const struct activity *activity, const json_t *now)
{
    struct verdict verdict = {.bound = "input"};
    /* Counted in threads, not as a share: one thread that is always busy means that the workers are not idle.
     */
    double busy_threads = activity->busy_share * stats_number(now, NULL, "threads");
    bool is_idle = activity->batches == 0 && activity->waiting_share == 0;
    if (is_idle && stats_number(now, NULL, "waiting_opens") > 0) {
        snprintf(verdict.text, sizeof verdict.text,
                 "input-bound: readers are waiting, and no batch has come");
        verdict.advice = "check that SOURCE can be read";
    } else if (is_idle) {
        verdict.bound = "idle";
        snprintf(verdict.text, sizeof verdict.text, "idle: no batch was read");
    } else if (activity->waiting_share < HARMLESS_WAITING) {
        verdict.bound = "reader";
        snprintf(verdict.text, sizeof verdict.text,
                 "reader-bound: feedfs keeps up, and readers waited %.0f%% of the time",
                 100 * activity->waiting_share);
    } else if (busy_threads < IDLE_WORKERS * activity->waiting_share) {
        verdict.stage = "prefetch";
        snprintf(verdict.text, sizeof verdict.text,
                 "input-bound: readers waited while the workers stood idle");
        verdict.advice =
            "read batches in order, raise --memory for deeper prefetch, or leave feedfs more of the cores";
    } else {
        name_slowest_stage(&verdict, activity, now);
    }
    return verdict;
}
