/* feedfs write: JSON lines to a TFRecord file, which appears whole or not at all. */
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/cli/command.h"
#include "tools/cli/source.h"
#include "tools/cli/terminal/output.h"
#include "tools/cli/terminal/progress.h"
#include "tools/records/encode.h"
#include "tools/records/input.h"
#include "tools/records/nesting.h"
#include "tools/records/sink.h"

#define MOST_WARNINGS 16

struct job {
    const char *name;      /* OUT as typed */
    char target[PATH_MAX]; /* with a link followed */
    mode_t mode;
    FILE *spool; /* the input, kept for the later passes */
    struct nesting nesting;
    struct encoder encoder;
    uint64_t records;
    uint64_t tiny_line; /* the first line with a number too near 0 for a float, or 0 */
};

static feedfs_status cannot_write(const struct job *job, feedfs_error *err)
{
    return error_sys(err, errno, "cannot write %s", job->name);
}

static feedfs_status choose_target(struct job *job, bool force, feedfs_error *err)
{
    struct stat existing;
    if (strcmp(job->name, "-") == 0)
        return error_set(err, FEEDFS_ERR_USAGE, "OUT is the file to write; the JSON comes on standard input");
    TRY(cli_refuse_address("OUT", job->name, err));
    if (stat(job->name, &existing) != 0) {
        if (errno != ENOENT)
            return cannot_write(job, err);
        mode_t mask = umask(0);
        umask(mask);
        job->mode = 0666 & ~mask;
        snprintf(job->target, sizeof job->target, "%s", job->name);
        return FEEDFS_OK;
    }
    if (!S_ISREG(existing.st_mode))
        return error_set(err, FEEDFS_ERR_USAGE, "%s is not a plain file; name one, such as train.tfrecord",
                         job->name);
    if (existing.st_size > 0 && !force)
        return error_set(err, FEEDFS_ERR_IO, "%s exists already; --force replaces it", job->name);
    job->mode = existing.st_mode & 0777;
    return realpath(job->name, job->target) ? FEEDFS_OK : cannot_write(job, err);
}

/* A hidden file beside the target: /tmp may be small, and a rename cannot cross file systems. */
static feedfs_status open_temporary(const struct job *job, char path[PATH_MAX], FILE **file,
                                    feedfs_error *err)
{
    char folder[PATH_MAX];
    memcpy(folder, job->target, sizeof folder);
    snprintf(path, PATH_MAX, "%s/.feedfs-write-XXXXXX", dirname(folder));
    int fd = mkstemp(path);
    if (fd < 0)
        return cannot_write(job, err);
    *file = fdopen(fd, "w+");
    if (*file)
        return FEEDFS_OK;
    close(fd);
    unlink(path);
    return error_nomem(err);
}

/* The first pass learns how the records nest. It finds the kinds as well, for as long as none does. */
static feedfs_status encode_one(struct job *job, json_t *object, bool learning, struct sink *sink,
                                feedfs_error *err)
{
    if (learning)
        TRY(nesting_learn(&job->nesting, object, err));
    if (learning && job->nesting.nodes.count > 0)
        return FEEDFS_OK;
    json_t *flat;
    struct slice record;
    feedfs_status status = nesting_flatten(&job->nesting, object, &flat, err);
    if (status == FEEDFS_OK)
        status = encoder_encode(&job->encoder, flat, &record, err);
    if (status == FEEDFS_OK && sink)
        sink_add(sink, record);
    json_decref(flat);
    return status;
}

/* `out` is the file that this pass writes. Only the last has a sink; the first spools the input. */
static feedfs_status encode_all(struct job *job, struct input *input, struct sink *sink, FILE *out,
                                feedfs_error *err)
{
    for (job->records = 0; !cli_interrupted() && !ferror(out); job->records++) {
        json_t *object;
        TRY(input_next(input, &object, err));
        if (!object)
            return FEEDFS_OK;
        job->encoder.line = job->nesting.line = input->first_line;
        feedfs_status status = encode_one(job, object, input->copy != NULL, sink, err);
        json_decref(object);
        if (status != FEEDFS_OK) {
            error_prefix(err, "line %" PRIu64, input->first_line);
            return status;
        }
    }
    return ferror(out) ? cannot_write(job, err) : error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
}

static feedfs_status take_input(struct job *job, feedfs_error *err)
{
    char path[PATH_MAX];
    TRY(open_temporary(job, path, &job->spool, err));
    unlink(path);
    if (isatty(STDIN_FILENO))
        cli_say("type one record a line, such as {\"label\": 3}, and end with Ctrl-D");
    struct input input = {.file = stdin, .copy = job->spool};
    feedfs_status status = encode_all(job, &input, NULL, job->spool, err);
    text_free(&input.converted);
    TRY(status);
    job->tiny_line = input.tiny_line;
    return ferror(job->spool) ? cannot_write(job, err) : FEEDFS_OK;
}

/* `out` is the file that this pass writes, if it has a sink. */
static feedfs_status encode_spooled(struct job *job, struct sink *sink, FILE *out, feedfs_error *err)
{
    if (fseek(job->spool, 0, SEEK_SET) != 0)
        return cannot_write(job, err);
    return encode_all(job, &(struct input){.file = job->spool}, sink, out, err);
}

