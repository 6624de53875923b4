/* Opening a shard: by the store's index if that fits the file, and otherwise by indexing it. */
#include "codec/base/random.h"
#include "fs/source/finding/names.h"
#include "fs/source/matching.h"

#define FEW_FILES 64 /* with more, reading every spot of each would hold up each start on slow storage */
#define STOP_CHECK_BYTES (1 << 20)

/* Changes the shard's stamps by what a check of its payloads found. Tables say which records are bad, so
 * their keys change with any check. Samples come only from sound payloads, so they need confirming again only
 * if one is bad now. */
static void apply_check(struct shard *shard, struct payload_check payloads)
{
    if (payloads.done)
        digest_add_number(&shard->stamp, payloads.bad_marks);
    if (payloads.bad_marks)
        digest_add_number(&shard->sample_stamp, payloads.bad_marks);
}

static bool load_header(const struct source *source, const char *path, struct digest stamp,
                        struct index_header *header)
{
    return !source->options.reindex && index_load_header(source->options.store, index_key(path), header) &&
           digest_equal(header->stamp, stamp);
}

static bool same_inflated_copy(const struct seen *seen, const struct index_header *header)
{
    return digest_equal(seen->copy_digest, header->copy_digest);
}

static void discard_copy(const struct far_file *far)
{
    if (far && far->copy)
        copy_discard(far->copy);
}

/* The shard, if the store has an index that is known to fit the file. *out is NULL otherwise. */
static feedfs_status shard_load(struct shard **out, struct source *source, const struct shard_file *origin,
                                struct digest stamp, feedfs_error *err)
{
    struct index_header header;
    struct seen seen;
    struct seen_file file;
    *out = NULL;
    if (!load_header(source, origin->path, stamp, &header))
        return FEEDFS_OK;
    bool fits = seen_load(source->options.store, &header, &seen) && same_inflated_copy(&seen, &header);
    if (seen_open(&file, place_of_file(origin))) {
        enum seen_verdict verdict =
            fits ? seen_compare(&seen, &file, source->listing.files.count > FEW_FILES) : SEEN_ELSEWHERE;
        if (verdict == SEEN_OTHER)
            discard_copy(origin->far);
        fits = verdict == SEEN_BEFORE;
        input_close(&file.input);
    } else {
        fits = errno == EACCES; /* a warm cache serves also those who may not read the shard */
    }
    if (!fits)
        return FEEDFS_OK;
    TRY(shard_new(out, &source->shared, origin, &header, err));
    (*out)->state->inode = file.id.inode;
    apply_check(*out, seen.payloads);
    return FEEDFS_OK;
}

/* After inflating failed for lack of memory: true once the loan has what it was denied, so that the work can
 * start again. */
static bool await_denied(struct loan *loan, feedfs_error *err)
{
    uint64_t denied = loan->denied;
    loan->denied = 0;
    if (denied && loan_await(loan, denied))
        return true;
    if (denied)
        (void)workspace_refuse(loan->workspace, "inflating it", denied, err);
    return false;
}

static feedfs_status sniff_on_loan(struct candidate *candidate, struct source *source, const char *path,
                                   struct progress *progress, feedfs_error *err)
{
    bool is_foreign = name_is_foreign(candidate->file->name), was_denied;
    bool thorough = candidate->claim == CLAIM_NAMED || !is_foreign;
    struct input input;
    /* The mount has a buffer for each file that is held in mid-read. */
    _Atomic int *held = source->listing.files.count <= FEW_FILES ? held_of(candidate) : NULL;
    if (!input_open(&input, (struct input_place){path, candidate->far, held}, progress)) {
        candidate->unreadable = errno;
        return FEEDFS_OK;
    }
    input.flags = is_foreign ? FAR_UNKEPT : input.flags;
    struct loan loan;
    loan_open(&loan, source->options.workspace, NULL, NULL);
    do {
        candidate->unreadable = sniff_file(&input, path, thorough, &loan.meter, &candidate->sniffed);
        was_denied = loan.denied;
    } while (await_denied(&loan, err));
    loan_repay(&loan);
    feedfs_status status = was_denied ? FEEDFS_ERR_NOMEM : FEEDFS_OK;
    /* A store that fails now and then must not decide which files are shards. */
    if (!was_denied && input.failure.status != FEEDFS_OK && (thorough || candidate->unreadable != EACCES))
        status = input_fail(&input, 0, err);
    input_close(&input);
    if (status != FEEDFS_OK)
        error_prefix(err, "%s", candidate->file->name);
    return status;
}

