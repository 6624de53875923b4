/* Writing a file so that nobody ever sees a part of it. */
#ifndef FEEDFS_TOOLS_CLI_SAVE_H
#define FEEDFS_TOOLS_CLI_SAVE_H

#include "codec/base/error.h"

/* Writes beside `path` under a hidden name, then renames. A failure leaves what was there. A link, a device
 * or a pipe is simply written to. */
feedfs_status cli_save(const char *path, struct slice bytes, feedfs_error *err);

#endif
