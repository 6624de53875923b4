#include "codec/base/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/resource.h>

#include "codec/base/text.h"

/* A message too long to keep loses its middle: the place comes first and the cause last. */
static void store_message(feedfs_error *err, struct text *raw)
{
    struct text clean = {0};
    text_printable(&clean, text_slice(raw));
    const char *message = raw->failed || clean.failed ? "out of memory" : text_string(&clean);
    size_t size = strlen(message);
    if (size < sizeof err->message) {
        memcpy(err->message, message, size + 1);
    } else {
        size_t head = sizeof err->message / 2 - 4, tail = size - head;
        while ((message[head] & 0xc0) == 0x80)
            head--;
        while ((message[tail] & 0xc0) == 0x80)
            tail++;
        snprintf(err->message, sizeof err->message, "%.*s...%s", (int)head, message, message + tail);
    }
    text_free(&clean);
    text_free(raw);
}

static void name_limit(struct text *out, int number)
{
    struct rlimit limit;
    if (number == EMFILE && getrlimit(RLIMIT_NOFILE, &limit) == 0)
        text_printf(out, " (the limit on open files is %" PRIu64 "; raise it with `ulimit -n`)",
                    (uint64_t)limit.rlim_cur);
    else if (number == ENFILE)
        text_add(out, " (the machine's limit on open files is reached; raise it with `sysctl fs.file-max`)");
    else if (number == EFBIG && getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        text_printf(out, " (the limit on file size is %" PRIu64 " bytes; raise it with `ulimit -f`)",
                    (uint64_t)limit.rlim_cur);
}

void error_format(feedfs_error *err, feedfs_status status, int sys_errno, const char *format, ...)
{
    if (!err)
        return;
    struct text raw = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(&raw, format, args);
    va_end(args);
    if (sys_errno) {
        char buffer[128];
        text_printf(&raw, ": %s", strerror_r(sys_errno, buffer, sizeof buffer));
        name_limit(&raw, sys_errno);
    }
    err->status = status;
    err->sys_errno = sys_errno;
    store_message(err, &raw);
}

void error_prefix(feedfs_error *err, const char *format, ...)
{
    if (!err)
        return;
    struct text raw = {0};
    va_list args;
    va_start(args, format);
    text_vprintf(&raw, format, args);
    va_end(args);
    text_printf(&raw, ": %s", err->message);
    store_message(err, &raw);
}
