/* What the terminal can do: its width, and styles of text. */
#ifndef FEEDFS_TOOLS_CLI_INSPECT_TERMINAL_H
#define FEEDFS_TOOLS_CLI_INSPECT_TERMINAL_H

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "codec/base/base.h"

/* Whether `fd` is a terminal that can move its cursor. */
static inline bool cli_is_terminal(int fd)
{
    const char *kind = getenv("TERM");
    return isatty(fd) && !(kind && strcmp(kind, "dumb") == 0);
}

static inline unsigned cli_columns(int fd)
{
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

enum cli_style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED };

/* The escape that starts a style on standard output: "" unless that is a terminal and NO_COLOR is unset. */
static inline const char *cli_style(enum cli_style style)
{
    static const char *const escapes[] = {"\033[0m", "\033[1m", "\033[2m", "\033[31m"};
    const char *no_color = getenv("NO_COLOR");
    return (no_color && *no_color) || !cli_is_terminal(STDOUT_FILENO) ? "" : escapes[style];
}

#endif
