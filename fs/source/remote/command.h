/* Running --credentials-command. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_COMMAND_H
#define FEEDFS_FS_SOURCE_REMOTE_COMMAND_H

#include "fs/source/remote/settings.h"
#include "fs/source/remote/stop.h"

/* Runs it with sh, in the settings' folder and environment, and appends its standard output. Its line and
 * what it prints may be secret, so no message has them. */
feedfs_status command_run(struct text *output, const struct settings *settings, struct stop stop,
                          feedfs_error *err);

#endif
