/* Times as RFC 3339 writes them: 2030-01-31T12:00:00.5+01:00. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_TIMESTAMP_H
#define FEEDFS_FS_SOURCE_REMOTE_TIMESTAMP_H

#include <stdbool.h>
#include <string.h>
#include <time.h>

/* One without a zone is in UTC. */
static inline bool timestamp_parse(const char *text, time_t *out)
{
    struct tm parts = {0}, zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest && *rest == '.')
        rest += 1 + strspn(rest + 1, "0123456789");
    if (rest && *rest)
        rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return false;
    *out = timegm(&parts) - zone.tm_gmtoff;
    return true;
}

#endif
