/* Deciding which files are shards. The answer depends on their names and contents, never on the store. */
#include <stdio.h>
#include <stdlib.h>

#include "codec/base/address.h"
#include "codec/base/string_map.h"
#include "fs/source/finding/braces.h"
#include "fs/source/finding/names.h"
#include "fs/source/finding/sharded.h"
#include "fs/source/matching.h"

#define LOOKS_PER_THREAD 4 /* looking at a file is mostly waiting for it */

static const char held_back[] = "held back";

struct selection {
    struct source *source;
    const char *const *patterns;
    size_t pattern_count;
    bool takes_all;                    /* it is for no spec, so nothing is held back */
    bool holding_back;                 /* see choose */
    VECTOR(struct candidate *) chosen; /* in bytewise order of name */
};

bool source_full_path(const struct source *source, const char *name, char path[PATH_MAX])
{
    const char *folder = source->listing.folder;
    if (string_map_find(&source->addressed, slice_of(name)))
        return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX;
    return snprintf(path, PATH_MAX, "%s/%s", folder[1] ? folder : "", name) < PATH_MAX;
}

static void raise_claim(void *context, size_t index, enum claim claim)
{
    struct candidate *candidate = &((struct source *)context)->candidates[index];
    if (claim > candidate->claim)
        candidate->claim = claim;
}

static feedfs_status claim_files(void *context, const char *alternative, feedfs_error *err)
{
    struct source *source = context;
    return sharded_match(&source->listing, alternative, raise_claim, source, err);
}

feedfs_status source_raise_claims(struct source *source, const char *const *patterns, size_t pattern_count,
                                  feedfs_error *err)
{
    for (size_t i = 0; pattern_count == 0 && i < source->listing.files.count; i++)
        raise_claim(source, i, CLAIM_IN_FOLDER);
    for (size_t i = 0; i < pattern_count; i++)
        if (!address_is_https(patterns[i]))
            TRY(braces_expand(&source->listing, patterns[i], claim_files, source, err));
    return FEEDFS_OK;
}

bool source_is_second_name(const struct source *source, const struct listed *file)
{
    if (!file->original)
        return false;
    size_t index = listing_find(&source->listing, file->original);
    return index < source->listing.files.count && source->candidates[index].claim != CLAIM_NONE;
}

static feedfs_status choose_by_name(struct selection *selection, feedfs_error *err)
{
    struct source *source = selection->source;
    const struct listing *listing = &source->listing;
    for (size_t i = 0; i < listing->files.count; i++) {
        source->candidates[i].claim = CLAIM_NONE;
        source->candidates[i].passed_over = NULL;
    }
    TRY(source_raise_claims(source, selection->patterns, selection->pattern_count, err));
    for (size_t i = 0; i < listing->files.count; i++) {
        struct candidate *candidate = &source->candidates[i];
        const struct listed *file = candidate->file;
        if (candidate->claim == CLAIM_NONE)
            continue;
        if (listing->single)
            candidate->claim = CLAIM_NAMED;
        if (file->unlistable)
            return error_sys(err, file->unlistable, "%s: cannot list this folder, which may hold shards",
                             file->name);
        if (candidate->claim != CLAIM_NAMED)
            candidate->passed_over = source_is_second_name(source, file)
                                         ? "the same file through a linked folder"
                                         : name_excludes(file->name);
        if (!candidate->passed_over && !vector_push(&selection->chosen, candidate))
            return error_nomem(err);
    }
    return FEEDFS_OK;
}

static int compare_candidates(const void *a, const void *b)
{
    return strcmp((*(struct candidate *const *)a)->file->name, (*(struct candidate *const *)b)->file->name);
}

