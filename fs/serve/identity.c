#include "fs/serve/identity.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/system/path.h"
#include "codec/base/address.h"
#include "fs/infer/names.h"
#include "fs/infer/split.h"
#include "fs/infer/tfds.h"
#include "fs/serve/protocol.h"
#include "fs/source/side_files.h"
#include "fs/source/snapshot.h"

static void add_variable(struct digest *digest, const char *name)
{
    const char *value = getenv(name);
    digest_add_string(digest, value ? value : "");
}

/* The folder is resolved, but not the last part: a link to a file keeps its own name and neighbours. */
static void add_place(struct digest *digest, const char *path)
{
    char folder[PATH_MAX], real[PATH_MAX];
    struct stat about;
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    if (stat(path, &about) != 0 || S_ISDIR(about.st_mode))
        base = path + strlen(path);
    snprintf(folder, sizeof folder, "%.*s", (int)(base - path), path);
    digest_add_string(digest, !path_is_address(path) && path_make_real(folder, real) ? real : folder);
    digest_add_string(digest, base);
}

/* An address in a spec may carry a signature. */
static void add_contents(struct identity *identity, struct slice bytes)
{
    bool has_address = memmem(bytes.data, bytes.size, "://", 3);
    digest_add(has_address ? &identity->whole : &identity->shown, bytes.data, bytes.size);
}

/* The spec counts by its contents. An option that is not named here is taken for a secret. */
static void add_option(void *context, const char *name, const char *value)
{
    struct identity *identity = context;
    if (is_named_exactly(slice_of(name), WORDS("view", "sharers", "spec", "spec-text")))
        return;
    digest_add_string(&identity->shown, name);
    if (is_named_exactly(slice_of(name), WORDS("cache-dir", "index")) && !path_is_address(value))
        add_place(&identity->shown, value);
    else if (is_named_exactly(slice_of(name), WORDS("batch-size", "seed", "threads", "memory")))
        digest_add_string(&identity->shown, value);
    else
        digest_add_string(&identity->whole, value);
}

static void add_environment(struct identity *identity, const struct engine_options *options)
{
    char folder[PATH_MAX];
    if (!options->cache_dir && store_default_folder(folder))
        add_place(&identity->shown, folder);
    add_variable(&identity->shown, "FEEDFS_SIMD");
    add_variable(&identity->shown, "FEEDFS_JPEG");
    if (!path_is_address(options->source))
        return;
    uint64_t sum = 0; /* so that the variables' order does not count */
    for (char **entry = environ; *entry; entry++) {
        struct digest one = {0};
        if (string_starts_with(*entry, "AWS_") || string_starts_with(*entry, "HOME="))
            digest_add_string(&one, *entry);
        sum += one.low;
    }
    digest_add_number(&identity->whole, sum);
}

struct survey {
    struct identity *identity;
    const struct engine_options *options;
    struct source *source;
    struct spec *spec;
};

static feedfs_status check_path(struct identity *identity, const char *path, feedfs_error *err)
{
    static const char *const own[] = {"/dev/fd/", "/dev/stdin", "/proc/self/", "/proc/thread-self/"};
    struct stat about;
    if (!path)
        return FEEDFS_OK;
    bool is_private = stat(path, &about) == 0 && S_ISFIFO(about.st_mode);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        is_private |= string_starts_with(path, own[i]);
    identity->is_private |= is_private;
    return is_private ? error_set(err, FEEDFS_ERR_USAGE, "no other process can read %s", path) : FEEDFS_OK;
}

static feedfs_status read_and_add(void *context, const char *path, uint64_t limit, struct text *out,
                                  feedfs_error *err)
{
    const struct survey *survey = context;
    struct fetcher fetcher = source_fetcher(survey->source);
    TRY(check_path(survey->identity, path, err));
    TRY(fetcher_read(&fetcher, path, limit, out, err));
    add_contents(survey->identity, text_slice(out));
    return FEEDFS_OK;
}

/* Its text, and the vocabularies and models that it names. */
static feedfs_status add_spec(struct survey *survey, feedfs_error *err)
{
    const struct engine_options *options = survey->options;
    struct spec_overrides overrides = options->overrides;
    overrides.fetcher = &(struct fetcher){read_and_add, survey, .takes_files = true};
    if (options->spec_path)
        return spec_load(&survey->spec, options->spec_path, &overrides, err);
    if (options->spec_text) {
        add_contents(survey->identity, slice_of(options->spec_text));
        return spec_parse(&survey->spec, slice_of(options->spec_text), "spec", ".", &overrides, err);
    }
    struct text path = {0};
    bool exists = source_find_spec(survey->source, options->source, &path);
    feedfs_status status = path.failed ? error_nomem(err) : FEEDFS_OK;
    if (status == FEEDFS_OK && exists)
        status = spec_load(&survey->spec, path.data, &overrides, err);
    text_free(&path);
    return status;
}

static bool is_read_by_inference(const char *name)
{
    return tfds_reads(name + path_folder(name).size);
}