feedfs_status candidate_examine(struct candidate *candidate, struct source *source, const char *path,
                                struct progress *progress, feedfs_error *err)
{
    struct shard_file origin = {.name = candidate->file->name, .path = path, .far = candidate->far};
    TRY(shard_load(&candidate->shard, source, &origin, candidate->stamp, err));
    if (source->options.reindex)
        discard_copy(candidate->far);
    bool is_other = false;
    candidate->was_known = candidate->shard;
    if (!candidate->shard)
        TRY(matching_examine(candidate, source, &origin, &is_other, progress, err));
    if (is_other)
        return FEEDFS_OK;
    const struct index_header *header = candidate->shard ? &candidate->shard->state->header : NULL;
    if (header && header->records > 0) {
        candidate->sniffed =
            (struct sniffed){.likeness = SURELY_TFRECORD, .compression = header->compression};
        return FEEDFS_OK;
    }
    TRY(sniff_on_loan(candidate, source, path, progress, err));
    /* Release 0.1.0 indexed a Snappy file as a plain one that is damaged from its start. */
    if (header && !candidate->unreadable && header->compression != candidate->sniffed.compression) {
        shard_free(candidate->shard);
        candidate->shard = NULL;
    }
    return FEEDFS_OK;
}

static feedfs_status build_on_loan(struct shard **out, struct source *source, struct shard_file origin,
                                   struct progress *progress, feedfs_error *err)
{
    struct loan loan;
    loan_open(&loan, source->options.workspace, NULL, NULL);
    origin.meter = &loan.meter;
    feedfs_status status;
    do
        status = shard_build(out, &source->shared, &origin, progress, err);
    while (status == FEEDFS_ERR_NOMEM && await_denied(&loan, err));
    loan_repay(&loan);
    return status;
}

/* Takes the store's index if the file's spots agree with it, and adds the file to those seen. *out is NULL
 * otherwise. */
static feedfs_status use_stored_index(struct shard **out, struct source *source,
                                      const struct shard_file *origin, struct seen_file *file,
                                      feedfs_error *err)
{
    struct store *store = source->options.store;
    struct index_header header;
    struct seen seen;
    if (!load_header(source, origin->path, file->input.stamp, &header) ||
        header.compression != origin->compression)
        return FEEDFS_OK;
    bool known = seen_load(store, &header, &seen);
    if (known && (!same_inflated_copy(&seen, &header) || seen_compare(&seen, file, false) == SEEN_OTHER))
        return FEEDFS_OK;
    /* With no record of earlier files, the spots can be checked only against the index, which does not work
     * for a compressed or a small file. Such a file is scanned once, unless the store is unwritable and it
     * would be scanned at every start. */
    if (!known && (header.compression != COMPRESSION_NONE || seen_covers(file)) && !store_problem(store))
        return FEEDFS_OK;
    TRY(shard_new(out, &source->shared, origin, &header, err));
    if (!known && !seen_take(&seen, file, &header, &(*out)->state->index)) {
        shard_free(*out);
        *out = NULL;
        return FEEDFS_OK;
    }
    seen_add_file(&seen, file->id);
    seen_save(store, &header, &seen);
    apply_check(*out, seen.payloads);
    return FEEDFS_OK;
}

