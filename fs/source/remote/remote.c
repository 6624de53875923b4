#include "fs/source/remote/remote.h"

#include <stdlib.h>

#include "fs/source/remote/state.h"

feedfs_status remote_open(struct remote **out, const struct remote_options *options, feedfs_error *err)
{
    struct remote *remote = calloc(1, sizeof *remote);
    if (!remote)
        return error_nomem(err);
    pthread_mutex_init(&remote->lock, NULL);
    credentials_init(&remote->credentials, &remote->settings);
    connections_join();
    feedfs_status status = settings_read(&remote->settings, options, err);
    if (status == FEEDFS_OK)
        *out = remote;
    else
        remote_close(remote);
    return status;
}

void remote_stop(struct remote *remote)
{
    atomic_store(&remote->stopped, true);
}

void remote_close(struct remote *remote)
{
    if (!remote)
        return;
    string_map_free(&remote->sites);
    connections_leave();
    credentials_free(&remote->credentials);
    settings_free(&remote->settings);
    pthread_mutex_destroy(&remote->lock);
    free(remote);
}

struct remote_usage remote_usage(const struct remote *remote)
{
    return (struct remote_usage){remote->requests, remote->retries, remote->bytes};
}

struct digest remote_identity(const struct remote *remote, const char *address)
{
    struct address parsed;
    struct digest digest = {0};
    if (address_parse(&parsed, address, NULL) == FEEDFS_OK)
        digest_add_string(&digest, settings_endpoint(&remote->settings, parsed.scheme) ?: "");
    address_digest(&digest, address);
    return digest;
}
