/* feedfs check: every bad record, in one pass. */
#include <inttypes.h>

#include "fs/engine/check.h"
#include "tools/cli/command.h"
#include "tools/cli/terminal/output.h"

#define JSON_START "{\"bad\": ["

struct listing {
    bool as_json;
    uint64_t count;
    struct text out;
    feedfs_error failure; /* of the first write that failed */
};

static void describe_as_json(const struct finding *finding, struct text *out)
{
    text_add(out, "{\"shard\": ");
    text_json_string(out, slice_of(finding->shard));
    text_printf(out, ", \"record\": %" PRIu64 ", \"offset\": %" PRIu64 ", \"ends_shard\": %s, \"view\": ",
                finding->record, finding->offset, finding->ends_shard ? "true" : "false");
    text_json_string(out, slice_of(finding->view));
    text_add(out, ", \"message\": ");
    text_json_string(out, slice_of(finding->message));
    text_add(out, "}");
}

static void list_finding(void *context, const struct finding *finding)
{
    struct listing *listing = context;
    if (listing->failure.status != FEEDFS_OK)
        return;
    if (listing->as_json) {
        text_add(&listing->out, listing->count++ ? ", " : JSON_START);
        describe_as_json(finding, &listing->out);
    } else {
        text_printf(&listing->out, "%s\n", finding->message);
    }
    cli_print(&listing->out, &listing->failure);
}

static feedfs_status conclude(struct listing *listing, const struct check_totals *totals, feedfs_error *err)
{
    if (listing->failure.status != FEEDFS_OK) {
        *err = listing->failure;
        return err->status;
    }
    if (listing->as_json)
        text_printf(&listing->out, "%s], \"records\": %" PRIu64 ", \"shards\": %" PRIu64 "}\n",
                    listing->count ? "" : JSON_START, totals->records, totals->shards);
    else if (totals->findings == 0)
        text_printf(&listing->out, "%" PRIu64 " record%s in %" PRIu64 " shard%s, none bad\n", totals->records,
                    plural(totals->records), totals->shards, plural(totals->shards));
    TRY(cli_print(&listing->out, err));
    TRY(cli_flush(err));
    if (totals->findings == 0)
        return FEEDFS_OK;
    return error_set(err, FEEDFS_ERR_DATA,
                     "%" PRIu64 " bad record%s in %" PRIu64
                     " shard%s checked; `on_error: skip` in the spec leaves bad records out",
                     totals->findings, plural(totals->findings), totals->shards, plural(totals->shards));
}

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    struct listing listing = {.as_json = cli_given(call, "json")};
    struct check_totals totals;
    feedfs_status status = engine_check(&call->engine, list_finding, &listing, &totals, err);
    if (status == FEEDFS_OK)
        status = conclude(&listing, &totals, err);
    text_free(&listing.out);
    return status;
}

const struct command command_check = {
    .name = "check",
    .usage = "SOURCE",
    .summary = "list every bad record",
    .details = "Every record is read and decoded as the spec says. Each bad one is printed with its\n"
               "file, number, byte offset and cause, and the exit status is then 1.",
    .example = "feedfs check data/ --spec spec.yaml\n"
               "feedfs check data/ --json | jq -r '.bad[].shard' | uniq -c",
    .options = (const struct cli_option[]){{"json", NULL, "print one JSON object", 0}, {0}},
    .reads_source = true,
    .run = run,
};