static feedfs_status choose_by_address(struct selection *selection, feedfs_error *err)
{
    struct source *source = selection->source;
    size_t listed = selection->chosen.count;
    TRY(source_claim_addresses(source, selection->patterns, selection->pattern_count, err));
    for (size_t i = 0; i < source->addressed.count; i++) {
        struct candidate *candidate = source->addressed.entries[i].value;
        if (candidate->claim != CLAIM_NONE && !vector_push(&selection->chosen, candidate))
            return error_nomem(err);
    }
    if (selection->chosen.count > listed)
        qsort((void *)selection->chosen.items, selection->chosen.count, sizeof(struct candidate *),
              compare_candidates);
    return FEEDFS_OK;
}

/* Sets `stamp`, `size` and `far`, unless the file is unreadable or not a regular one. */
static feedfs_status locate(struct candidate *candidate, struct source *source, const char *path,
                            bool *is_regular, feedfs_error *err)
{
    const struct listed *file = candidate->file;
    struct storage *storage = source->shared.storage;
    struct stat status = {0};
    candidate->unreadable = file->version || stat(path, &status) == 0 ? 0 : errno;
    *is_regular = file->version || S_ISREG(status.st_mode);
    if (!*is_regular)
        return FEEDFS_OK;
    struct remote_object object = {file->address ? file->address : path, file->size, file->version};
    if (!candidate->far)
        TRY(file->version ? far_of_object(&candidate->far, storage, path, &object, err)
                          : far_of_file(&candidate->far, storage, path, &status, err));
    if (!candidate->far && !candidate->has_held && source->shared.on_store_mount) {
        candidate->has_held = true;
        candidate->held = -1;
    }
    candidate->size = candidate->far ? candidate->far->object.size : (uint64_t)status.st_size;
    candidate->stamp = candidate->far ? candidate->far->stamp : file_stamp(&status);
    return FEEDFS_OK;
}

/* Finds the file's index, or else what the file is. */
static feedfs_status look_at(void *context, size_t task, unsigned thread, struct progress *progress,
                             feedfs_error *err)
{
    (void)thread;
    const struct selection *selection = context;
    struct source *source = selection->source;
    struct candidate *candidate = selection->chosen.items[task];
    char path[PATH_MAX];
    bool is_regular = false;
    progress_add(progress, 1);
    /* What a far file is does not change, and asking again would take a request. */
    if (candidate->shard || (candidate->far && candidate->sniffed.likeness == SURELY_TFRECORD))
        return FEEDFS_OK;
    candidate->unreadable = ENAMETOOLONG;
    candidate->sniffed = (struct sniffed){.what = "not a regular file"};
    if (source_full_path(source, candidate->file->name, path))
        TRY(locate(candidate, source, path, &is_regular, err));
    return is_regular ? candidate_examine(candidate, source, path, progress, err) : FEEDFS_OK;
}

/* `families` holds the name_family of each file that surely is a shard. */
static bool must_be_shard(const struct candidate *candidate, const struct string_map *families)
{
    const char *name = candidate->file->name;
    struct digest family = name_family(name);
    if (candidate->claim == CLAIM_NAMED || string_map_find(families, digest_slice(&family)))
        return true;
    return !name_is_foreign(name) && (candidate->claim == CLAIM_MATCHED || name_is_like_shard(name));
}

static bool is_zstd_or_snappy(const struct candidate *candidate)
{
    return candidate->sniffed.compression >= COMPRESSION_ZSTD;
}

/* A file that has the header of compressed data, and nothing that tells what is inside. */
static bool may_hide_records(const struct candidate *candidate)
{
    enum compression compression = candidate->sniffed.compression;
    bool has_header = compression != COMPRESSION_NONE && compression != COMPRESSION_ZLIB &&
                      compression != COMPRESSION_SNAPPY_TENSORFLOW;
    return has_header && !name_is_foreign(candidate->file->name);
}

/* One that seems to be of another format stays a damaged shard for a spec, which may skip those. */
static enum likeness likeness_of(const struct selection *selection, const struct candidate *candidate)
{
    bool is_other = candidate->sniffed.format.what && (selection->takes_all || is_zstd_or_snappy(candidate));
    return is_other ? NO_TFRECORD : candidate->sniffed.likeness;
}

