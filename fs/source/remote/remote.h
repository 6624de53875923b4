/* Objects behind an address: s3://BUCKET/KEY, gs://BUCKET/KEY or https://HOST/PATH. A KEY is written as it
 * is, without escapes. Everything here is thread-safe, and tries again by itself where that may help. A
 * failure is FEEDFS_ERR_IO, with ENOENT for a missing object and ESTALE for a changed one. No message has a
 * secret. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_REMOTE_H
#define FEEDFS_FS_SOURCE_REMOTE_REMOTE_H

#include "cache/system/byte_sink.h"
#include "cache/system/parallel.h"
#include "codec/base/digest.h"

#define REMOTE_VERSION_BYTES 256

struct remote; /* connections and credentials */

struct remote_options {
    const char *endpoint, *credentials_command; /* may be NULL */
    bool anonymous;
};

/* Copies the options. It contacts nothing, and looks for credentials only when they are first needed. */
feedfs_status remote_open(struct remote **out, const struct remote_options *options, feedfs_error *err);

/* Makes all calls, now and later, fail soon with FEEDFS_ERR_STOPPED. */
void remote_stop(struct remote *remote);

/* Accepts NULL. No call may be in progress. */
void remote_close(struct remote *remote);

struct remote_object {
    const char *address;
    uint64_t size;
    const char *version; /* pins its bytes: an ETag or a generation. It has no secret */
};

/* How many calls should be in progress at once, by the limit on descriptors. */
unsigned remote_most_requests(void);

/* In the calls below, `progress` may be NULL. It is only asked whether to stop. */

/* The strings last until it returns. */
typedef feedfs_status remote_visitor(void *context, const struct remote_object *object, feedfs_error *err);

/* Visits, once each, all objects whose address starts with `prefix`. */
feedfs_status remote_list(struct remote *remote, const char *prefix, remote_visitor *visit, void *context,
                          struct progress *progress, feedfs_error *err);

/* The version is the one that remote_list would give. */
feedfs_status remote_look(struct remote *remote, const char *address, uint64_t *size,
                          char version[REMOTE_VERSION_BYTES], struct progress *progress, feedfs_error *err);

/* Gives the sink a range that lies within the object, and only bytes of that version. A transfer that is cut
 * goes on where it stopped. Messages do not name the object. */
feedfs_status remote_get(struct remote *remote, const struct remote_object *object, uint64_t offset,
                         uint64_t size, struct byte_sink sink, struct progress *progress, feedfs_error *err);

struct remote_usage {
    uint64_t requests, retries, bytes;
};

struct remote_usage remote_usage(const struct remote *remote);

/* What tells this address from the same one at another endpoint. */
struct digest remote_identity(const struct remote *remote, const char *address);

#endif
