/* Text in aligned columns, under a bold heading. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_TABLE_H
#define FEEDFS_TOOLS_CLI_INSPECT_TABLE_H

#include "codec/base/text.h"

#define TABLE_MAX_COLUMNS 8

/* `cells` holds printable text, the heading first, with a tab after each cell and a newline after each row's
 * last. `alignment` has an 'l' or an 'r' for each column. */
void table_lay_out(const struct text *cells, const char *alignment, struct text *out);

#endif
