/* A view as plain files, on a mount or exported. Messages name the file. */
#ifndef FEEDFS_TOOLS_CLIENT_FOLDER_H
#define FEEDFS_TOOLS_CLIENT_FOLDER_H

#include <sys/stat.h>

#include "codec/base/text_file.h"
#include "tools/client/delivery.h"

#define MAX_TEXT_BYTES (UINT64_C(1) << 27) /* of an info.json or an errors.log */

/* Where a mount refuses the batch, the message is the mount's own. FEEDFS_ERR_STOPPED after a signal. */
feedfs_status folder_open_path(const char *path, struct delivery *out, feedfs_error *err);
feedfs_status folder_open_batch(const char *folder, uint64_t epoch, uint64_t batch, struct delivery *out,
                                feedfs_error *err);

/* One of the batches with no valid row that even out the ranks under `last_batch: pad`. An exported folder
 * has no files for them, so it is made from the view's `info` and the epoch's first batch. */
feedfs_status folder_make_blank(const char *folder, const char *info, uint64_t epoch, uint64_t batch,
                                struct delivery *out, feedfs_error *err);

feedfs_status folder_read_info(const char *folder, struct text *info, feedfs_error *err);

/* A cheap sign of whether info.json is still the same file. One that cannot be seen has no stamp. */
struct stat folder_stamp_info(const char *folder);
bool folder_has_stamp(const char *folder, const struct stat *stamp);

/* A mount can answer an open only with an errno, and puts the reason in its errors.log. This fails with that
 * reason, and gives FEEDFS_OK if there is none for `failure`. */
feedfs_status folder_explain_refusal(const char *path, int failure, feedfs_error *err);

#endif
