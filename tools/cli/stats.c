/* feedfs stats. */
#include <stdlib.h>
#include <unistd.h>

#include "codec/base/address.h"
#include "codec/base/json_load.h"
#include "fs/mount/mount.h"
#include "fs/mount/point.h"
#include "fs/serve/member.h"
#include "fs/serve/protocol.h"
#include "tools/cli/command.h"
#include "tools/cli/inspect/verdict.h"
#include "tools/cli/terminal/output.h"

#define WATCH_SECONDS 10 /* how far back --watch looks */
#define BAR_CELLS 30

static feedfs_status read_server(const char *socket, json_t **stats, feedfs_error *err)
{
    struct text text = {0};
    feedfs_status status = server_read_stats(socket, &text, err);
    if (status == FEEDFS_OK)
        status = json_load_slice(stats, text_slice(&text), 0, err);
    text_free(&text);
    bool has_ended = status == FEEDFS_ERR_IO && (err->sys_errno == ECONNREFUSED || err->sys_errno == ENOENT);
    return has_ended ? FEEDFS_ERR_RANGE : status;
}

static feedfs_status read_mount(const char *point, json_t **stats, feedfs_error *err)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/stats.json", point) >= PATH_MAX)
        return error_sys(err, ENAMETOOLONG, "%s", point);
    FILE *file = fopen(path, "re");
    if (!file && errno != ENOENT && errno != ENOTDIR)
        return point_explain(point, errno, err);
    *stats = file ? json_loadf(file, 0, NULL) : NULL;
    if (file)
        fclose(file);
    if (json_is_object(json_object_get(*stats, "stage_seconds")))
        return FEEDFS_OK;
    json_decref(*stats);
    *stats = NULL;
    return error_set(err, FEEDFS_ERR_RANGE,
                     "%s is not the top of a feedfs mount, and you have no server of it", point);
}

/* `socket` is left empty unless `place` is a server's socket, or the SOURCE of one of this user's servers. */
static feedfs_status find_server(const char *place, char socket[SOCKET_CAPACITY], feedfs_error *err)
{
    struct stat about;
    if (string_starts_with(place, SERVE_PREFIX) || (stat(place, &about) == 0 && S_ISSOCK(about.st_mode))) {
        bool fits = snprintf(socket, SOCKET_CAPACITY, "%s", place) < SOCKET_CAPACITY;
        return fits ? FEEDFS_OK : error_sys(err, ENAMETOOLONG, "%s", place);
    }
    struct text names = {0};
    size_t count = identity_list_servers(place, &names);
    feedfs_status status = names.failed ? error_nomem(err) : FEEDFS_OK;
    if (status == FEEDFS_OK && count > 1)
        status = error_set(err, FEEDFS_ERR_USAGE, "%.*s has %zu servers, so name one: %s", BARE(place), count,
                           names.data);
    snprintf(socket, SOCKET_CAPACITY, "%s", text_string(&names));
    text_free(&names);
    return status;
}

static double per_second(double amount, const struct activity *activity)
{
    return activity->seconds > 0 ? amount / activity->seconds : 0;
}

static uint64_t whole(double amount)
{
    return amount > 0 && amount < 0x1p63 ? (uint64_t)amount : 0;
}

static void start_line(const char *title, struct text *out)
{
    text_printf(out, "%s%-12s%s", cli_style(STYLE_BOLD), title, cli_style(STYLE_PLAIN));
}

static void describe_pace(const struct activity *activity, const json_t *now, struct text *out)
{
    start_line("throughput", out);
    text_count(out, per_second(activity->records, activity));
    text_add(out, " records/s, ");
    text_count(out, per_second(activity->batches, activity));
    text_add(out, " batches/s, ");
    text_bytes(out, whole(per_second(activity->bytes, activity)));
    text_add(out, "/s\n");
    start_line("waiting", out);
    text_printf(out, "%.0f%% of the %.1f s that readers were active\n", 100 * activity->waiting_share,
                activity->seconds);
    start_line("workers", out);
    text_printf(out, "%.0f, busy %.0f%% of that time\n", stats_number(now, NULL, "threads"),
                100 * activity->busy_share);
    for (int work = 0; work < WORK_COUNT; work++) {
        int cells = (int)(activity->work_shares[work] * BAR_CELLS + 0.5);
        text_printf(out, "  %-10s%3.0f%% %8.2f s%s", work_names[work], 100 * activity->work_shares[work],
                    activity->work_seconds[work], cells ? "  " : "");
        while (cells-- > 0)
            text_add(out, "#");
        text_add(out, "\n");
    }
}

