/* feedfs index */
#include "fs/engine/index.h"

#include <inttypes.h>

#include "codec/base/quantity.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"

static void describe_as_json(const struct published *totals, struct text *out)
{
    const struct draft_totals *files = &totals->files;
    text_printf(out,
                "{\"shards\": %" PRIu64 ", \"shards_read\": %" PRIu64 ", \"records\": %" PRIu64
                ", \"tables\": %" PRIu64 ", \"bytes\": %" PRIu64 ", \"files_written\": %" PRIu64
                ", \"files_removed\": %" PRIu64 "}\n",
                totals->shards, totals->shards_read, totals->records, files->tables, files->bytes,
                files->written, files->removed);
}

static void describe(const struct published *totals, struct text *out)
{
    const struct draft_totals *files = &totals->files;
    text_printf(out, "%" PRIu64 " record%s in %" PRIu64 " shard%s (%" PRIu64 " read now); the index takes ",
                totals->records, plural(totals->records), totals->shards, plural(totals->shards),
                totals->shards_read);
    text_bytes(out, files->bytes);
    text_printf(out, ", with %" PRIu64 " file%s written and %" PRIu64 " removed\n", files->written,
                plural(files->written), files->removed);
}

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    struct published totals;
    TRY(cli_refuse_address("DIR", call->arguments[1], err));
    TRY(engine_write_index(&call->engine, call->arguments[1], &totals, err));
    struct text out = {0};
    (cli_given(call, "json") ? describe_as_json : describe)(&totals, &out);
    return cli_print_and_free(&out, err);
}

static const struct cli_option options[] = {
    {"json", NULL, "print JSON", 0},
    {0},
};

const struct command command_index = {
    .name = "index",
    .usage = "SOURCE DIR",
    .summary = "write an index with which any machine opens SOURCE at once",
    .details =
        "DIR gets the places of all records, and the spec's tables. Use it with --index DIR, or copy it\n"
        "to SOURCE/feedfs-index/. Run again, it reads only the shards that have changed.",
    .example = "feedfs index data/ data/feedfs-index\nfeedfs index s3://bucket/data index/ --spec train.yaml",
    .options = options,
    .reads_source = true,
    .run = run,
};
