/* The records behind a batch's rows, which only its mount knows. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_ORIGINS_H
#define FEEDFS_TOOLS_CLI_INSPECT_ORIGINS_H

#include "tools/cli/inspect/column.h"

/* A table, or a JSON object on each line. */
feedfs_status origins_describe(const char *batch_path, struct shown_span rows, bool as_json, struct text *out,
                               feedfs_error *err);

#endif
