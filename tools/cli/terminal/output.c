#include "tools/cli/terminal/output.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "tools/cli/terminal/progress.h"

static feedfs_status write_failed(int number, feedfs_error *err)
{
    /* EPIPE means that SIGPIPE is ignored. End by that signal anyway, as other commands in a pipe do. */
    if (number == EPIPE) {
        signal(SIGPIPE, SIG_DFL);
        raise(SIGPIPE);
    }
    return error_sys(err, number, "cannot write to standard output");
}

feedfs_status cli_print(struct text *text, feedfs_error *err)
{
    if (text->failed)
        return error_nomem(err);
    if (text->size == 0)
        return FEEDFS_OK;
    progress_erase();
    if (fwrite(text->data, 1, text->size, stdout) != text->size)
        return write_failed(errno, err);
    text_clear(text);
    return FEEDFS_OK;
}

feedfs_status cli_print_and_free(struct text *text, feedfs_error *err)
{
    feedfs_status status = cli_print(text, err);
    text_free(text);
    return status;
}

feedfs_status cli_flush(feedfs_error *err)
{
    if (fflush(stdout) != 0)
        return write_failed(errno, err);
    return ferror(stdout) ? write_failed(0, err) : FEEDFS_OK;
}

void cli_say(const char *format, ...)
{
    struct text raw = {0}, line = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(&raw, format, args);
    va_end(args);
    text_printable(&line, text_slice(&raw));
    progress_erase();
    fprintf(stderr, "feedfs: %s\n", raw.failed || line.failed ? "out of memory" : text_string(&line));
    text_free(&line);
    text_free(&raw);
}

bool cli_is_terminal(int fd)
{
    const char *kind = getenv("TERM");
    return isatty(fd) && !(kind && strcmp(kind, "dumb") == 0);
}

unsigned cli_columns(int fd)
{
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

const char *cli_style(enum cli_style style)
{
    static const char *const escapes[] = {"\033[0m", "\033[1m", "\033[2m", "\033[31m"};
    const char *no_color = getenv("NO_COLOR");
    return (no_color && *no_color) || !cli_is_terminal(STDOUT_FILENO) ? "" : escapes[style];
}

void text_bytes(struct text *text, uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 1024 && unit + 1 < COUNT_OF(units); unit++)
        amount /= 1024;
    text_printf(text, "%.*f %s", unit > 0 && amount < 100 ? 1 : 0, amount, units[unit]);
}

void text_count(struct text *text, double count)
{
    static const char *const units[] = {"", "k", "M", "G", "T"};
    size_t unit = 0;
    for (; count >= 999.5 && unit + 1 < COUNT_OF(units); unit++)
        count /= 1000;
    bool is_whole = unit == 0 && count == (double)(int)count;
    text_printf(text, "%.*f%s", !is_whole && count < 99.95 ? 1 : 0, count, units[unit]);
}

void text_duration(struct text *text, double seconds)
{
    uint64_t whole = seconds > 0 && seconds < 1e15 ? (uint64_t)(seconds + 0.5) : 0;
    if (whole < 60)
        text_printf(text, "%" PRIu64 "s", whole);
    else if (whole < 3600)
        text_printf(text, "%" PRIu64 "m%02" PRIu64 "s", whole / 60, whole % 60);
    else
        text_printf(text, "%" PRIu64 "h%02" PRIu64 "m", whole / 3600, whole / 60 % 60);
}
