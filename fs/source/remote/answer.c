#include "fs/source/remote/answer.h"

#include <curl/curl.h>
#include <strings.h>

#include "fs/source/remote/documents.h"

#define LINE_LIMIT 1024 /* longer ones are of no use to us */

static bool skip(const char **text, const char *start)
{
    bool is_there = strncasecmp(*text, start, strlen(start)) == 0;
    *text += is_there ? strlen(start) : 0;
    return is_there;
}

/* "bytes 0-9/100", where the total may be "*". */
static void read_range(struct answer *answer, const char *value)
{
    answer->has_range = skip(&value, "bytes ") && size_parse(&value, &answer->first) && skip(&value, "-") &&
                        size_parse(&value, &answer->last) && skip(&value, "/") &&
                        answer->first <= answer->last &&
                        (skip(&value, "*") || size_parse(&value, &answer->total)) && !*value;
}

static void copy_if_fits(char *out, size_t capacity, const char *value)
{
    if (strlen(value) < capacity)
        memcpy(out, value, strlen(value) + 1);
}

static time_t read_date(const char *value)
{
    time_t time = curl_getdate(value, NULL);
    return time > 0 ? time : 0;
}

static void add_header(struct answer *answer, const char *name, const char *value)
{
    if (strcasecmp(name, "transfer-encoding") == 0)
        answer->is_chunked = true;
    else if (strcasecmp(name, "content-length") == 0)
        size_parse(&value, &answer->length);
    else if (strcasecmp(name, "content-range") == 0)
        read_range(answer, value);
    else if (strcasecmp(name, "content-encoding") == 0)
        answer->is_encoded = strcasecmp(value, "identity") != 0;
    else if (strcasecmp(name, "etag") == 0)
        copy_if_fits(answer->etag, sizeof answer->etag, value);
    else if (strcasecmp(name, "last-modified") == 0)
        answer->modified = read_date(value);
    else if (strcasecmp(name, "retry-after") == 0)
        size_parse(&value, &answer->retry_after);
    else if (strcasecmp(name, "x-amz-bucket-region") == 0)
        copy_if_fits(answer->region, sizeof answer->region, value);
    else if (strcasecmp(name, "x-goog-generation") == 0)
        copy_if_fits(answer->generation, sizeof answer->generation, value);
    else if (strcasecmp(name, "x-goog-stored-content-encoding") == 0)
        answer->is_stored_gzip = strcasecmp(value, "gzip") == 0;
    if (answer->is_chunked)
        answer->length = SIZE_UNKNOWN;
}

void answer_add_line(struct answer *answer, struct slice line)
{
    while (line.size > 0 && line.data[line.size - 1] <= ' ')
        line.size--;
    char text[LINE_LIMIT];
    if (line.size >= sizeof text)
        return;
    memcpy(text, line.data, line.size);
    text[line.size] = '\0';
    char *colon = strchr(text, ':');
    if (slice_starts_with(line, "HTTP/")) {
        const char *digits = text + strcspn(text, " ");
        uint64_t status = 0;
        if (skip(&digits, " "))
            size_parse(&digits, &status);
        *answer =
            (struct answer){.status = (int)(status % 1000), .length = SIZE_UNKNOWN, .total = SIZE_UNKNOWN};
    } else if (colon) {
        *colon = '\0';
        add_header(answer, text, colon + 1 + strspn(colon + 1, " \t"));
    }
}