static void describe_use(double used, double limit, struct text *out)
{
    text_bytes(out, whole(used));
    text_add(out, " of ");
    text_bytes(out, whole(limit));
}

static void describe_cache(const struct activity *activity, const json_t *now, struct text *out)
{
    double lookups = activity->cache_hits + activity->cache_misses;
    start_line("cache", out);
    if (!json_is_true(json_object_get(json_object_get(now, "cache"), "enabled"))) {
        text_add(out, "off\n");
        return;
    }
    if (lookups > 0)
        text_printf(out, "%.0f%% hits, ", 100 * activity->cache_hits / lookups);
    else
        text_add(out, "no lookups, ");
    describe_use(stats_number(now, "cache", "disk_bytes"), stats_number(now, "cache", "disk_limit"), out);
    text_add(out, " on disk\n");
}

static bool is_of_server(const json_t *stats)
{
    return json_object_get(stats, "server");
}

static void describe_fetching(const json_t *now, struct text *out)
{
    double bytes = stats_number(now, "fetched", "bytes"), requests = stats_number(now, "fetched", "requests");
    double limit = stats_number(now, "local_copy", "limit");
    if (bytes > 0 || requests > 0) {
        start_line("fetched", out);
        text_bytes(out, whole(bytes));
        if (requests > 0)
            text_printf(out, " in %.0f request%s, %.0f of them retries", requests, plural(whole(requests)),
                        stats_number(now, "fetched", "retries"));
        text_add(out, "\n");
    }
    if (limit > 0) {
        start_line("local copy", out);
        describe_use(stats_number(now, "local_copy", "bytes"), limit, out);
        text_add(out, json_is_true(json_object_get(json_object_get(now, "local_copy"), "full")) ? ", full\n"
                                                                                                : "\n");
    }
}

static void describe_text(const struct activity *activity, const json_t *now, struct text *out)
{
    if (is_of_server(now)) {
        double loaders = stats_number(now, "server", "loaders");
        start_line("server", out);
        text_printf(out, "process %.0f, with %.0f loader%s\n", stats_number(now, "server", "pid"), loaders,
                    plural(whole(loaders)));
    }
    describe_pace(activity, now, out);
    describe_cache(activity, now, out);
    describe_fetching(now, out);
    start_line("memory", out);
    describe_use(stats_number(now, "memory", "used"), stats_number(now, "memory", "budget"), out);
    text_add(out, "\n");
    start_line("route", out);
    const char *route = json_string_value(json_object_get(now, "delivery"));
    text_printf(out, "%.0f batches by hand-off", stats_number(now, NULL, "handoffs"));
    if (!is_of_server(now)) {
        text_printf(out, ", %.0f by ", stats_number(now, NULL, "opens"));
        text_printable(out, slice_of(route ? route : "file"));
    }
    text_add(out, "\n");
    const char *cause, *remedy;
    if (json_unpack((json_t *)now, "{s:{s:s, s:s}}", "copy_reason", "cause", &cause, "remedy", &remedy) ==
        0) {
        start_line("", out);
        text_add(out, "opened files are copied, since ");
        text_printable(out, slice_of(cause));
        text_add(out, "\n");
        start_line("", out);
        text_add(out, "to avoid that, ");
        text_printable(out, slice_of(remedy));
        text_add(out, COPY_ALTERNATIVE "\n");
    }
    if (activity->errors > 0) {
        start_line("errors", out);
        text_printf(out, "%s%.0f%s, %s\n", cli_style(STYLE_RED), activity->errors, cli_style(STYLE_PLAIN),
                    is_of_server(now) ? "explained to the loaders" : "explained in errors.log");
    }
    struct verdict verdict = verdict_for(activity, now);
    text_printf(out, "\n%s%s%s\n", cli_style(STYLE_BOLD), verdict.text, cli_style(STYLE_PLAIN));
    if (verdict.advice)
        text_printf(out, "to go faster, %s\n", verdict.advice);
}

