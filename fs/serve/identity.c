#include "fs/serve/identity.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/system/path.h"
#include "codec/base/address.h"
#include "fs/serve/protocol.h"
#include "fs/source/finding/listing.h"

#define SPEC_NAME "feedfs.yaml"

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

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

/* A write, a swap or a change of mode moves the ctime or the inode. */
static void add_file_state(struct digest *digest, const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0) {
        digest_add_number(digest, (uint64_t)errno);
        return;
    }
    DIGEST_ADD_NUMBERS(digest, about.st_dev, about.st_ino, (uint64_t)about.st_size,
                       timespec_to_ns(about.st_mtim), timespec_to_ns(about.st_ctim),
                       faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) == 0);
}

/* An address in a spec may carry a signature. */
static void add_contents(void *context, struct slice bytes)
{
    struct identity *identity = context;
    bool has_address = memmem(bytes.data, bytes.size, "://", 3);
    digest_add(has_address ? &identity->whole : &identity->shown, bytes.data, bytes.size);
}

static bool is_among(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

/* The spec counts by its contents. An option that is not named here is taken for a secret. */
static void add_option(void *context, const char *name, const char *value)
{
    struct identity *identity = context;
    if (is_among(name, (const char *const[]){"view", "sharers", "spec", "spec-text", NULL}))
        return;
    digest_add_string(&identity->shown, name);
    if (is_among(name, (const char *const[]){"cache-dir", "index", NULL}) && !path_is_address(value))
        add_place(&identity->shown, value);
    else if (is_among(name, (const char *const[]){"batch-size", "seed", "threads", "memory", NULL}))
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
        if (starts_with(*entry, "AWS_") || starts_with(*entry, "HOME="))
            digest_add_string(&one, *entry);
        sum += one.low;
    }
    digest_add_number(&identity->whole, sum);
}

struct survey {
    struct identity *identity;
    const struct engine_options *options;
    struct storage *storage;
    struct listing listing;
};

static feedfs_status add_files(struct survey *survey, feedfs_error *err)
{
    const struct listing *listing = &survey->listing;
    struct digest *digest = &survey->identity->shown;
    TRY(listing_read(&survey->listing, survey->storage, survey->options->source, &survey->options->reporter,
                     err));
    for (size_t i = 0; i < listing->files.count; i++) {
        const struct listed *file = &listing->files.items[i];
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", listing->folder, file->name);
        digest_add_string(digest, file->name);
        if (file->version) {
            digest_add_number(digest, file->size);
            digest_add_string(digest, file->version);
        } else {
            add_file_state(digest, path);
        }
    }
    return FEEDFS_OK;
}

static feedfs_status fetch_object(void *context, const char *address, uint64_t limit, struct text *out,
                                  feedfs_error *err)
{
    const struct survey *survey = context;
    return storage_read_whole(survey->storage, address, limit, out, err);
}

static void watch_spec_file(void *context, struct slice bytes)
{
    const struct survey *survey = context;
    add_contents(survey->identity, bytes);
}

/* Its text, and the vocabularies and models that it names. */
static feedfs_status add_spec(struct survey *survey, feedfs_error *err)
{
    const struct engine_options *options = survey->options;
    struct spec_overrides overrides = options->overrides;
    overrides.fetcher = &(struct fetcher){fetch_object, survey, watch_spec_file};
    char usual[2 * PATH_MAX];
    snprintf(usual, sizeof usual, "%s/" SPEC_NAME, survey->listing.folder);
    bool has_usual =
        !survey->listing.single && listing_find(&survey->listing, SPEC_NAME) < survey->listing.files.count;
    struct spec *spec = NULL;
    feedfs_status status = FEEDFS_OK;
    if (options->spec_text) {
        add_contents(survey->identity, slice_of(options->spec_text));
        status = spec_parse(&spec, slice_of(options->spec_text), "spec", ".", &overrides, err);
    } else if (options->spec_path || has_usual) {
        status = spec_load(&spec, options->spec_path ?: usual, &overrides, err);
    }
    spec_free(spec);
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
    struct survey survey = {.identity = out, .options = options};
    feedfs_status status = storage_open(&survey.storage, &options->storage, NULL, err);
    if (status == FEEDFS_OK)
        status = add_files(&survey, err);
    if (status == FEEDFS_OK)
        status = add_spec(&survey, err);
    listing_free(&survey.listing);
    storage_close(survey.storage);
    DIGEST_ADD_NUMBERS(&out->whole, out->shown.low, out->shown.high);
    return status;
}

bool identity_is_possible(const struct engine_options *options)
{
    const char *path = options->spec_path;
    struct stat about;
    if (!path)
        return true;
    if (starts_with(path, "/dev/fd/") || starts_with(path, "/proc/self/") || strcmp(path, "/dev/stdin") == 0)
        return false;
    return stat(path, &about) != 0 || !S_ISFIFO(about.st_mode);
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
        if (name && starts_with(name + 1, start) && !strstr(text_string(names), name + 1))
            text_add(names, count++ ? name : name + 1);
    }
    if (sockets)
        fclose(sockets);
    return count;
}