/* Leaves `passed_over` NULL for a shard. */
static feedfs_status judge(const struct selection *selection, struct candidate *candidate,
                           const struct string_map *families, feedfs_error *err)
{
    const char *name = candidate->file->name;
    const struct sniffed *sniffed = &candidate->sniffed;
    if (!candidate->unreadable && sniffed->likeness == SURELY_TFRECORD)
        return FEEDFS_OK;
    bool required = must_be_shard(candidate, families);
    enum likeness likeness = likeness_of(selection, candidate);
    if (candidate->unreadable) {
        /* A file that exists and cannot be read may well be a shard. */
        bool absent = candidate->unreadable == ENOENT || candidate->unreadable == ELOOP;
        if (required || errno_is_shortage(candidate->unreadable) || (!absent && !name_is_foreign(name)))
            return error_sys(err, candidate->unreadable, "%s: cannot read this file%s", name,
                             absent ? ", or the one it links to" : "");
        candidate->passed_over = absent ? "a broken link" : "unreadable";
    } else if (required && likeness == NO_TFRECORD) {
        return sniffed_refuse(sniffed, name, err);
    } else if (!required && !(likeness == MAYBE_TFRECORD && may_hide_records(candidate))) {
        candidate->passed_over = sniffed->what;
    }
    return FEEDFS_OK;
}

static feedfs_status look_at_all(struct selection *selection, feedfs_error *err)
{
    const struct source_options *options = &selection->source->options;
    bool in_store = selection->chosen.count && selection->chosen.items[0]->file->version;
    return parallel_run(&(struct parallel_work){.task = look_at,
                                                .context = selection,
                                                .tasks = selection->chosen.count,
                                                .threads = in_store ? remote_most_requests()
                                                                    : LOOKS_PER_THREAD * options->threads,
                                                .reporter = options->reporter,
                                                .activity = "finding shards",
                                                .total = selection->chosen.count},
                        err);
}

/* Sets `passed_over` anew in each chosen file. */
static feedfs_status judge_all(struct selection *selection, feedfs_error *err)
{
    struct candidate **chosen = selection->chosen.items;
    struct string_map families = {0};
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; i < selection->chosen.count && status == FEEDFS_OK; i++) {
        struct digest family = name_family(chosen[i]->file->name);
        if (chosen[i]->sniffed.likeness == SURELY_TFRECORD &&
            !(selection->holding_back && is_zstd_or_snappy(chosen[i])) &&
            !string_map_add(&families, digest_slice(&family), 0))
            status = error_nomem(err);
    }
    for (size_t i = 0; i < selection->chosen.count && status == FEEDFS_OK; i++) {
        chosen[i]->passed_over = NULL;
        status = judge(selection, chosen[i], &families, err);
        if (!selection->holding_back || chosen[i]->passed_over || !is_zstd_or_snappy(chosen[i]))
            continue;
        chosen[i]->passed_over = held_back;
        if (must_be_shard(chosen[i], &families))
            status = FEEDFS_ERR_DATA;
    }
    string_map_free(&families);
    return status;
}

static feedfs_status choose_by_content(struct selection *selection, feedfs_error *err)
{
    TRY(judge_all(selection, err));
    return source_require_shards(selection->source, selection->patterns, selection->pattern_count, err);
}

/* Fills `chosen`, which the caller frees, also on failure.
 *
 * Release 0.1.0 read neither zstd nor Snappy, and left such a file out unless it had to be a shard. A spec
 * that worked then must keep its rows, so these files are held back if the selection works without them. */
