/* From an address to the URL that is asked for. Pure functions. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_URL_H
#define FEEDFS_FS_SOURCE_REMOTE_URL_H

#include "codec/base/address.h"
#include "codec/base/digest.h"

#define REGION_BYTES 64

enum scheme { SCHEME_S3, SCHEME_GS, SCHEME_WEB };

/* Points into the text that was parsed. */
struct address {
    enum scheme scheme;
    const char *whole;
    struct slice site; /* the bucket, or a web server's host and port */
    const char *key;   /* empty for the web */
};

feedfs_status address_parse(struct address *out, const char *text, feedfs_error *err);

/* Adds the address, less the parts of a query that presign it: they differ each time that it is signed. */
void address_digest(struct digest *digest, const char *text);

/* Whether Google's own store answers. `endpoint` may be NULL, here and below. */
bool address_is_googles(const struct address *address, const char *endpoint);

/* The URLs are in the canonical form of a signature, since libcurl before 8.3 signs them as they are. */
void url_of_object(struct text *out, const struct address *address, const char *endpoint, const char *region);

/* The key is the prefix. `token` is NULL for the first page. */
void url_of_listing(struct text *out, const struct address *address, const char *endpoint, const char *region,
                    const char *token);

/* The host and port, without a user or password. */
struct slice url_host(const char *url);

/* Whether the path, which has no query after it, has a part "." or "..". In a key those are plain names. */
bool url_has_dot_part(const char *url);

/* NULL, or what is wrong with it. */
const char *endpoint_problem(const char *endpoint);

/* Whether it may be made part of a host's name. */
bool region_is_valid(const char *region);

#endif