/* A view that a loader does not read may name what is missing, so a failure only counts as a state. */
static feedfs_status add_files(struct survey *survey, feedfs_error *err)
{
    struct digest *shown = &survey->identity->shown;
    if (!survey->spec)
        TRY(snapshot_add_view(shown, survey->source, NULL, 0, err));
    for (size_t i = 0; survey->spec && i < survey->spec->view_count; i++) {
        const struct spec_view *view = &survey->spec->views[i];
        if (view->mix.count)
            continue;
        feedfs_status status = snapshot_add_view(shown, survey->source, view->files, view->file_count, err);
        if (status == FEEDFS_ERR_STOPPED || status == FEEDFS_ERR_NOMEM)
            return status;
        digest_add_number(shown, status);
    }
    snapshot_add_listing(shown, survey->source, survey->spec ? NULL : is_read_by_inference);
    return FEEDFS_OK;
}

static feedfs_status add_data_and_spec(struct survey *survey, feedfs_error *err)
{
    const struct engine_options *options = survey->options;
    /* The server gives the notices. With `reindex`, no portable index is loaded. */
    struct reporter reporter = {.progress = options->reporter.progress, .context = options->reporter.context};
    struct budget memory = {0};
    struct source_options settings = {.path = options->source,
                                      .storage = options->storage,
                                      .memory = &memory,
                                      .reporter = &reporter,
                                      .reindex = true};
    TRY(check_path(survey->identity, options->source, err));
    TRY(check_path(survey->identity, options->cache_dir, err));
    TRY(check_path(survey->identity, options->index, err));
    TRY(source_open(&survey->source, &settings, err));
    feedfs_status status = add_spec(survey, err);
    if (status == FEEDFS_OK)
        status = add_files(survey, err);
    spec_free(survey->spec);
    source_close(survey->source);
    return status;
}

static struct digest digest_of_source(const char *source)
{
    struct digest digest = {0};
    char bare[PATH_MAX];
    snprintf(bare, sizeof bare, "%.*s", BARE(source));
    add_place(&digest, bare);
    return digest;
}

feedfs_status identity_find(struct identity *out, const struct engine_options *options, feedfs_error *err)
{
    *out = (struct identity){.source = digest_of_source(options->source)};
    DIGEST_ADD_NUMBERS(&out->shown, out->source.low, out->source.high, SERVE_VERSION);
    digest_add_string(&out->shown, FEEDFS_VERSION);
    if (path_is_address(options->source))
        digest_add_string(&out->whole, options->source);
    engine_options_visit(options, add_option, out);
    add_environment(out, options);
    feedfs_error error;
    feedfs_status status = add_data_and_spec(&(struct survey){.identity = out, .options = options}, &error);
    if (status != FEEDFS_OK && err)
        *err = error;
    DIGEST_ADD_NUMBERS(&out->whole, out->shown.low, out->shown.high);
    return status;
}

struct digest identity_of_job(void)
{
    static const char *const variables[] = {"SLURM_JOB_ID", "SLURM_STEP_ID", "PBS_JOBID", "LSB_JOBID"};
    struct digest digest = {0};
    struct stat mounts = {0};
    stat("/proc/self/ns/mnt", &mounts);
    digest_add_number(&digest, mounts.st_ino);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        add_variable(&digest, variables[i]);
    return digest;
}

static int write_start(struct digest source, char name[SOCKET_CAPACITY])
{
    return snprintf(name, SOCKET_CAPACITY, SERVE_PREFIX "%u-%08" PRIx32 "-", (unsigned)geteuid(),
                    (uint32_t)source.low);
}

static void write_name(struct digest source, struct digest key, unsigned number, char name[SOCKET_CAPACITY])
{
    int size = write_start(source, name);
    snprintf(name + size, SOCKET_CAPACITY - (size_t)size, "%016" PRIx64 "-%u", key.low, number);
}

void identity_name_by_hand(const struct identity *identity, unsigned number, char name[SOCKET_CAPACITY])
{
    write_name(identity->source, identity->shown, number, name);
}

void identity_name_in_job(const struct identity *identity, struct digest job, const char *view,
                          unsigned number, char name[SOCKET_CAPACITY])
{
    struct digest key = identity->shown;
    DIGEST_ADD_NUMBERS(&key, job.low, job.high);
    digest_add(&key, view ? view : "", view ? strcspn(view, "@") : 0);
    write_name(identity->source, key, number, name);
}

size_t identity_list_servers(const char *source, struct text *names)
{
    char start[SOCKET_CAPACITY], line[256];
    write_start(digest_of_source(source), start);
    size_t count = 0;
    FILE *sockets = fopen("/proc/self/net/unix", "re");
    while (sockets && fgets(line, sizeof line, sockets)) {
        line[strcspn(line, "\n")] = '\0';
        const char *name = strrchr(line, ' ');
        /* Each connection is listed under the name too. */
        if (name && string_starts_with(name + 1, start) && !strstr(text_string(names), name + 1))
            text_add(names, count++ ? name : name + 1);
    }
    if (sockets)
        fclose(sockets);
    return count;
}
