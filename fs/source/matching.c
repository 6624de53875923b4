/* A shard that fits the portable index gets a stamp without times, and so the keys of its tables. That is
 * sound because every read of it then gives what the index describes, or fails. */
#include "fs/source/matching.h"

#include <stdio.h>

#include "cache/system/path.h"
#include "codec/base/address.h"
#include "fs/source/finding/names.h"
#include "fs/source/portable/draft.h"

#define NAMES_SHOWN 3
#define MOST_WARNINGS 8

static void *load_table(void *context, struct digest key, size_t *size)
{
    struct portable *portable = ((struct source *)context)->shared.portable;
    return portable ? portable_load_table(portable, key, size) : NULL;
}

static void note_table(void *context, struct digest key, struct slice bytes)
{
    struct portable_draft *draft = ((struct source *)context)->options.draft;
    if (draft)
        draft_add_table(draft, key, bytes);
}

static feedfs_status find_folder(const struct listing *listing, const char *index, char folder[PATH_MAX],
                                 feedfs_error *err)
{
    if (index)
        TRY(address_check(index, err));
    if (index && index[address_bare_size(index)])
        return error_set(err, FEEDFS_ERR_USAGE, "the address of a portable index cannot have a query");
    bool fits;
    if (!index)
        fits = snprintf(folder, PATH_MAX, "%s/" PORTABLE_FOLDER, listing->folder[1] ? listing->folder : "") <
               PATH_MAX;
    else if (path_is_address(index))
        fits = snprintf(folder, PATH_MAX, "%s", index) < PATH_MAX;
    else
        fits = path_make_real(index, folder);
    return fits ? FEEDFS_OK : error_set(err, FEEDFS_ERR_USAGE, "the portable index's path is too long");
}

/* An index that was asked for must serve. One that was only found, or is about to be replaced, need not. */
static feedfs_status load_catalog(struct source *source, bool is_needed, bool *loaded, feedfs_error *err)
{
    struct portable *portable = source->shared.portable;
    feedfs_error why;
    feedfs_status status = portable_load(portable, &why);
    *loaded = status == FEEDFS_OK;
    if (*loaded)
        return FEEDFS_OK;
    if (!is_needed && status != FEEDFS_ERR_NOMEM && status != FEEDFS_ERR_STOPPED) {
        reporter_notice(source->options.reporter, "warning: the portable index %s is passed over: %s",
                        portable_folder(portable), why.message);
        return FEEDFS_OK;
    }
    error_prefix(&why, "cannot use the portable index %s, which `feedfs index` writes",
                 portable_folder(portable));
    if (err)
        *err = why;
    return status;
}

feedfs_status matching_open(struct source *source, const char *index, feedfs_error *err)
{
    const struct source_options *options = &source->options;
    char folder[PATH_MAX];
    TRY(find_folder(&source->listing, index, folder, err));
    if (!(source->shared.portable = portable_new(source->shared.storage, options->store, folder)))
        return error_nomem(err);
    TRY(portable_claim_files(source->shared.portable, &source->listing, err));
    bool loaded = false;
    if (!options->reindex && (index || portable_was_listed(source->shared.portable)))
        TRY(load_catalog(source, index && !options->draft, &loaded, err));
    if (!loaded) {
        portable_free(source->shared.portable);
        source->shared.portable = NULL;
    }
    if (loaded || options->draft)
        store_set_annex(options->store, (struct table_annex){load_table, note_table, source});
    return FEEDFS_OK;
}

void matching_close(struct source *source)
{
    if (source->shared.portable || source->options.draft)
        store_set_annex(source->options.store, (struct table_annex){0});
    for (size_t i = 0; source->candidates && i < source_candidate_count(source); i++)
        free(source_candidate(source, i)->made);
    portable_free(source->shared.portable);
}

void source_drop_tables(struct source *source)
{
    struct portable *portable = source->shared.portable;
    feedfs_error why;
    if (portable && portable_drop_tables(portable, &why) != FEEDFS_OK)
        reporter_notice(source->options.reporter,
                        "warning: the tables of the portable index %s were passed over: %s",
                        portable_folder(portable), why.message);
}