/* The rates and the verdict, followed by the counters of stats.json. */
static void describe_json(const struct activity *activity, json_t *now, bool on_one_line, struct text *out)
{
    struct verdict verdict = verdict_for(activity, now);
    json_t *shares = json_object();
    for (int work = 0; work < WORK_COUNT; work++)
        out->failed |=
            json_object_set_new(shares, work_names[work], json_real(activity->work_shares[work])) != 0;
    json_t *report =
        json_pack("{s:f, s:f, s:f, s:o, s:{s:s, s:s?, s:s, s:s?}}", "records_per_second",
                  per_second(activity->records, activity), "waiting_share", activity->waiting_share,
                  "busy_share", activity->busy_share, "stage_shares", shares, "verdict", "bound",
                  verdict.bound, "stage", verdict.stage, "text", verdict.text, "advice", verdict.advice);
    size_t flags = JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12) | JSON_INDENT(on_one_line ? 0 : 2);
    char *dumped = json_object_update_missing(report, now) == 0 ? json_dumps(report, flags) : NULL;
    out->failed |= !dumped;
    text_printf(out, "%s\n", dumped ? dumped : "");
    free(dumped);
    json_decref(report);
}

static feedfs_status report(const struct invocation *call, const json_t *before, json_t *now,
                            feedfs_error *err)
{
    bool watching = cli_given(call, "watch");
    struct activity activity = activity_between(before, now);
    struct text out = {0};
    if (cli_given(call, "json")) {
        describe_json(&activity, now, watching, &out);
    } else {
        if (watching && cli_is_terminal(STDOUT_FILENO))
            text_add(&out, "\033[H\033[J"); /* clears the screen */
        else if (before)
            text_add(&out, "\n");
        start_line("period", &out);
        text_add(&out, "the last ");
        text_duration(&out, stats_number(now, NULL, "uptime_seconds") -
                                stats_number(before, NULL, "uptime_seconds"));
        text_add(&out, before ? "\n" : is_of_server(now) ? ", since the start\n" : ", since mounting\n");
        describe_text(&activity, now, &out);
    }
    TRY(cli_print_and_free(&out, err));
    return cli_flush(err);
}

static feedfs_status run_stats(struct invocation *call, feedfs_error *err)
{
    json_t *readings[WATCH_SECONDS + 1] = {0};
    char socket[SOCKET_CAPACITY];
    feedfs_status status = find_server(call->arguments[0], socket, err);
    for (size_t second = 0; status == FEEDFS_OK; second++) {
        json_t **now = &readings[second % COUNT_OF(readings)];
        json_t *before = readings[second > WATCH_SECONDS ? (second + 1) % COUNT_OF(readings) : 0];
        json_decref(*now);
        *now = NULL;
        status = *socket ? read_server(socket, now, err) : read_mount(call->arguments[0], now, err);
        if (status == FEEDFS_ERR_RANGE && second > 0) {
            status = FEEDFS_OK; /* it was unmounted, or has ended */
            break;
        }
        if (status == FEEDFS_OK)
            status = report(call, before, *now, err);
        if (!cli_given(call, "watch"))
            break;
        if (status == FEEDFS_OK)
            sleep(1);
    }
    for (size_t i = 0; i < COUNT_OF(readings); i++)
        json_decref(readings[i]);
    return status;
}

const struct command command_stats = {
    .name = "stats",
    .usage = "MOUNTPOINT",
    .summary = "show throughput, stalls, and what limits them",
    .details = "For `feedfs serve`, give its SOURCE or its socket in place of MOUNTPOINT.",
    .example = "feedfs stats mnt/ --watch\n"
               "feedfs stats mnt/ --json | jq -r .verdict.text",
    .options =
        (const struct cli_option[]){
            {"watch", NULL, "report each second on the last ten, until unmounted", 0},
            {"json", NULL, "print JSON; with --watch, a report on each line", 0},
            {0},
        },
    .run = run_stats,
};
