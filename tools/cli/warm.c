/* feedfs warm */
#include "fs/engine/warm.h"

#include <inttypes.h>

#include "codec/base/quantity.h"
#include "tools/cli/command.h"
#include "tools/cli/terminal/output.h"

/* Part N is part 0, so that counting from 0 and counting from 1 both cover everything. */
static feedfs_status read_part(const char *given, uint64_t *part, uint64_t *parts, feedfs_error *err)
{
    const char *slash = strchr(given, '/');
    if (!slash ||
        !quantity_parse_count((struct slice){(const uint8_t *)given, (size_t)(slash - given)}, part) ||
        !quantity_parse_count(slice_of(slash + 1), parts) || *parts == 0 || *parts > MAX_WORLD_SIZE ||
        *part > *parts)
        return error_set(err, FEEDFS_ERR_USAGE, "--part needs I/N, such as one of 0/4 to 3/4, not \"%s\"",
                         given);
    *part %= *parts;
    return FEEDFS_OK;
}

static void describe_as_json(const struct warm_totals *totals, struct text *out)
{
    text_printf(out,
                "{\"records\": %" PRIu64 ", \"cached\": %" PRIu64 ", \"decoded\": %" PRIu64
                ", \"disk_bytes\": %" PRIu64 ", \"disk_limit\": %" PRIu64
                ", \"disk_full\": %s, \"jpegs_learned\": %" PRIu64 "}\n",
                totals->records, totals->cached, totals->decoded, totals->disk_bytes, totals->disk_limit,
                totals->disk_full ? "true" : "false", totals->learned);
}

static void describe_shortfall(const struct warm_totals *totals, bool whole, struct text *out)
{
    if (!totals->disk_full) {
        text_add(out, "the rest needs more --memory or --cache-size\n");
        return;
    }
    text_add(out, "the cache is full");
    if (whole && totals->cached) {
        text_add(out, "; all of it needs a --cache-size, and free space, of about ");
        text_bytes(out,
                   (uint64_t)((double)totals->disk_bytes / (double)totals->cached * (double)totals->records));
    } else {
        text_add(out, "; the rest needs a larger --cache-size or more free space");
    }
    text_add(out, "\n");
}

static void describe(const struct warm_totals *totals, bool whole, double seconds, struct text *out)
{
    bool failed = totals->unsaved.status != FEEDFS_OK;
    /* If what failed to be saved is an index or a table, the figures would look like success. */
    if (failed && (!totals->disk_limit || totals->cached == totals->records))
        return;
    if (totals->learned)
        text_printf(out, "learned the entry points of %" PRIu64 " JPEG%s\n", totals->learned,
                    plural(totals->learned));
    if (totals->stopped_learning && !failed)
        text_add(out, "the disk has no room for the entry points of all JPEGs\n");
    if (!totals->disk_limit) {
        text_printf(out, "%" PRIu64 " records indexed, and no samples kept\n", totals->records);
        return;
    }
    text_printf(out, "%" PRIu64 " of %" PRIu64 " records cached (%" PRIu64 "%%), %" PRIu64 " decoded in ",
                totals->cached, totals->records,
                totals->records ? totals->cached * 100 / totals->records : 100, totals->decoded);
    text_duration(out, seconds);
    text_add(out, "; samples take ");
    text_bytes(out, totals->disk_bytes);
    text_add(out, " of ");
    text_bytes(out, totals->disk_limit);
    text_add(out, "\n");
    if (totals->cached < totals->records && !failed)
        describe_shortfall(totals, whole, out);
}

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    uint64_t part = 0, parts = 1, start = clock_ns();
    if (cli_given(call, "part"))
        TRY(read_part(cli_value(call, "part"), &part, &parts, err));
    call->engine.only_view = cli_value(call, "view");
    struct warm_totals totals;
    TRY(engine_warm(&call->engine, part, parts, &totals, err));

    struct text out = {0};
    if (cli_given(call, "json"))
        describe_as_json(&totals, &out);
    else
        describe(&totals, parts == 1, (double)(clock_ns() - start) / 1e9, &out);
    TRY(cli_print_and_free(&out, err));
    *err = totals.unsaved;
    return totals.unsaved.status;
}

static const struct cli_option options[] = {
    {"view", "NAME", "only this view", 0},
    {"part", "I/N", "only part I of N; count from 0 or from 1", 0},
    {"json", NULL, "print JSON", 0},
    {0},
};

const struct command command_warm = {
    .name = "warm",
    .usage = "SOURCE",
    .summary = "fill the index and the disk cache ahead of training",
    .details = "It goes on from where an earlier run stopped. Parts may run at once, on any machines that\n"
               "share the cache folder.",
    .example = "feedfs warm data/\nfeedfs warm data/ --cache-dir /shared/cache --cache-size 2T --part 3/16",
    .options = options,
    .reads_source = true,
    .run = run,
};
