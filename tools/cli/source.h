/* SOURCE for the commands that read its records without an engine. */
#ifndef FEEDFS_TOOLS_CLI_SOURCE_H
#define FEEDFS_TOOLS_CLI_SOURCE_H

#include <limits.h>

#include "fs/source/source.h"
#include "tools/cli/command.h"

/* Must stay in place while it is open. */
struct cli_source {
    struct source *source;
    struct source_options options;
    struct budget memory;
    struct workspace work;
};

/* Close it whatever this returns. */
feedfs_status cli_source_open(struct cli_source *source, const struct invocation *call, feedfs_error *err);
void cli_source_close(struct cli_source *source);

/* SOURCE as it may be shown: an absolute path, or a bare address. */
feedfs_status cli_resolve_source(const char *source, char resolved[PATH_MAX], feedfs_error *err);

/* For an argument that must be local. `name` is its name in the usage: "DIR". */
feedfs_status cli_refuse_address(const char *name, const char *path, feedfs_error *err);

#endif
