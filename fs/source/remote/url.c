#include "fs/source/remote/url.h"

#include <strings.h>

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define UNRESERVED LOWER UPPER DIGITS "-._~"
#define GOOGLE_HOST "storage.googleapis.com"
#define BUCKET_MAX 255
#define HOST_LABEL_MAX 63

static bool has_only(struct slice text, const char *allowed)
{
    for (size_t i = 0; i < text.size; i++)
        if (!strchr(allowed, text.data[i]))
            return false;
    return true;
}

static const char *after_scheme(const char *url)
{
    const char *mark = strstr(url, "://");
    return mark ? mark + strlen("://") : url;
}

struct slice url_host(const char *url)
{
    const char *start = after_scheme(url), *end = start + strcspn(start, "/?#");
    const char *at_sign = memrchr(start, '@', end - start);
    if (at_sign)
        start = at_sign + 1;
    return (struct slice){(const uint8_t *)start, end - start};
}

bool url_has_dot_part(const char *url)
{
    for (const char *at = url; (at = strstr(at, "/.")); at++) {
        char next = at[at[2] == '.' ? 3 : 2];
        if (next == '/' || next == '\0')
            return true;
    }
    return false;
}

static bool has_user(const char *url)
{
    return (const char *)url_host(url).data != after_scheme(url);
}

static bool has_valid_host(const char *url)
{
    struct slice host = url_host(url);
    return host.size > 0 && has_only(host, UNRESERVED ":[]");
}

feedfs_status address_parse(struct address *out, const char *text, feedfs_error *err)
{
    TRY(address_check(text, err));
    if (address_is_https(text)) {
        *out = (struct address){SCHEME_WEB, text, url_host(text), ""};
        if (!has_valid_host(text))
            return error_set(err, FEEDFS_ERR_USAGE, "a host's name must follow https://");
        return FEEDFS_OK;
    }
    if (!path_is_address(text))
        return error_set(err, FEEDFS_ERR_USAGE, "an address starts with s3://, gs:// or https://");
    const char *bucket = after_scheme(text), *end = strchrnul(bucket, '/');
    *out = (struct address){text[0] == 's' ? SCHEME_S3 : SCHEME_GS, text,
                            (struct slice){(const uint8_t *)bucket, end - bucket}, *end ? end + 1 : end};
    if (out->site.size > BUCKET_MAX || bucket[0] == '.' || !has_only(out->site, LOWER UPPER DIGITS "-._"))
        return error_set(err, FEEDFS_ERR_USAGE,
                         "a bucket's name must follow %.5s, made of letters, digits, '-', '_' and '.'", text);
    return FEEDFS_OK;
}

static bool is_for_signing(const char *parameter)
{
    static const char *const starts[] = {"X-Amz-",  "X-Goog-",         "Signature=",      "Expires=",
                                         "Policy=", "AWSAccessKeyId=", "GoogleAccessId=", "Key-Pair-Id="};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncasecmp(parameter, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

void address_digest(struct digest *digest, const char *text)
{
    size_t size = address_bare_size(text);
    digest_add(digest, text, size);
    for (text += size; *text == '?' || *text == '&'; text += size) {
        size = strcspn(++text, "&#");
        if (!is_for_signing(text))
            digest_add(digest, text, size);
    }
}

bool address_is_googles(const struct address *address, const char *endpoint)
{
    if (address->scheme != SCHEME_WEB && !endpoint)
        return address->scheme == SCHEME_GS;
    struct slice host = address->scheme == SCHEME_WEB ? address->site : url_host(endpoint);
    size_t size = strlen(GOOGLE_HOST);
    if (host.size < size)
        return false;
    const char *tail = (const char *)host.data + host.size - size;
    return strncasecmp(tail, GOOGLE_HOST, size) == 0 && (host.size == size || tail[-1] == '.');
}

static void add_escaped(struct text *out, const char *text, const char *kept)
{
    for (; *text; text++) {
        if (strchr(kept, *text))
            text_append(out, text, 1);
        else
            text_printf(out, "%%%02X", (unsigned char)*text);
    }
}

/* Amazon's certificates cover one label before the service's name, so a name with dots does not fit. */
static bool fits_host_name(struct slice bucket)
{
    return bucket.size <= HOST_LABEL_MAX && has_only(bucket, LOWER DIGITS "-") && bucket.data[0] != '-' &&
           bucket.data[bucket.size - 1] != '-';
}

/* Returns whether the bucket is in the path. No '/' follows. */
static bool add_bucket_url(struct text *out, const struct address *address, const char *endpoint,
                           const char *region)
{
    int size = (int)address->site.size;
    const char *bucket = (const char *)address->site.data;
    const char *domain = string_starts_with(region, "cn-") ? "amazonaws.com.cn" : "amazonaws.com";
    if (endpoint) {
        text_printf(out, "%s/%.*s", endpoint, size, bucket);
    } else if (address->scheme == SCHEME_GS) {
        text_printf(out, "https://" GOOGLE_HOST "/%.*s", size, bucket);
    } else if (!fits_host_name(address->site)) {
        text_printf(out, "https://s3.%s.%s/%.*s", region, domain, size, bucket);
    } else {
        text_printf(out, "https://%.*s.s3.%s.%s", size, bucket, region, domain);
        return false;
    }
    return true;
}

void url_of_object(struct text *out, const struct address *address, const char *endpoint, const char *region)
{
    if (address->scheme == SCHEME_WEB) {
        add_escaped(out, address->whole, UNRESERVED "%:/?#[]@!$&'()*+,;=");
        return;
    }
    add_bucket_url(out, address, endpoint, region);
    text_add(out, "/");
    add_escaped(out, address->key, UNRESERVED "/");
}

void url_of_listing(struct text *out, const struct address *address, const char *endpoint, const char *region,
                    const char *token)
{
    text_add(out, add_bucket_url(out, address, endpoint, region) ? "?" : "/?");
    if (token) {
        text_add(out, "continuation-token=");
        add_escaped(out, token, UNRESERVED);
        text_add(out, "&");
    }
    text_add(out, "encoding-type=url&list-type=2");
    if (*address->key) {
        text_add(out, "&prefix=");
        add_escaped(out, address->key, UNRESERVED);
    }
}

const char *endpoint_problem(const char *endpoint)
{
    if (!string_starts_with(endpoint, "https://") && !string_starts_with(endpoint, "http://"))
        return "must start with https:// or http://";
    if (has_user(endpoint))
        return "may not hold a user or a password";
    struct slice host = url_host(endpoint);
    if (!has_valid_host(endpoint) || !has_only(slice_of((const char *)host.data + host.size), UNRESERVED "/"))
        return "must be a server's URL, such as https://store.example.com:9000";
    return NULL;
}

bool region_is_valid(const char *region)
{
    return *region && strlen(region) < REGION_BYTES && has_only(slice_of(region), LOWER UPPER DIGITS "-_");
}
