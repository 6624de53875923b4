/* The forms in which `feedfs show` presents a whole batch. Each has a file of its own. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_FORMS_H
#define FEEDFS_TOOLS_CLI_INSPECT_FORMS_H

#include "tools/cli/inspect/scene.h"

/* Each tensor's dtype, shape, minimum, maximum, mean and count of NaNs, over all its stored values. Fails if
 * a tensor's offsets or lengths are damaged. */
feedfs_status summary_describe(const struct shown_batch *batch, bool as_json, struct text *out,
                               feedfs_error *err);

/* The records behind the rows and their draws, which only the batch's mount knows: tables, or a JSON object
 * on each line. */
feedfs_status origins_describe(const char *batch_path, struct shown_span rows, bool as_json, struct text *out,
                               feedfs_error *err);

#define SHEET_MAX_PICTURES 1024

/* Appends a PNG file with a cell for each row: the scene's pictures side by side, over the row's number and
 * label. `rows` is not empty, and has at most SHEET_MAX_PICTURES pictures. `labels` may be NULL. */
feedfs_status sheet_draw(const struct scene *scene, const struct shown_column *labels, struct shown_span rows,
                         struct text *png, feedfs_error *err);

/* For the forms that are tables. `cells` holds printable text, the heading first, with a tab after each cell
 * and a newline after each row's last. `alignment` has an 'l' or an 'r' for each of at most 8 columns. */
void table_lay_out(const struct text *cells, const char *alignment, struct text *out);

#endif
