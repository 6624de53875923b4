#include "fs/engine/survey.h"

#include <stdlib.h>

#include "codec/bounds.h"
#include "fs/engine/scan.h"
#include "fs/source/lock_wait.h"

struct surveyor {
    const struct plan *plan;
    struct store *store;
    struct part *_Atomic busy; /* one that another process was surveying */
};

/* A survey before it is packed. */
struct draft {
    uint32_t *rows;
    size_t columns;
    uint64_t kept, skipped, bad_marks, total_length;
    feedfs_error first_error;
};

static feedfs_status draft_part(struct draft *draft, const struct plan *plan, const struct part *part,
                                struct scanner *scanner)
{
    const struct spec_view *view = plan->view;
    for (uint64_t i = 0; i < part->count; i++) {
        uint32_t *row = draft->rows + draft->kept * draft->columns, *extents = row + SURVEY_EXTENTS;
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
        row[SURVEY_LEFT_OUT] = i - draft->kept++;
        row[SURVEY_BAD] = status != FEEDFS_OK;
        draft->total_length += view->pack.length ? tensor_length(&plan->tensors[0], extents) : 0;
    }
    return FEEDFS_OK;
}

static struct survey_column fit_column(const struct draft *draft, size_t column, uint32_t *row_size)
{
    uint32_t least = UINT32_MAX, most = 0;
    for (uint64_t row = 0; row < draft->kept; row++) {
        least = min_u64(least, draft->rows[row * draft->columns + column]);
        most = max_u64(most, draft->rows[row * draft->columns + column]);
    }
    struct survey_column fitted = {.least = least, .offset = *row_size};
    for (; most > least && fitted.mask < most - least; ++*row_size)
        fitted.mask = fitted.mask << 8 | 0xff;
    return fitted;
}

static struct survey *pack_draft(const struct draft *draft)
{
    struct survey head = {.kept = draft->kept,
                          .skipped = draft->skipped,
                          .bad_marks = draft->bad_marks,
                          .total_length = draft->total_length,
                          .rows_offset = sizeof head + draft->columns * sizeof *head.columns};
    struct survey *survey = malloc(head.rows_offset);
    if (!survey)
        return NULL;
    for (size_t column = 0; column < draft->columns; column++)
        survey->columns[column] = fit_column(draft, column, &head.row_size);
    size_t message_size = strlen(draft->first_error.message) + 1;
    head.size = head.rows_offset + head.kept * head.row_size + message_size;
    struct survey *whole = realloc(survey, head.size + READ_SLACK);
    if (!whole) {
        free(survey);
        return NULL;
    }
    memcpy(whole, &head, sizeof head);

    /* Each store may spill into what follows, which is written after it. */
    uint8_t *at = (uint8_t *)whole + head.rows_offset;
    const uint32_t *value = draft->rows;
    for (uint64_t row = 0; row < head.kept; row++, at += head.row_size) {
        for (size_t column = 0; column < draft->columns; column++)
            store_u32(at + whole->columns[column].offset, *value++ - whole->columns[column].least);
    }
    memcpy(at, draft->first_error.message, message_size);
    memset(at + message_size, 0, READ_SLACK);
    return whole;
}

static feedfs_status make_survey(const struct plan *plan, struct part *part, struct scanner *scanner)
{
    struct draft draft = {.columns = SURVEY_EXTENTS + plan->extent_count};
    draft.rows = calloc(part->count, draft.columns * sizeof *draft.rows);
    feedfs_status status =
        draft.rows ? draft_part(&draft, plan, part, scanner) : error_nomem(scanner->run.err);
    if (status == FEEDFS_OK && !(part->survey = pack_draft(&draft)))
        status = error_nomem(scanner->run.err);
    free(draft.rows);
    return status;
}

/* The stamp counts too: damage changes a record's bytes but not the checksum stored beside them. */
static struct digest survey_key(const struct plan *plan, const struct part *part)
{
    const struct shard *shard = part->shard;
    struct digest key = plan->survey;
    digest_add(&key, (const struct digest[]){shard->contents, shard->stamp}, 2 * sizeof(struct digest));
    digest_add(&key, (const uint64_t[]){part->first, part->count}, 2 * sizeof(uint64_t));
    digest_add_string(&key, shard->name);
    for (size_t i = 0; i < plan->tensor_count && plan->view->skip_errors; i++) {
        if (plan->tensors[i].origin.source == ORIGIN_RECORD && plan->tensors[i].op_count > 0)
            digest_add_number(&key, part->shard_start);
    }
    return key;
}

static bool load_survey(const struct surveyor *surveyor, struct part *part, struct digest key,
                        struct scanner *scanner)
{
    void *bytes = NULL;
    size_t size = 0;
    if (!store_load_table(surveyor->store, key, &bytes, &size))
        return false;
    const struct survey *survey = bytes;
    size_t rows_offset =
        sizeof *survey + (SURVEY_EXTENTS + surveyor->plan->extent_count) * sizeof *survey->columns;
    if (size <= rows_offset || survey->size != size || survey->rows_offset != rows_offset ||
        survey->kept > part->count || survey->kept * survey->row_size >= size - rows_offset) {
        free(bytes);
        return false;
    }
    part->survey = bytes;
    scanner_pass_over(scanner, part);
    return true;
}

static feedfs_status survey_part(void *context, struct part *part, struct scanner *scanner)
{
    struct surveyor *surveyor = context;
    struct digest key = survey_key(surveyor->plan, part);
    if (part->survey || load_survey(surveyor, part, key, scanner))
        return FEEDFS_OK;
    int lock = store_try_lock(surveyor->store, key);
    if (lock == STORE_LOCK_BUSY) {
        surveyor->busy = part;
        return FEEDFS_OK;
    }
    feedfs_status status = FEEDFS_OK;
    if (!load_survey(surveyor, part, key, scanner)) {
        status = make_survey(surveyor->plan, part, scanner);
        if (status == FEEDFS_OK)
            store_save_table(surveyor->store, key, part->survey, part->survey->size);
    }
    store_unlock(surveyor->store, lock);
    return status;
}

/* Processes that start together share the parts in the first pass, and collect each other's in later ones. */
feedfs_status survey_dataset(struct dataset *dataset, const struct workshop *workshop, feedfs_error *err)
{
    const char *activity = dataset->spec->skip_errors ? "checking records" : "measuring records";
    struct surveyor surveyor = {.plan = dataset->plan, .store = workshop->store};
    struct lock_wait wait = {workshop->store, workshop->reporter, "reading the same records", false};
    for (;;) {
        surveyor.busy = NULL;
        TRY(scan_parts(dataset, workshop, activity, survey_part, &surveyor, err));
        if (!surveyor.busy)
            return FEEDFS_OK;
        TRY(lock_wait_for_key(&wait, survey_key(dataset->plan, surveyor.busy), err));
    }
}
