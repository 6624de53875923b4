#include "codec/base/address.h"

#include <strings.h>

#include "codec/base/text_file.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define PLAIN_IN_PATH LETTERS DIGITS "-._~!$&'()+,;=:@"
#define QUERY_MARKS "?#"

/* Each scheme that feedfs reads, and what other programs call the same stores. */
static const struct {
    const char *written, *meant;
} schemes[] = {{"s3", "s3"},  {"gs", "gs"},  {"https", "https"}, {"s3a", "s3"},
               {"s3n", "s3"}, {"gcs", "gs"}, {"http", "https"}};

static size_t scheme_size(const char *path)
{
    return strspn(path, LETTERS) ? strspn(path, LETTERS DIGITS "+.-") : 0;
}

/* NULL if it starts with no scheme of the table, in any case of letters. */
static const char *meant_scheme(const char *path)
{
    size_t size = scheme_size(path);
    for (size_t i = 0; i < COUNT_OF(schemes) && path[size] == ':'; i++)
        if (strlen(schemes[i].written) == size && strncasecmp(path, schemes[i].written, size) == 0)
            return schemes[i].meant;
    return NULL;
}

bool path_has_scheme(const char *path)
{
    size_t size = scheme_size(path);
    return size > 0 && strncmp(path + size, "://", 3) == 0;
}

bool path_is_address(const char *path)
{
    const char *meant = meant_scheme(path);
    return meant && path_has_scheme(path) && strncmp(path, meant, strlen(meant)) == 0 &&
           path[strlen(meant)] == ':';
}

bool address_is_https(const char *path)
{
    return slice_starts_with(slice_of(path), "https://");
}

size_t address_bare_size(const char *path)
{
    const char *meant = meant_scheme(path);
    return meant && strcmp(meant, "https") == 0 ? strcspn(path, QUERY_MARKS) : strlen(path);
}

static feedfs_status check_host(const char *address, feedfs_error *err)
{
    int scheme = (int)scheme_size(address);
    const char *host = address + scheme + strlen("://");
    size_t size = strcspn(host, address_is_https(address) ? "/" QUERY_MARKS : "/");
    /* A secret key may hold a slash, and no bucket's name has a colon. */
    if (memchr(host, '@', size) || (!address_is_https(address) && memchr(host, ':', size)))
        return error_set(err, FEEDFS_ERR_USAGE, "an address holds no %s",
                         address_is_https(address)
                             ? "user or password; use a presigned one"
                             : "keys or server: write s3://BUCKET/PREFIX, with the keys in the environment "
                               "and the server in --endpoint");
    if (size == 0)
        return error_set(err, FEEDFS_ERR_USAGE, "%.*s names no %s after %.*s://", BARE(address),
                         address_is_https(address) ? "host" : "bucket", scheme, address);
    return FEEDFS_OK;
}

feedfs_status address_check(const char *path, feedfs_error *err)
{
    if (path_is_address(path))
        return check_host(path, err);
    const char *meant = meant_scheme(path);
    int scheme = (int)scheme_size(path);
    if (!path_has_scheme(path) && meant && path[scheme + 1] == '/')
        return error_set(err, FEEDFS_ERR_USAGE,
                         "an address starts with %s://, not %.*s:/ (Python's Path drops a slash, so give a "
                         "string there)",
                         meant, scheme, path);
    if (!path_has_scheme(path))
        return FEEDFS_OK;
    if (strncasecmp(path, "http:", strlen("http:")) == 0)
        return error_set(err, FEEDFS_ERR_USAGE,
                         "feedfs does not read http://; write https://, or for a store s3://BUCKET/PREFIX "
                         "with the server in --endpoint");
    if (meant)
        return error_set(err, FEEDFS_ERR_USAGE, "feedfs does not read %.*s://; write %s://", scheme, path,
                         meant);
    if (strncasecmp(path, "file:", strlen("file:")) == 0)
        return error_set(err, FEEDFS_ERR_USAGE, "feedfs does not read file://; write the path alone");
    return error_set(err, FEEDFS_ERR_USAGE,
                     "feedfs does not read %.*s://, only s3://, gs:// and https://; mount any other store, "
                     "and give its folder",
                     scheme, path);
}

static void add_part(struct text *out, const char *part, size_t size, bool escapes)
{
    text_add(out, "/");
    for (size_t i = 0; i < size; i++)
        text_printf(out, !escapes || strchr(PLAIN_IN_PATH, part[i]) ? "%c" : "%%%02X", (uint8_t)part[i]);
}

void address_join(struct text *out, const char *folder, const char *name)
{
    size_t host = scheme_size(folder) + strlen("://"), size = strlen(folder);
    size_t root = out->size + host + strcspn(folder + host, "/");
    text_append(out, folder, size - (size > host && folder[size - 1] == '/'));
    for (; *name && !out->failed; name += size + (name[size] == '/')) {
        size = strcspn(name, "/");
        if (size == 2 && strncmp(name, "..", 2) == 0) {
            char *slash = strrchr(out->data + root, '/');
            out->size = slash ? (size_t)(slash - out->data) : root;
            out->data[out->size] = '\0';
        } else if (size > 1 || (size == 1 && *name != '.')) {
            add_part(out, name, size, address_is_https(folder));
        }
    }
}

static void cut(char *from, const char *to)
{
    memmove(from, to, strlen(to) + 1);
}

void address_hide_secrets(feedfs_error *err)
{
    static const char ends[] = " \"'";
    for (char *at = err ? err->message : NULL; at && (at = strcasestr(at, "http")); at++) {
        if (!meant_scheme(at) || !path_has_scheme(at))
            continue;
        char *host = at + scheme_size(at) + strlen("://");
        const char *user_end = memrchr(host, '@', strcspn(host, " \"'/" QUERY_MARKS));
        if (user_end)
            cut(host, user_end + 1);
        char *query = at + strcspn(at, QUERY_MARKS), *end = at + strcspn(at, ends);
        if (query < end)
            cut(query, end);
    }
}

feedfs_status fetcher_read(const struct fetcher *fetcher, const char *path, uint64_t limit, struct text *out,
                           feedfs_error *err)
{
    if (!path_has_scheme(path) && fetcher && fetcher->takes_files)
        return fetcher->fetch(fetcher->context, path, limit, out, err);
    if (!path_has_scheme(path))
        return text_file_read(out, path, limit, err);
    TRY(address_check(path, err));
    if (!fetcher || !fetcher->fetch)
        return error_set(err, FEEDFS_ERR_USAGE, "%.*s must be a local file here", BARE(path));
    return fetcher->fetch(fetcher->context, path, limit, out, err);
}
