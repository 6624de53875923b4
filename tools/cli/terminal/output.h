/* Standard output and standard error. A failed write is an error, except to a pipe whose reader has gone,
 * which ends the program quietly. Plain stdio may be used too: what it left unwritten is checked at exit. */
#ifndef FEEDFS_TOOLS_CLI_TERMINAL_OUTPUT_H
#define FEEDFS_TOOLS_CLI_TERMINAL_OUTPUT_H

#include "codec/base/error.h"
#include "codec/base/text.h"

/* Writes `text` to standard output, and empties it for further use. The caller still frees it. */
feedfs_status cli_print(struct text *text, feedfs_error *err);

/* The same, and frees it whatever happens. */
feedfs_status cli_print_and_free(struct text *text, feedfs_error *err);

feedfs_status cli_flush(feedfs_error *err);

/* One line on standard error, after "feedfs: ". Control characters are escaped. */
PRINTF_LIKE(1) void cli_say(const char *format, ...);

/* Whether `fd` is a terminal that can move its cursor. */
bool cli_is_terminal(int fd);

/* The terminal's width, or 80. */
unsigned cli_columns(int fd);

enum cli_style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED };

/* The escape that starts a style on standard output: "" unless that is a terminal and NO_COLOR is unset. */
const char *cli_style(enum cli_style style);

static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

/* For people: "1.5 GiB", "12.3k", "2m05s". */
void text_bytes(struct text *text, uint64_t bytes);
void text_count(struct text *text, double count);
void text_duration(struct text *text, double seconds);

#endif
