#include "fs/source/remote/credentials.h"

#define EARLY_SECONDS 300

void credentials_init(struct credentials *credentials, const struct settings *settings)
{
    *credentials = (struct credentials){.settings = settings};
    pthread_mutex_init(&credentials->lock, NULL);
    cond_init_monotonic(&credentials->searched);
}

void credentials_free(struct credentials *credentials)
{
    keys_free(&credentials->keys);
    pthread_cond_destroy(&credentials->searched);
    pthread_mutex_destroy(&credentials->lock);
}

/* A vendor's program may repeat its keys until they are nearly over, so each wait is at least half of what
 * is left, and a second. */
static time_t renewal_time(time_t expires)
{
    time_t now = time(NULL);
    if (expires <= now)
        return expires ? now + 1 : 0;
    return expires - (time_t)min_u64(EARLY_SECONDS, (expires - now) / 2);
}

/* Drops the lock meanwhile. */
static feedfs_status search(struct credentials *credentials, struct stop stop, feedfs_error *err)
{
    struct keys found = {0};
    feedfs_error failure = {0};
    credentials->is_searching = true;
    pthread_mutex_unlock(&credentials->lock);
    feedfs_status status = keys_find(&found, credentials->settings, stop, &failure);
    pthread_mutex_lock(&credentials->lock);
    credentials->is_searching = false;
    pthread_cond_broadcast(&credentials->searched);
    if (status == FEEDFS_OK) {
        keys_free(&credentials->keys);
        credentials->keys = found;
        credentials->are_usable = true;
    } else {
        keys_free(&found);
        credentials->are_usable &= credentials->keys.expires > time(NULL);
    }
    if (status == FEEDFS_ERR_STOPPED) /* that is this caller's alone; another takes over */
        return stop_check(stop, err);
    credentials->renew_at = renewal_time(credentials->keys.expires);
    credentials->failure = failure;
    credentials->searches++;
    return FEEDFS_OK;
}

static feedfs_status make_usable(struct credentials *credentials, struct stop stop, feedfs_error *err)
{
    uint64_t before = credentials->searches;
    while (credentials->searches == before || credentials->failure.status == FEEDFS_OK) {
        time_t now = time(NULL);
        bool is_due =
            credentials->searches == before && credentials->renew_at && now >= credentials->renew_at;
        bool others_renew_early = credentials->is_searching && now < credentials->keys.expires;
        if (credentials->are_usable && (!is_due || others_renew_early))
            return FEEDFS_OK;
        TRY(stop_check(stop, err));
        if (credentials->is_searching)
            cond_wait_until(&credentials->searched, &credentials->lock,
                            clock_ns() + STOP_POLL_MS * NS_PER_MS);
        else
            TRY(search(credentials, stop, err));
    }
    if (credentials->are_usable)
        return FEEDFS_OK;
    if (err)
        *err = credentials->failure;
    return credentials->failure.status;
}

feedfs_status credentials_get(struct credentials *credentials, struct keys *out, uint64_t *edition,
                              struct stop stop, feedfs_error *err)
{
    pthread_mutex_lock(&credentials->lock);
    feedfs_status status = make_usable(credentials, stop, err);
    if (status == FEEDFS_OK)
        status = keys_copy(out, &credentials->keys, err);
    *edition = credentials->searches;
    pthread_mutex_unlock(&credentials->lock);
    return status;
}

void credentials_refuse(struct credentials *credentials, uint64_t edition)
{
    pthread_mutex_lock(&credentials->lock);
    if (edition == credentials->searches)
        credentials->are_usable = false;
    pthread_mutex_unlock(&credentials->lock);
}
