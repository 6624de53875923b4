#include "fs/dataset/record_table.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "cache/folder.h"
#include "fs/dataset/pass.h"
#include "fs/dataset/record_table_draft.h"
#include "fs/source/lock_wait.h"

#define SMALL_SURVEY_BYTES (2 << 20)
#define BESIDE_SURVEYS_BYTES (64 << 20) /* a guess at what the program, its threads and two batches need */

struct surveyor {
    const struct dataset *dataset;
    const struct plan *plan;
    struct store *store;
    struct part *_Atomic busy;       /* one that another process was surveying */
    _Atomic uint64_t records, bytes; /* of the surveys so far */
};

/* The minimum supposes that the view's other records are like those so far. */
static feedfs_status refuse_surveys(const struct surveyor *surveyor, const struct part *part, uint64_t bytes,
                                    feedfs_error *err)
{
    const struct dataset *dataset = surveyor->dataset;
    uint64_t so_far = surveyor->bytes, kept = workspace_usage(dataset->workspace).kept;
    uint64_t all = (uint64_t)((unsigned __int128)(so_far + bytes) * dataset->all_records /
                              (surveyor->records + part->count));
    uint64_t others = kept - min_u64(kept, so_far);
    return memory_refuse("the table of the records' lengths", all, 2 * (all + others) + BESIDE_SURVEYS_BYTES,
                         err);
}

/* Sets memory aside for the part's survey, until the engine is open. */
static feedfs_status keep_room(const struct surveyor *surveyor, const struct part *part, uint64_t bytes,
                               struct scanner *scanner)
{
    return loan_keep(&scanner->loan, bytes) ? FEEDFS_OK
                                            : refuse_surveys(surveyor, part, bytes, scanner->run.err);
}

static feedfs_status draft_part(struct record_table_draft *draft, const struct plan *plan,
                                const struct part *part, struct scanner *scanner)
{
    const struct spec_view *view = plan->view;
    uint32_t *row = draft->row, *extents = row + RECORD_TABLE_EXTENTS;
    for (uint64_t i = 0; i < part->count; i++) {
        bool kept = true;
        feedfs_status status =
            scanner_inspect(scanner, plan, part, part->first + i, view->skip_errors, &kept, extents);
        if (status != FEEDFS_OK && status != FEEDFS_ERR_DATA)
            return status;
        if (status != FEEDFS_OK)
            draft->bad_marks += random_derive(0, part->first + i);
        if (status != FEEDFS_OK && view->skip_errors) {
            if (draft->skipped++ == 0)
                draft->first_error = *scanner->run.err;
            continue;
        }
        /* Under `pack` a bad record needs a length, or no batch would meet it. */
        for (size_t e = 0; status != FEEDFS_OK && e < plan->extent_count; e++)
            extents[e] = view->pack.length > 0;
        if (!kept && status == FEEDFS_OK)
            continue;
        row[RECORD_TABLE_LEFT_OUT] = i - draft->kept;
        row[RECORD_TABLE_BAD] = status != FEEDFS_OK;
        draft->total_length += view->pack.length ? tensor_length(&plan->tensors[0], extents) : 0;
        TRY(record_table_draft_add(draft, scanner->run.err));
    }
    return FEEDFS_OK;
}

static feedfs_status finish_survey(const struct surveyor *surveyor, struct part *part,
                                   struct record_table_draft *draft, struct scanner *scanner)
{
    TRY(draft_part(draft, surveyor->plan, part, scanner));
    if (draft->too_large)
        return refuse_surveys(surveyor, part, record_table_draft_bytes(draft), scanner->run.err);
    TRY(keep_room(surveyor, part, record_table_draft_bytes(draft), scanner));
    part->survey = record_table_draft_pack(draft);
    return part->survey ? FEEDFS_OK : error_nomem(scanner->run.err);
}

static feedfs_status make_survey(const struct surveyor *surveyor, struct part *part, struct scanner *scanner)
{
    struct record_table_draft draft;
    feedfs_status status = record_table_draft_open(
        &draft, RECORD_TABLE_EXTENTS + surveyor->plan->extent_count, &scanner->loan, scanner->run.err);
    if (status == FEEDFS_OK)
        status = finish_survey(surveyor, part, &draft, scanner);
    record_table_draft_close(&draft);
    return status;
}

/* The stamp counts too: damage changes a record's bytes but not the checksum stored beside them. */
static struct digest survey_key(struct digest key, const struct plan *plan, const struct part *part)
{
    const struct shard *shard = part->shard;
    digest_add(&key, (const struct digest[]){shard->contents, shard->stamp}, 2 * sizeof(struct digest));
    digest_add(&key, (const uint64_t[]){part->first, part->count}, 2 * sizeof(uint64_t));
    digest_add_string(&key, shard->name);
    for (size_t i = 0; i < plan->tensor_count && plan->view->skip_errors; i++) {
        if (plan->tensors[i].origin.source == ORIGIN_RECORD && plan->tensors[i].op_count > 0)
            digest_add_number(&key, part->shard_start);
    }
    return key;
}

