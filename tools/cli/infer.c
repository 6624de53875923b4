/* feedfs infer: a spec from the records. */
#include "fs/infer/infer.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    struct cli_source source;
    struct text yaml = {0};
    feedfs_status status = cli_source_open(&source, call, err);
    if (status == FEEDFS_OK)
        status = infer_edited_spec(source.source, &source.options, &call->engine,
                                   cli_given(call, "normalize"), &yaml, err);
    cli_source_close(&source);
    if (status == FEEDFS_OK)
        status = cli_print(&yaml, err);
    text_free(&yaml);
    return status;
}

const struct command command_infer = {
    .name = "infer",
    .usage = "SOURCE",
    .summary = "print a spec that fits the records",
    .details = "Every record is read. Each split becomes a view and each feature a tensor, and\n"
               "comments show what you may want to change. A mount without a spec uses this one.",
    .example = "feedfs infer data/ > spec.yaml",
    .options =
        (const struct cli_option[]){{"normalize", NULL, "add the training view's means and stds", 0}, {0}},
    .reads_source = true,
    .run = run,
};
