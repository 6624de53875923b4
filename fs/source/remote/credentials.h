/* The keys that all threads share. One thread looks for them, again when they expire or are refused. */
#ifndef FEEDFS_FS_SOURCE_REMOTE_CREDENTIALS_H
#define FEEDFS_FS_SOURCE_REMOTE_CREDENTIALS_H

#include "fs/source/remote/keys.h"

struct credentials {
    const struct settings *settings;
    pthread_mutex_t lock;
    pthread_cond_t searched;
    struct keys keys;
    uint64_t searches; /* that have ended */
    time_t renew_at;   /* or 0 */
    bool is_searching, are_usable;
    feedfs_error failure; /* of the last search; its status is FEEDFS_OK if there was none */
};

void credentials_init(struct credentials *credentials, const struct settings *settings);
void credentials_free(struct credentials *credentials);

/* Replaces `out` by a copy of the keys. `edition` is for credentials_refuse. */
feedfs_status credentials_get(struct credentials *credentials, struct keys *out, uint64_t *edition,
                              struct stop stop, feedfs_error *err);

/* Makes the next credentials_get search, unless that has happened since. */
void credentials_refuse(struct credentials *credentials, uint64_t edition);

#endif