/* NULL unless the index has a file of this name and size. */
static const struct catalog_file *find_match(const struct source *source, const struct candidate *candidate)
{
    if (!source->shared.portable)
        return NULL;
    const struct catalog_file *file =
        catalog_find_file(portable_catalog(source->shared.portable), candidate->file->name);
    return file && file->facts.size == candidate->size ? file : NULL;
}

bool matching_has(const struct source *source, const struct candidate *candidate)
{
    return find_match(source, candidate);
}

/* Sets *fits if the records that were bad still are: once mended, they would be skipped and never read. With
 * `ends`, the first and last records must be as described too. */
static feedfs_status try_records(struct source *source, struct shard *shard, const struct catalog_file *file,
                                 bool ends, bool *fits, struct progress *progress, feedfs_error *err)
{
    size_t bad = file->facts.bad_count, count = bad + (ends ? 2 : 0);
    *fits = true;
    if (count == 0)
        return FEEDFS_OK;
    struct loan loan;
    struct reader *reader = source_reader_on_loan(source, &loan, progress);
    if (!reader)
        return error_nomem(err);
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; i < count && *fits; i++) {
        uint64_t record = i < bad ? catalog_bad_record(file, i) : (i - bad) * (shard->records - 1);
        struct slice payload;
        if (loan_is_in_the_way(&loan))
            loan_repay(&loan);
        LOAN_RUN(&loan, status, reader_read(reader, shard, record, 0, &payload, err), err);
        if (!progress_add(progress, 0))
            status = FEEDFS_ERR_STOPPED;
        *fits = status == (catalog_lists_as_bad(file, record) ? FEEDFS_ERR_DATA : FEEDFS_OK);
    }
    loan_repay(&loan);
    reader_free(reader);
    return status == FEEDFS_ERR_NOMEM || status == FEEDFS_ERR_STOPPED ? status : FEEDFS_OK;
}

feedfs_status matching_examine(struct candidate *candidate, struct source *source,
                               const struct shard_file *origin, bool *is_other, struct progress *progress,
                               feedfs_error *err)
{
    const struct catalog_file *file = find_match(source, candidate);
    bool is_remaking = source->options.draft;
    if (!file || (is_remaking && candidate_is_doubted(candidate, source, origin->path)))
        return FEEDFS_OK;
    if (!catalog_is_shard(file)) {
        *is_other = candidate->claim != CLAIM_NAMED && name_is_foreign(file->name);
        if (*is_other)
            candidate->sniffed = (struct sniffed){.what = file->what};
        return FEEDFS_OK;
    }
    /* If the store has indexed this very file, it knows better. */
    struct index_header own;
    if (!facts_suffice(&file->facts) ||
        (index_load_header(source->options.store, index_key(origin->path), &own) &&
         digest_equal(own.stamp, candidate->stamp)))
        return FEEDFS_OK;
    TRY(shard_defer(&candidate->shard, &source->shared, origin, candidate->stamp, file, err));
    if (!candidate->shard)
        return FEEDFS_OK;
    bool ends = is_remaking && !candidate->shard->compressed, fits = false;
    feedfs_status status = try_records(source, candidate->shard, file, ends, &fits, progress, err);
    if (fits) {
        candidate->standing = STANDING_FITS;
    } else {
        shard_free(candidate->shard);
        candidate->shard = NULL;
    }
    return status;
}

struct name_list {
    struct text text;
    size_t count;
};

static void add_name(struct name_list *list, const char *name)
{
    if (list->count < NAMES_SHOWN)
        text_printf(&list->text, "%s%s", list->count ? ", " : "", name);
    list->count++;
}

/* Frees the list. */
static void warn_of(struct source *source, struct name_list *list, const char *fault)
{
    if (list->count > NAMES_SHOWN)
        text_printf(&list->text, " and %zu more", list->count - NAMES_SHOWN);
    if (list->count && !source->options.draft && source->stale_warnings++ < MOST_WARNINGS)
        reporter_notice(source->options.reporter,
                        "warning: the portable index %s is stale, and `feedfs index` rebuilds it. %s: %s",
                        portable_folder(source->shared.portable), fault, text_string(&list->text));
    text_free(&list->text);
}

