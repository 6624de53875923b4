/* Addresses as text: s3://BUCKET/KEY, gs://BUCKET/KEY and https://HOST/PATH?QUERY. A query may be a secret,
 * so only the *bare* address, without it, is ever shown or stored. */
#ifndef FEEDFS_CODEC_BASE_ADDRESS_H
#define FEEDFS_CODEC_BASE_ADDRESS_H

#include "codec/base/error.h"
#include "codec/base/text.h"

/* Whether it names an object of a store (s3://, gs://, https://), not a file. */
bool path_is_address(const char *path);

/* Whether it starts as SCHEME:// does, whatever the scheme. */
bool path_has_scheme(const char *path);

bool address_is_https(const char *path);

/* The size of a bare address. A path, and a key in a bucket, have no query and count whole. */
size_t address_bare_size(const char *path);

/* The arguments of a "%.*s" that shows a path or a bare address. */
#define BARE(path) (int)address_bare_size(path), (path)

/* A usage error, with the remedy, for what is meant as an address and is none that feedfs reads. Paths pass.
 */
feedfs_status address_check(const char *path, feedfs_error *err);

/* Appends the address of a relative path from `folder`, a bare address. ".." ends at the bucket or host. */
void address_join(struct text *out, const char *folder, const char *name);

/* For a message that quotes what a user wrote: cuts the queries and passwords from its addresses. */
void address_hide_secrets(feedfs_error *err);

/* Reads objects for code that knows nothing of stores. `fetch` has the contract of text_file_read. */
struct fetcher {
    feedfs_status (*fetch)(void *context, const char *address, uint64_t limit, struct text *out,
                           feedfs_error *err);
    void *context;
    bool takes_files; /* `fetch` is given local paths too */
};

/* text_file_read for a path or an address. Without a fetcher an address is an error. */
feedfs_status fetcher_read(const struct fetcher *fetcher, const char *path, uint64_t limit, struct text *out,
                           feedfs_error *err);

#endif