static feedfs_status choose(struct selection *selection, feedfs_error *err)
{
    TRY(choose_by_name(selection, err));
    TRY(choose_by_address(selection, err));
    TRY(look_at_all(selection, err));
    struct candidate **chosen = selection->chosen.items;
    for (size_t i = 0; i < selection->chosen.count && !selection->takes_all; i++)
        selection->holding_back |= is_zstd_or_snappy(chosen[i]);
    feedfs_status status = choose_by_content(selection, err);
    if (selection->holding_back && (status == FEEDFS_ERR_DATA || status == FEEDFS_ERR_SPEC)) {
        selection->holding_back = false;
        status = choose_by_content(selection, err);
    }
    TRY(status);
    size_t kept = 0;
    for (size_t i = 0; i < selection->chosen.count; i++) {
        chosen[i]->was_held_back |=
            chosen[i]->passed_over == held_back && chosen[i]->sniffed.likeness == SURELY_TFRECORD;
        if (!chosen[i]->passed_over)
            chosen[kept++] = chosen[i];
    }
    selection->chosen.count = kept;
    return FEEDFS_OK;
}

feedfs_status source_find(struct source *source, const char ***names, size_t *count, feedfs_error *err)
{
    struct selection selection = {.source = source, .takes_all = true};
    feedfs_status status = choose(&selection, err);
    *names = NULL;
    if (status == FEEDFS_OK && !(*names = calloc(selection.chosen.count + 1, sizeof **names)))
        status = error_nomem(err);
    for (*count = 0; *names && *count < selection.chosen.count; ++*count)
        (*names)[*count] = selection.chosen.items[*count]->file->name;
    vector_free(&selection.chosen);
    return status;
}

/* Says what a shard that is damaged from its first byte seems to be instead. */
static void name_other_formats(const struct selection *selection)
{
    for (size_t i = 0; i < selection->chosen.count; i++) {
        const struct candidate *candidate = selection->chosen.items[i];
        if (candidate->sniffed.format.what && candidate->shard->damage && candidate->shard->records == 0)
            (void)sniffed_refuse(&candidate->sniffed, candidate->file->name,
                                 (feedfs_error *)candidate->shard->damage);
    }
}

static feedfs_status select_shards(struct selection *selection, struct shard_list *out, feedfs_error *err)
{
    struct source *source = selection->source;
    TRY(choose(selection, err));
    int earlier_failure = source->shared.store_failure;
    TRY(source_index(source, selection->chosen.items, selection->chosen.count, err));
    source->shared.mapped_shards.limit =
        saturating_difference(source->options.map_limit, source->shared.index_bytes);
    if (source->shared.store_failure && !earlier_failure && !store_problem(source->options.store)) {
        feedfs_error why;
        error_format(&why, FEEDFS_ERR_IO, source->shared.store_failure,
                     "indexes stay in memory, since feedfs cannot write to the cache folder %s",
                     store_folder(source->options.store));
        reporter_notice(source->options.reporter, "%s", why.message);
    }
    name_other_formats(selection);
    if (!selection->takes_all)
        TRY(matching_inflate_first(source, selection->chosen.items, selection->chosen.count, err));
    if (!(out->shards = calloc(selection->chosen.count + 1, sizeof(struct shard *))))
        return error_nomem(err);
    for (; out->count < selection->chosen.count; out->count++)
        out->shards[out->count] = selection->chosen.items[out->count]->shard;
    ahead_probe(source->shared.ahead, out->shards, out->count);
    return FEEDFS_OK;
}

static feedfs_status run_selection(struct selection selection, struct shard_list *out, feedfs_error *err)
{
    *out = (struct shard_list){0};
    feedfs_status status = select_shards(&selection, out, err);
    vector_free(&selection.chosen);
    return status;
}

feedfs_status source_select(struct source *source, const char *const *patterns, size_t pattern_count,
                            struct shard_list *out, feedfs_error *err)
{
    return run_selection(
        (struct selection){.source = source, .patterns = patterns, .pattern_count = pattern_count}, out, err);
}

feedfs_status source_select_all(struct source *source, struct shard_list *out, feedfs_error *err)
{
    return run_selection((struct selection){.source = source, .takes_all = true}, out, err);
}