feedfs_status shard_check_payloads(struct source *source, struct shard *shard, struct payload_check *out,
                                   record_numbers *bad, struct progress *progress, feedfs_error *err)
{
    struct loan loan;
    struct reader *reader = source_reader_on_loan(source, &loan, progress);
    if (!reader)
        return error_nomem(err);
    feedfs_status status = FEEDFS_OK;
    uint64_t stop_check_every = 1 + STOP_CHECK_BYTES / shard_mean_frame(shard);
    *out = (struct payload_check){.done = 1};
    for (uint64_t record = 0; record < shard->records && status == FEEDFS_OK; record++) {
        struct slice payload;
        if (loan_is_in_the_way(&loan))
            loan_repay(&loan);
        LOAN_RUN(&loan, status, reader_read(reader, shard, record, UINT64_MAX, &payload, err), err);
        if (status == FEEDFS_ERR_DATA) {
            out->bad_marks = random_derive(out->bad_marks, record) | 1;
            if (bad)
                vector_push(bad, (uint32_t)record);
            status = FEEDFS_OK;
        }
        if (record % stop_check_every == 0 && !progress_add(progress, 0))
            status = FEEDFS_ERR_STOPPED;
    }
    loan_repay(&loan);
    reader_free(reader);
    return status;
}

/* Records the file of a shard that has just been scanned. An earlier file with the same stamp and contents
 * has the same keys for tables and samples, so if this file differs from it, its payloads are checked. */
static feedfs_status save_seen(struct source *source, struct shard *shard, struct seen_file *file,
                               struct progress *progress, feedfs_error *err)
{
    const struct source_options *options = &source->options;
    const struct index_header *header = &shard->state->header;
    struct seen earlier, seen;
    bool doubted =
        seen_load(options->store, header, &earlier) &&
        (!same_inflated_copy(&earlier, header) || seen_compare(&earlier, file, false) == SEEN_OTHER);
    struct payload_check payloads = earlier.payloads;
    if (doubted || options->reindex)
        TRY(shard_check_payloads(source, shard, &payloads, NULL, progress, err));
    apply_check(shard, payloads);
    if (!seen_take(&seen, file, header, &shard->state->index))
        return FEEDFS_OK;
    seen.payloads = payloads;
    if (payloads.bad_marks == earlier.payloads.bad_marks)
        memcpy(seen.files, earlier.files, sizeof seen.files);
    seen_add_file(&seen, file->id);
    seen_save(options->store, header, &seen);
    return FEEDFS_OK;
}

/* The file is opened before the scan, so that one which replaces it meanwhile is not recorded as fitting. */
static feedfs_status open_with_lock(struct shard **out, struct source *source,
                                    const struct shard_file *origin, struct progress *progress,
                                    feedfs_error *err)
{
    struct seen_file file;
    if (!seen_open(&file, place_of_file(origin)))
        return error_sys(err, errno, "cannot open the shard");
    feedfs_status status = use_stored_index(out, source, origin, &file, err);
    if (*out) {
        progress_add(progress, file.input.size);
    } else if (status == FEEDFS_OK) {
        status = build_on_loan(out, source, *origin, progress, err);
        if (status == FEEDFS_OK)
            status = save_seen(source, *out, &file, progress, err);
    }
    if (*out) {
        (*out)->state->inode = file.id.inode;
        lazy_file_drop_descriptor(&(*out)->state->index); /* it is likely to be mapped instead */
    }
    input_close(&file.input);
    return status;
}

feedfs_status shard_index(struct shard **out, struct source *source, const struct shard_file *origin,
                          struct progress *progress, feedfs_error *err)
{
    *out = NULL;
    int lock = store_try_lock(source->options.store, index_key(origin->path));
    if (lock == STORE_LOCK_BUSY)
        return FEEDFS_OK;
    feedfs_status status = open_with_lock(out, source, origin, progress, err);
    /* The listener's tables need the stamp that they will be sought under. */
    if (status == FEEDFS_OK && source->options.draft)
        status = candidate_describe(source_candidate_named(source, origin->name), source, progress, err);
    tap_end(origin->tap, status == FEEDFS_OK ? *out : NULL);
    store_unlock(lock);
    if (status != FEEDFS_OK) {
        shard_free(*out);
        *out = NULL;
        error_prefix(err, "%s", origin->name);
    }
    return status;
}
