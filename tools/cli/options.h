/* From the command line to an invocation, and the help that describes it. */
#ifndef FEEDFS_TOOLS_CLI_OPTIONS_H
#define FEEDFS_TOOLS_CLI_OPTIONS_H

#include "tools/cli/command.h"

/* `words` follow the command's name, end with NULL and must outlive the invocation. If they ask for help,
 * "help" is given and nothing else is checked. */
feedfs_status cli_parse(struct invocation *call, const struct command *command, char **words,
                        feedfs_error *err);

/* By its letter, or if that is 0 by its name, where an underscore may stand for a hyphen. NULL if none. */
const struct cli_option *cli_find_option(const struct command *command, struct slice name, char letter);

/* As if the option had been on the command line. `value` is NULL if none came with it. */
feedfs_status cli_set(struct invocation *call, const struct cli_option *option, const char *value,
                      feedfs_error *err);

/* Fills the invocation's engine options from its settings. */
feedfs_status cli_read_source_options(struct invocation *call, feedfs_error *err);

void cli_describe_command(const struct command *command, struct text *out);

/* Finds what a mistyped word was meant to be. Start it as {typed} and offer it each name. */
struct suggestion {
    struct slice typed;
    const char *best; /* NULL while none is near */
    size_t distance;
};

void suggestion_offer(struct suggestion *suggestion, const char *name);

#endif