static struct record_table *read_survey(const struct surveyor *surveyor, const struct part *part,
                                        struct digest key)
{
    void *bytes = NULL;
    size_t size = 0;
    if (!store_load_table(surveyor->store, key, &bytes, &size))
        return NULL;
    const struct record_table *survey = bytes;
    size_t rows_offset =
        sizeof *survey + (RECORD_TABLE_EXTENTS + surveyor->plan->extent_count) * sizeof *survey->columns;
    if (size <= rows_offset || survey->size != size || survey->rows_offset != rows_offset ||
        survey->kept > part->count || survey->kept * survey->row_size >= size - rows_offset) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

static uint64_t widest_rows(const struct plan *plan, const struct part *part)
{
    return part->count * (RECORD_TABLE_EXTENTS + plan->extent_count) * sizeof(uint32_t);
}

/* The size of a stored survey that could be too large to read first and count later; otherwise 0. */
static uint64_t size_if_large(const struct surveyor *surveyor, const struct part *part, struct digest key)
{
    char path[PATH_MAX];
    struct stat about;
    if (widest_rows(surveyor->plan, part) <= SMALL_SURVEY_BYTES)
        return 0;
    store_key_path(surveyor->store, STORE_TABLE, key, path);
    return stat(path, &about) == 0 ? about.st_size : 0;
}

/* Leaves the part without a survey if the store has none. */
static feedfs_status load_survey(const struct surveyor *surveyor, struct part *part, struct digest key,
                                 bool may_skip, struct scanner *scanner)
{
    uint64_t announced = size_if_large(surveyor, part, key);
    TRY(keep_room(surveyor, part, announced, scanner));
    part->survey = read_survey(surveyor, part, key);
    if (part->survey && part->survey->skipped && !may_skip) {
        free(part->survey);
        part->survey = NULL;
    }
    if (!part->survey) {
        workspace_unkeep(surveyor->dataset->workspace, announced);
        return FEEDFS_OK;
    }
    scanner_pass_over(scanner, part);
    return announced ? FEEDFS_OK : keep_room(surveyor, part, part->survey->size, scanner);
}

static feedfs_status load_or_make(struct surveyor *surveyor, struct part *part, struct scanner *scanner)
{
    const struct plan *plan = surveyor->plan;
    struct digest key = survey_key(plan->table_key, plan, part);
    TRY(load_survey(surveyor, part, key, true, scanner));
    if (!part->survey && !digest_equal(plan->earlier_table_key, plan->table_key))
        TRY(load_survey(surveyor, part, survey_key(plan->earlier_table_key, plan, part), false, scanner));
    if (part->survey)
        return FEEDFS_OK;
    int lock = store_try_lock(surveyor->store, key);
    if (lock == STORE_LOCK_BUSY) {
        surveyor->busy = part;
        return FEEDFS_OK;
    }
    feedfs_status status = load_survey(surveyor, part, key, true, scanner);
    if (status == FEEDFS_OK && !part->survey) {
        status = make_survey(surveyor, part, scanner);
        if (status == FEEDFS_OK)
            store_save_table(surveyor->store, key, part->survey, part->survey->size);
    }
    store_unlock(surveyor->store, lock);
    return status;
}

static feedfs_status survey_part(void *context, struct part *part, struct scanner *scanner)
{
    struct surveyor *surveyor = context;
    if (part->survey)
        return FEEDFS_OK;
    TRY(load_or_make(surveyor, part, scanner));
    if (part->survey) {
        surveyor->records += part->count;
        surveyor->bytes += part->survey->size;
    }
    return FEEDFS_OK;
}

/* A draft cannot be given up to make room, so no more are made at once than fit in a quarter of it. A column
 * that changes takes about two bytes of a draft, and at least four times as many of the record. */
static unsigned drafting_threads(const struct dataset *dataset, unsigned threads)
{
    uint64_t largest = 1;
    for (const struct part *part = dataset->parts; part < dataset->parts + dataset->part_count; part++) {
        uint64_t bytes = part->shard->bytes / part->shard->records * part->count;
        largest = max_u64(largest, min_u64(widest_rows(dataset->plan, part), bytes / 2));
    }
    return min_u64(threads, max_u64(workspace_usage(dataset->workspace).capacity / 4 / largest, 1));
}

/* Processes that start together share the parts in the first pass, and collect each other's in later ones. */
feedfs_status record_table_dataset(struct dataset *dataset, const struct dataset_context *context,
                                   feedfs_error *err)
{
    const char *activity = dataset->spec->skip_errors ? "checking records" : "measuring records";
    struct surveyor surveyor = {.dataset = dataset, .plan = dataset->plan, .store = context->store};
    struct dataset_context drafting = *context;
    drafting.threads = drafting_threads(dataset, context->threads);
    struct lock_wait wait = {context->store, context->reporter, "reading the same records", false};
    for (;;) {
        surveyor.busy = NULL;
        TRY(scan_parts(dataset, &drafting, activity, survey_part, &surveyor, err));
        if (!surveyor.busy)
            return FEEDFS_OK;
        TRY(lock_wait_for_key(&wait, survey_key(dataset->plan->table_key, dataset->plan, surveyor.busy),
                              err));
    }
}
