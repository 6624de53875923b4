/* Labels that `blend` has mixed or smoothed, in few enough words for a caption. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_SHARES_H
#define FEEDFS_TOOLS_CLI_INSPECT_SHARES_H

#include "tools/cli/inspect/column.h"

/* If the row is fractions that add up to 1, of which one or two stand above all the equal others, appends
 * their places and shares, as "3=62% 7=28%", and returns true. */
bool shares_describe(const struct shown_column *column, uint64_t row, struct text *out);

#endif
