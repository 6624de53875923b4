/* feedfs records: records as JSON lines. */
#include <stdlib.h>

#include "fs/source/source.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"
#include "tools/records/print.h"

struct job {
    struct cli_source input;
    struct reader *reader;
    struct printer printer;
    uint64_t wanted; /* records still to print */
    bool warned;
};

static feedfs_status print_record(struct job *job, struct shard *shard, uint64_t record, feedfs_error *err)
{
    struct slice payload;
    uint64_t following = min_u64(shard->records - record, job->wanted) - 1;
    feedfs_status status = reader_read(job->reader, shard, record, following, &payload, err);
    if (status == FEEDFS_OK)
        status = printer_print(&job->printer, payload, err);
    if (status != FEEDFS_OK) {
        shard_blame(shard, record, err);
        return status;
    }
    if (job->printer.left_out && !job->warned)
        cli_say("%s: a record is not strictly an Example or SequenceExample; unknown fields are left out",
                shard->name);
    job->warned |= job->printer.left_out;
    return cli_print(&job->printer.line, err);
}

static feedfs_status print_shard(struct job *job, struct shard *shard, feedfs_error *err)
{
    for (uint64_t record = 0; record < shard->records && job->wanted; record++, job->wanted--)
        TRY(print_record(job, shard, record, err));
    if (!shard->damage || !job->wanted)
        return FEEDFS_OK;
    *err = *shard->damage;
    return err->status;
}

/* Shards are indexed as they are reached, so a look at a large data set is quick. */
static feedfs_status print_source(struct job *job, feedfs_error *err)
{
    const char **names;
    size_t count;
    TRY(source_find(job->input.source, &names, &count, err));
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; i < count && job->wanted && status == FEEDFS_OK; i++) {
        struct shard_list list;
        status = source_select(job->input.source, &names[i], 1, &list, err);
        if (status == FEEDFS_OK)
            status = print_shard(job, list.shards[0], err);
        free(list.shards);
    }
    free(names);
    return status;
}

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    struct job job = {.wanted = UINT64_MAX};
    TRY(cli_number(call, "limit", 0, UINT64_MAX, &job.wanted, err));
    feedfs_status status = cli_source_open(&job.input, call, err);
    if (status == FEEDFS_OK) {
        job.reader = source_new_reader(job.input.source, NULL);
        status = job.reader ? print_source(&job, err) : error_nomem(err);
    }
    printer_free(&job.printer);
    reader_free(job.reader);
    cli_source_close(&job.input);
    return status;
}

const struct command command_records = {
    .name = "records",
    .usage = "SOURCE",
    .summary = "print records as JSON lines",
    .details = "Each line is one record as it is stored, in the form that `feedfs write` takes.\n"
               "No spec applies. A binary string is {\"base64\": \"...\"}.",
    .example = "feedfs records data/ --limit 3\n"
               "feedfs records data/ | jq '.label[0]' | sort | uniq -c",
    .options = (const struct cli_option[]){{"limit", "N", "stop after N records", 0}, {0}},
    .reads_source = true,
    .run = run,
};
