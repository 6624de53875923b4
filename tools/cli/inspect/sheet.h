/* A contact sheet: a batch's pictures side by side, each over its row number and label. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_SHEET_H
#define FEEDFS_TOOLS_CLI_INSPECT_SHEET_H

#include "tools/cli/inspect/column.h"

#define SHEET_MAX_PICTURES 1024

/* Whether its rows are pictures, or lists of them, by the metadata or else by their shape. */
bool sheet_can_draw(const struct shown_column *column);

/* Appends a PNG file. `rows` is not empty, and lies within `pictures`. `labels` may be NULL. */
feedfs_status sheet_draw(const struct shown_column *pictures, const struct shown_column *labels,
                         struct shown_span rows, struct text *png, feedfs_error *err);

#endif
