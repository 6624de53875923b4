#include "fs/source/remote/version.h"

#include <stdio.h>

/* Each writes one kind of version, or returns false. The kinds differ in their first byte. */
typedef bool version_writer(char version[REMOTE_VERSION_BYTES], struct version_marks marks);

/* Some servers leave out the quotes, in listings or in headers. */
static bool write_strong_etag(char version[REMOTE_VERSION_BYTES], struct version_marks marks)
{
    const char *tag = marks.etag ?: "";
    if (strncmp(tag, "W/", 2) == 0)
        return false;
    size_t size = strlen(tag);
    if (size >= 2 && tag[0] == '"' && tag[size - 1] == '"')
        tag++, size -= 2;
    for (size_t i = 0; i < size; i++)
        if (tag[i] <= ' ' || tag[i] > '~' || tag[i] == '"')
            return false;
    return size > 0 &&
           snprintf(version, REMOTE_VERSION_BYTES, "\"%.*s\"", (int)size, tag) < REMOTE_VERSION_BYTES;
}

static bool write_generation(char version[REMOTE_VERSION_BYTES], struct version_marks marks)
{
    const char *number = marks.generation ?: "";
    return *number && !number[strspn(number, "0123456789")] &&
           snprintf(version, REMOTE_VERSION_BYTES, "generation %s", number) < REMOTE_VERSION_BYTES;
}

/* A weak tag may outlast a change, so the time counts too. */
static bool write_weak_etag(char version[REMOTE_VERSION_BYTES], struct version_marks marks)
{
    if (!marks.etag || !*marks.etag || strcmp(marks.etag, "\"\"") == 0)
        return false;
    struct digest digest = {0};
    char hex[DIGEST_HEX_SIZE];
    digest_add_string(&digest, marks.etag);
    digest_add_number(&digest, marks.modified);
    digest_hex(digest, hex);
    snprintf(version, REMOTE_VERSION_BYTES, "weak %s", hex);
    return true;
}

static bool write_time(char version[REMOTE_VERSION_BYTES], struct version_marks marks)
{
    snprintf(version, REMOTE_VERSION_BYTES, "modified %lld", (long long)marks.modified);
    return marks.modified > 0;
}

/* An ETag comes before a generation, since it outlasts an upload of the same bytes. */
static version_writer *const writers[] = {write_strong_etag, write_generation, write_weak_etag, write_time};

bool version_make(char version[REMOTE_VERSION_BYTES], struct version_marks marks)
{
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        if (writers[i](version, marks))
            return true;
    return false;
}

enum version_verdict version_compare(const char *version, struct version_marks marks)
{
    char now[REMOTE_VERSION_BYTES];
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        if (writers[i](now, marks) && now[0] == version[0])
            return strcmp(now, version) == 0 ? VERSION_SAME : VERSION_OTHER;
    return VERSION_UNKNOWN;
}
