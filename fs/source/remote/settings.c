#include "fs/source/remote/settings.h"

#include <limits.h>
#include <unistd.h>

#include "fs/source/remote/profile.h"

static char *keep(struct settings *settings, struct slice text)
{
    char *copy = text.size ? arena_copy(&settings->memory, text.data, text.size) : NULL;
    settings->out_of_memory |= text.size && !copy;
    return copy;
}

static void keep_environment(struct settings *settings)
{
    size_t count = 0;
    while (environ && environ[count])
        count++;
    settings->environment = arena_zeroed(&settings->memory, count + 1, sizeof(char *));
    settings->out_of_memory |= !settings->environment;
    for (size_t i = 0, kept = 0; i < count && !settings->out_of_memory; i++)
        if (environ[i] && *environ[i])
            settings->environment[kept++] = keep(settings, slice_of(environ[i]));
}

const char *settings_variable(const struct settings *settings, const char *name)
{
    size_t size = strlen(name);
    for (char **entry = settings->environment; entry && *entry; entry++)
        if (strncmp(*entry, name, size) == 0 && (*entry)[size] == '=' && (*entry)[size + 1])
            return *entry + size + 1;
    return NULL;
}

static const char *either_variable(const struct settings *settings, const char *first, const char *second)
{
    return settings_variable(settings, first) ?: settings_variable(settings, second);
}

/* Accepts NULL. */
static const char *keep_path(struct settings *settings, const char *path)
{
    if (!path)
        return NULL;
    const char *home = settings_variable(settings, "HOME");
    struct text whole = {0};
    if (strncmp(path, "~/", 2) == 0) {
        if (home)
            text_printf(&whole, "%s%s", home, path + 1);
    } else if (path[0] != '/' && settings->folder) {
        text_printf(&whole, "%s/%s", settings->folder, path);
    } else {
        text_add(&whole, path);
    }
    settings->out_of_memory |= whole.failed;
    const char *kept = keep(settings, text_slice(&whole));
    text_free(&whole);
    return kept;
}

static const char *keep_endpoint(struct settings *settings, const char *url, const char *origin)
{
    if (!url)
        return NULL;
    const char *problem = endpoint_problem(url);
    if (problem)
        error_format(&settings->problem, FEEDFS_ERR_USAGE, 0, "%s %s", origin, problem);
    struct slice trimmed = slice_of(url);
    while (trimmed.size > 0 && trimmed.data[trimmed.size - 1] == '/')
        trimmed.size--;
    return keep(settings, trimmed);
}

/* A wheel's libcurl knows only where Debian keeps them. */
static const char *other_systems_certificates(void)
{
    static const char *const files[] = {"/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"};
    if (access("/etc/ssl/certs/ca-certificates.crt", R_OK) == 0)
        return NULL;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if (access(files[i], R_OK) == 0)
            return files[i];
    return NULL;
}

static void read_config(struct settings *settings)
{
    struct profile profile = {0};
    feedfs_error failure;
    if (profile_read(&profile, settings->config_file, settings->profile, true, &failure) != FEEDFS_OK) {
        settings->problem = failure;
        settings->out_of_memory |= failure.status == FEEDFS_ERR_NOMEM;
    }
    if (!settings->region)
        settings->region = keep(settings, slice_of(profile_value(&profile, "region") ?: ""));
    if (!settings->certificate_file)
        settings->certificate_file = keep_path(settings, profile_value(&profile, "ca_bundle"));
    if (!settings->endpoint)
        settings->profile_endpoint =
            keep_endpoint(settings, profile_value(&profile, "endpoint_url"), "the profile's endpoint_url");
    profile_free(&profile);
}

feedfs_status settings_read(struct settings *settings, const struct remote_options *options,
                            feedfs_error *err)
{
    *settings = (struct settings){.anonymous = options->anonymous};
    if (options->anonymous && options->credentials_command)
        return error_set(err, FEEDFS_ERR_USAGE, "--anonymous and --credentials-command exclude each other");
    if (options->endpoint && endpoint_problem(options->endpoint))
        return error_set(err, FEEDFS_ERR_USAGE, "--endpoint %s", endpoint_problem(options->endpoint));

    char folder[PATH_MAX];
    keep_environment(settings);
    settings->folder = keep(settings, slice_of(getcwd(folder, sizeof folder) ?: ""));
    settings->command = keep(settings, slice_of(options->credentials_command ?: ""));
    const char *endpoint = options->endpoint ?: settings_variable(settings, "AWS_ENDPOINT_URL_S3");
    if (endpoint)
        settings->endpoint = keep_endpoint(settings, endpoint, "$AWS_ENDPOINT_URL_S3");
    else
        settings->endpoint =
            keep_endpoint(settings, settings_variable(settings, "AWS_ENDPOINT_URL"), "$AWS_ENDPOINT_URL");
    settings->region = either_variable(settings, "AWS_REGION", "AWS_DEFAULT_REGION");
    settings->profile = either_variable(settings, "AWS_PROFILE", "AWS_DEFAULT_PROFILE") ?: "default";
    settings->credentials_file = keep_path(
        settings, settings_variable(settings, "AWS_SHARED_CREDENTIALS_FILE") ?: "~/.aws/credentials");
    settings->config_file =
        keep_path(settings, settings_variable(settings, "AWS_CONFIG_FILE") ?: "~/.aws/config");
    settings->certificate_file = keep_path(settings, settings_variable(settings, "AWS_CA_BUNDLE"));
    read_config(settings);
    if (!settings->certificate_file)
        settings->certificate_file = keep_path(settings, settings_variable(settings, "SSL_CERT_FILE"));
    settings->certificate_folder = keep_path(settings, settings_variable(settings, "SSL_CERT_DIR"));
    if (!settings->certificate_file && !settings->certificate_folder)
        settings->certificate_file = other_systems_certificates();
    if (settings->region && !region_is_valid(settings->region))
        error_format(&settings->problem, FEEDFS_ERR_USAGE, 0,
                     "'%s' is no region's name; set $AWS_REGION to one such as us-east-1", settings->region);
    return settings->out_of_memory ? error_nomem(err) : FEEDFS_OK;
}

void settings_free(struct settings *settings)
{
    arena_free(&settings->memory);
}

const char *settings_endpoint(const struct settings *settings, enum scheme scheme)
{
    if (scheme == SCHEME_WEB)
        return NULL;
    return scheme == SCHEME_S3 && !settings->endpoint ? settings->profile_endpoint : settings->endpoint;
}