static feedfs_status fill(struct job *job, FILE *file, feedfs_error *err)
{
    const char *suffix = strrchr(job->name, '.');
    struct sink *sink = sink_new(file, suffix && strcasecmp(suffix, ".gz") == 0);
    if (!sink)
        return error_nomem(err);
    feedfs_status status = encode_spooled(job, sink, file, err);
    sink_finish(sink);
    TRY(status);
    fchmod(fileno(file), job->mode); /* some file systems have no modes */
    return fflush(file) || ferror(file) || fsync(fileno(file)) ? cannot_write(job, err) : FEEDFS_OK;
}

static feedfs_status write_target(struct job *job, feedfs_error *err)
{
    char path[PATH_MAX];
    FILE *file;
    cli_catch_interrupts();
    TRY(open_temporary(job, path, &file, err));
    feedfs_status status = fill(job, file, err);
    bool closed = fclose(file) == 0;
    if (status == FEEDFS_OK && (!closed || rename(path, job->target) != 0))
        status = cannot_write(job, err);
    if (status != FEEDFS_OK)
        unlink(path);
    return status;
}

static void warn_of_rounding(const char *feature, const struct rounding *rounding)
{
    struct text change = {0};
    if (rounding->is_integer)
        text_printf(&change, "%" PRId64, rounding->integer);
    else
        text_real(&change, rounding->real, false);
    text_add(&change, " is stored as ");
    text_real(&change, rounding->stored, false);
    if (rounding->count > 1)
        text_printf(&change, ", and %" PRIu64 " more of its numbers change too", rounding->count - 1);
    cli_say("warning: line %" PRIu64 ": feature '%.200s': %s: a record's float has 32 bits; to keep them, %s",
            rounding->line, feature, text_string(&change),
            rounding->is_integer ? "write all of the feature's numbers without a decimal point or an exponent"
                                 : "scale them to integers, or quote them");
    text_free(&change);
}

static void warn_of_roundings(const struct string_map *roundings)
{
    for (size_t i = 0; i < min_u64(roundings->count, MOST_WARNINGS); i++)
        warn_of_rounding((const char *)roundings->entries[i].key.data, roundings->entries[i].value);
    if (roundings->count > MOST_WARNINGS)
        cli_say("warning: numbers change in %zu more features", roundings->count - MOST_WARNINGS);
}

static void warn_of_gaps(const struct string_map *gaps)
{
    for (size_t i = 0; i < min_u64(gaps->count, MOST_WARNINGS); i++) {
        const struct nesting_gap *gap = gaps->entries[i].value;
        cli_say("warning: line %" PRIu64 ": %s is missing or null, so '%.200s' is a feature list in every "
                "record, with an empty step for each such object",
                gap->line, gap->place, (const char *)gaps->entries[i].key.data);
    }
    if (gaps->count > MOST_WARNINGS)
        cli_say("warning: %zu more features have such steps", gaps->count - MOST_WARNINGS);
}

static feedfs_status write_all(struct job *job, bool force, feedfs_error *err)
{
    TRY(choose_target(job, force, err));
    TRY(take_input(job, err));
    /* Empty input usually means that the command before this one in the pipe failed. */
    if (job->records == 0)
        return error_set(err, FEEDFS_ERR_DATA, "no records on standard input, so %s was not written",
                         job->name);
    if (job->nesting.nodes.count > 0)
        TRY(encode_spooled(job, NULL, job->spool, err));
    string_map_free(&job->encoder.roundings); /* the earlier passes did not know all kinds yet */
    TRY(write_target(job, err));
    warn_of_gaps(&job->nesting.gaps);
    warn_of_roundings(&job->encoder.roundings);
    if (job->tiny_line)
        cli_say("warning: line %" PRIu64
                ": a number too near 0 for a float is stored as 0; to keep it, quote it",
                job->tiny_line);
    return FEEDFS_OK;
}

static feedfs_status run(struct invocation *call, feedfs_error *err)
{
    struct job job = {.name = call->arguments[0]};
    signal(SIGXFSZ, SIG_IGN);
    feedfs_status status = write_all(&job, cli_given(call, "force"), err);
    if (job.spool)
        fclose(job.spool);
    encoder_free(&job.encoder);
    nesting_free(&job.nesting);
    return status;
}

const struct command command_write = {
    .name = "write",
    .usage = "OUT",
    .summary = "write JSON lines from standard input to a TFRecord file",
    .details = "Each line is one record: an object whose members are numbers, strings or lists of\n"
               "them, as `feedfs records` prints. A feature is float if any of its numbers has a\n"
               "decimal point. {\"base64\": \"...\"} is a binary string, and a list of lists is a\n"
               "SequenceExample's feature list. Nested objects give features named a/b, and a list\n"
               "of objects gives a list for each key. An OUT that ends in .gz is compressed.",
    .example = "echo '{\"label\": 3, \"x\": [0.5, 1.5], \"name\": \"cat\"}' | feedfs write train.tfrecord",
    .options = (const struct cli_option[]){{"force", NULL, "replace OUT if it exists", 0}, {0}},
    .run = run,
};
