/* What proves who we are, and the places where it is found. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_KEYS_H
#define FEEDFS_FS_SOURCE_REMOTE_KEYS_H

#include "fs/source/remote/settings.h"
#include "fs/source/remote/stop.h"

/* Starts as {0}. With an id and a secret, `token` is a session's or NULL. Alone, it is a bearer token. */
struct keys {
    char *id, *secret, *token;
    const char *origin; /* for messages: "the environment" */
    time_t expires;     /* or 0 */
};

/* From the command if there is one, else from the variables, else from the profile. */
feedfs_status keys_find(struct keys *out, const struct settings *settings, struct stop stop,
                        feedfs_error *err);

/* What a command printed: AWS's JSON for a credential_process, or a bare token. */
feedfs_status keys_parse(struct keys *out, struct slice output, feedfs_error *err);

/* Refuses to send one vendor's secrets to the other, as would happen if a spec named both kinds of address.
 */
feedfs_status keys_check_vendor(const struct keys *keys, const struct address *address, const char *endpoint,
                                feedfs_error *err);

feedfs_status keys_copy(struct keys *out, const struct keys *keys, feedfs_error *err);
bool keys_equal(const struct keys *a, const struct keys *b);

/* Leaves them {0}. */
void keys_free(struct keys *keys);

#endif
