/* What a command is, and what it is given. Each one is defined in its own file and listed in main.c. */
#ifndef FEEDFS_TOOLS_CLI_COMMAND_H
#define FEEDFS_TOOLS_CLI_COMMAND_H

#include "fs/engine/engine.h"

struct cli_option {
    const char *name;  /* "view" for --view */
    const char *value; /* its placeholder in the help, or NULL if it takes none */
    const char *help;
    char letter; /* 0 if it has no short form */
};

struct invocation;

struct command {
    const char *name;
    const char *usage;                /* the arguments, the optional ones in brackets: "BATCH [TENSOR]" */
    const char *summary;              /* one short line in lower case */
    const char *details;              /* optional lines for --help, without the last newline */
    const char *example;              /* likewise, but required */
    const struct cli_option *options; /* ends with a NULL name; may be NULL */
    bool reads_source; /* its first argument is SOURCE, and it takes the flags that go with one */

    /* The status decides the exit status. The error is printed unless its message was left empty. */
    feedfs_status (*run)(struct invocation *call, feedfs_error *err);
};

#define CLI_MAX_ARGUMENTS 4
#define CLI_MAX_SETTINGS 128

struct invocation {
    const struct command *command;
    const char *arguments[CLI_MAX_ARGUMENTS]; /* as many as `usage` allows; NULL for one left out */
    struct engine_options engine;             /* filled under `reads_source`, with the terminal's reporter */
    struct {
        const struct cli_option *option;
        const char *value; /* "" if the option takes none */
    } settings[CLI_MAX_SETTINGS];
    size_t setting_count;
};

/* The last value given to an option, or NULL. */
const char *cli_value(const struct invocation *call, const char *name);
bool cli_given(const struct invocation *call, const char *name);

/* Leaves *value alone if the option was not given. */
feedfs_status cli_number(const struct invocation *call, const char *name, uint64_t least, uint64_t most,
                         uint64_t *value, feedfs_error *err);

#endif
