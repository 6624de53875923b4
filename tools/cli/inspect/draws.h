/* What a row drew, from its entry in origins.json. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_DRAWS_H
#define FEEDFS_TOOLS_CLI_INSPECT_DRAWS_H

#include <jansson.h>

#include "codec/base/text.h"

/* Appends the entry's `draws` and `blend`, where it has them, as further members of a JSON object. */
void draws_add_json(json_t *origin, struct text *out);

/* Appends a table's rows, as table_lay_out takes them: the row, the tensor and its copy, the step, and what
 * that drew. Appends none for an entry without draws. */
void draws_add_cells(json_t *origin, struct text *cells);

#endif