static void warn_of_missing(struct source *source)
{
    const struct catalog *catalog = portable_catalog(source->shared.portable);
    struct name_list missing = {0};
    for (size_t i = 0; i < catalog->files.count && !source->listing.single; i++) {
        const struct catalog_file *file = &catalog->files.items[i];
        if (catalog_is_shard(file) && !address_is_https(file->name) &&
            listing_find(&source->listing, file->name) == source->listing.files.count)
            add_name(&missing, file->name);
    }
    warn_of(source, &missing, "No longer in the source");
}

void matching_begin(struct source *source, struct candidate *const *chosen, size_t count)
{
    if (!source->shared.portable || source->options.draft)
        return;
    struct name_list added = {0}, resized = {0};
    for (size_t i = 0; i < count; i++) {
        const char *name = chosen[i]->file->name;
        if (chosen[i]->standing != STANDING_UNKNOWN || find_match(source, chosen[i]))
            continue;
        chosen[i]->standing = STANDING_STALE;
        add_name(catalog_find_file(portable_catalog(source->shared.portable), name) ? &resized : &added,
                 name);
    }
    warn_of(source, &resized, "Of another size, and so indexed anew");
    warn_of(source, &added, "Not in it, and so indexed anew");
    if (!source->has_sought_missing)
        warn_of_missing(source);
    source->has_sought_missing = true;
}

struct comparison {
    struct source *source;
    VECTOR(struct candidate *) candidates;
};

static bool same_records(const struct file_facts *facts, const struct index_header *header)
{
    return digest_equal(facts->contents, header->contents) && facts->records == header->records &&
           digest_equal(facts->copy_digest, header->copy_digest) &&
           facts->compression == header->compression && facts->damage == header->damage;
}

static feedfs_status compare(struct candidate *candidate, struct source *source, struct progress *progress,
                             feedfs_error *err)
{
    const struct catalog_file *file = find_match(source, candidate);
    bool fits = false;
    if (file && catalog_is_shard(file) && same_records(&file->facts, &candidate->shard->state->header))
        TRY(try_records(source, candidate->shard, file, false, &fits, progress, err));
    if (fits)
        shard_describe(candidate->shard, file);
    candidate->standing = fits ? STANDING_FITS : STANDING_STALE;
    return FEEDFS_OK;
}

static feedfs_status compare_one(void *context, size_t task, unsigned thread, struct progress *progress,
                                 feedfs_error *err)
{
    (void)thread;
    struct source *source = ((struct comparison *)context)->source;
    struct candidate *candidate = ((struct comparison *)context)->candidates.items[task];
    feedfs_status status =
        (source->options.draft ? candidate_describe : compare)(candidate, source, progress, err);
    if (status != FEEDFS_OK)
        error_prefix(err, "%s", candidate->file->name);
    progress_add(progress, candidate->size);
    return status;
}

feedfs_status matching_end(struct source *source, struct candidate *const *chosen, size_t count,
                           feedfs_error *err)
{
    if (!source->shared.portable && !source->options.draft)
        return FEEDFS_OK;
    struct comparison comparison = {source, {0}};
    struct parallel_work work = {.task = compare_one,
                                 .context = &comparison,
                                 .threads = source->options.threads,
                                 .reporter = source->options.reporter,
                                 .activity = "checking payloads"};
    for (size_t i = 0; i < count; i++) {
        if (chosen[i]->standing == STANDING_UNKNOWN && vector_push(&comparison.candidates, chosen[i]))
            work.total += chosen[i]->size;
    }
    work.tasks = comparison.candidates.count;
    feedfs_status status = comparison.candidates.failed ? error_nomem(err) : parallel_run(&work, err);
    struct name_list changed = {0};
    for (size_t i = 0; i < comparison.candidates.count; i++) {
        if (comparison.candidates.items[i]->standing == STANDING_STALE)
            add_name(&changed, comparison.candidates.items[i]->file->name);
    }
    warn_of(source, &changed, "Changed, and so indexed anew");
    vector_free(&comparison.candidates);
    return status;
}
