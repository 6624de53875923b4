#include "fs/source/remote/keys.h"

#include <stdlib.h>

#include "codec/base/json_load.h"
#include "fs/source/remote/command.h"
#include "fs/source/remote/profile.h"
#include "fs/source/remote/timestamp.h"

#define COMMAND "--credentials-command"
#define TOKEN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~+/="

static bool is_blank(uint8_t byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static struct slice trimmed(struct slice text)
{
    while (text.size > 0 && is_blank(text.data[0]))
        text = (struct slice){text.data + 1, text.size - 1};
    while (text.size > 0 && is_blank(text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Secrets made from files often end in a newline. Any other control character would break a header. */
static feedfs_status copy_part(char **out, const char *part, const char *origin, feedfs_error *err)
{
    struct slice text = trimmed(slice_of(part ?: ""));
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < ' ' || text.data[i] == 0x7f)
            return error_set(err, FEEDFS_ERR_IO, "the keys from %s hold a control character", origin);
    *out = text.size ? strndup((const char *)text.data, text.size) : NULL;
    return text.size && !*out ? error_nomem(err) : FEEDFS_OK;
}

static feedfs_status fill(struct keys *out, const char *id, const char *secret, const char *token,
                          const char *origin, feedfs_error *err)
{
    out->origin = origin;
    TRY(copy_part(&out->id, id, origin, err));
    TRY(copy_part(&out->secret, secret, origin, err));
    return copy_part(&out->token, token, origin, err);
}

static feedfs_status fill_pair(struct keys *out, const char *id, const char *secret, const char *token,
                               const char *origin, feedfs_error *err)
{
    TRY(fill(out, id, secret, token, origin, err));
    if (!out->id || !out->secret)
        return error_set(err, FEEDFS_ERR_IO, "the keys from %s lack the %s", origin,
                         out->id ? "secret access key" : "access key id");
    return FEEDFS_OK;
}

static const char *member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static feedfs_status from_json(struct keys *out, const json_t *object, feedfs_error *err)
{
    const char *expiration = member(object, "Expiration");
    if (expiration && !timestamp_parse(expiration, &out->expires))
        return error_set(err, FEEDFS_ERR_IO,
                         "the Expiration from " COMMAND " is not a time such as 2030-01-31T12:00:00Z");
    return fill_pair(out, member(object, "AccessKeyId"), member(object, "SecretAccessKey"),
                     member(object, "SessionToken"), COMMAND, err);
}

feedfs_status keys_parse(struct keys *out, struct slice output, feedfs_error *err)
{
    output = trimmed(output);
    if (output.size == 0)
        return error_set(err, FEEDFS_ERR_IO, COMMAND " printed nothing");
    if (output.data[0] == '{') {
        json_t *object;
        TRY(json_load_slice(&object, output, 0, err));
        feedfs_status status = object ? from_json(out, object, err)
                                      : error_set(err, FEEDFS_ERR_IO, COMMAND " printed broken JSON");
        json_decref(object);
        return status;
    }
    out->origin = COMMAND;
    out->token = strndup((const char *)output.data, output.size);
    if (!out->token)
        return error_nomem(err);
    if (strspn(out->token, TOKEN_CHARACTERS) != output.size)
        return error_set(err, FEEDFS_ERR_IO,
                         COMMAND " must print either JSON, as `aws configure export-credentials` does, or "
                                 "one token, as `gcloud auth print-access-token` does");
    return FEEDFS_OK;
}

static feedfs_status from_command(struct keys *out, const struct settings *settings, struct stop stop,
                                  feedfs_error *err)
{
    struct text output = {0};
    feedfs_status status = command_run(&output, settings, stop, err);
    if (status == FEEDFS_OK)
        status = keys_parse(out, text_slice(&output), err);
    text_free(&output);
    return status;
}

/* Leaves `out` empty if the profile has no keys. */
static feedfs_status from_file(struct keys *out, const struct settings *settings, bool is_config, bool *found,
                               feedfs_error *err)
{
    const char *path = is_config ? settings->config_file : settings->credentials_file;
    struct profile profile = {0};
    feedfs_status status = profile_read(&profile, path, settings->profile, is_config, err);
    const char *id = profile_value(&profile, "aws_access_key_id");
    const char *secret = profile_value(&profile, "aws_secret_access_key");
    if (status == FEEDFS_OK && (id || secret))
        status = fill_pair(out, id, secret, profile_value(&profile, "aws_session_token"), path, err);
    *found |= profile.found;
    profile_free(&profile);
    return status;
}

feedfs_status keys_find(struct keys *out, const struct settings *settings, struct stop stop,
                        feedfs_error *err)
{
    if (settings->command)
        return from_command(out, settings, stop, err);
    const char *id = settings_variable(settings, "AWS_ACCESS_KEY_ID");
    const char *secret = settings_variable(settings, "AWS_SECRET_ACCESS_KEY");
    if (!id != !secret)
        return error_set(err, FEEDFS_ERR_IO, "$%s is not set, though the other of the two keys is",
                         id ? "AWS_SECRET_ACCESS_KEY" : "AWS_ACCESS_KEY_ID");
    if (id)
        return fill_pair(out, id, secret, settings_variable(settings, "AWS_SESSION_TOKEN"), "the environment",
                         err);
    bool found = false;
    TRY(from_file(out, settings, false, &found, err));
    if (!out->id)
        TRY(from_file(out, settings, true, &found, err));
    if (out->id)
        return FEEDFS_OK;
    if (found)
        return error_set(err, FEEDFS_ERR_IO,
                         "no credentials: the profile '%s' has no keys; for a role or SSO, give " COMMAND
                         " 'aws configure export-credentials', and for a public bucket --anonymous",
                         settings->profile);
    return error_set(err, FEEDFS_ERR_IO,
                     "no credentials: $AWS_ACCESS_KEY_ID and $AWS_SECRET_ACCESS_KEY are not set, and %s has "
                     "no profile '%s'; set them, or give " COMMAND ", or --anonymous for a public bucket",
                     settings->credentials_file ?: "~/.aws/credentials", settings->profile);
}

feedfs_status keys_check_vendor(const struct keys *keys, const struct address *address, const char *endpoint,
                                feedfs_error *err)
{
    bool to_google = address_is_googles(address, endpoint), to_amazon = !to_google && !endpoint;
    struct slice id = slice_of(keys->id ?: "");
    if (to_google && keys->id && (keys->token || slice_starts_with(id, "AKIA")))
        return error_set(
            err, FEEDFS_ERR_IO,
            "the keys from %s are Amazon's, and are not sent to Google; give HMAC keys, or " COMMAND
            " 'gcloud auth print-access-token', or --anonymous",
            keys->origin);
    if (to_amazon && (!keys->id || slice_starts_with(id, "GOOG")))
        return error_set(err, FEEDFS_ERR_IO,
                         "the credentials from %s are %s, and are not sent to Amazon; write gs://, or name "
                         "the server with --endpoint",
                         keys->origin, keys->id ? "Google's" : "a bearer token");
    return FEEDFS_OK;
}

feedfs_status keys_copy(struct keys *out, const struct keys *keys, feedfs_error *err)
{
    keys_free(out);
    out->expires = keys->expires;
    return fill(out, keys->id, keys->secret, keys->token, keys->origin, err);
}

static bool same(const char *a, const char *b)
{
    return strcmp(a ?: "", b ?: "") == 0;
}

bool keys_equal(const struct keys *a, const struct keys *b)
{
    return same(a->id, b->id) && same(a->secret, b->secret) && same(a->token, b->token);
}

void keys_free(struct keys *keys)
{
    free(keys->id);
    free(keys->secret);
    free(keys->token);
    *keys = (struct keys){0};
}
