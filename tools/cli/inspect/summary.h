/* Each tensor's dtype, shape, minimum, maximum, mean and count of NaNs, over all its stored values. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_SUMMARY_H
#define FEEDFS_TOOLS_CLI_INSPECT_SUMMARY_H

#include "tools/cli/inspect/column.h"

/* Fails if a tensor's offsets or lengths are damaged. */
feedfs_status summary_describe(const struct shown_batch *batch, bool as_json, struct text *out,
                               feedfs_error *err);

#endif
