#include "fs/dataset/record_table.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "cache/folder.h"
#include "fs/dataset/keeper.h"
#include "fs/dataset/pass.h"
#include "fs/dataset/record_table_draft.h"
#include "fs/source/lock_wait.h"

#define SMALL_TABLE_BYTES (2 << 20)

struct table_job {
    const struct dataset *dataset;
    const struct plan *plan;
    struct store *store;
    struct part *_Atomic busy;       /* one whose table another process was making */
    _Atomic uint64_t records, bytes; /* of the tables so far */
};

/* Names the least --memory, supposing that the view's other records are like those so far. */
static feedfs_status refuse_tables(const struct table_job *job, const struct part *part, uint64_t bytes,
                                   feedfs_error *err)
{
    const struct dataset *dataset = job->dataset;
    uint64_t so_far = job->bytes, kept = workspace_usage(dataset->workspace).kept;
    uint64_t all =
        (uint64_t)((unsigned __int128)(so_far + bytes) * dataset->all_records / (job->records + part->count));
    const struct spec_view *spec = dataset->spec;
    if (spec->pack.whole || spec->bucket.max_values || job->plan->balanced)
        all += dataset->all_records * sizeof(uint32_t); /* to sort them */
    return tables_refuse("the table of the records' lengths", all, saturating_difference(kept, so_far), err);
}

/* Sets memory aside for the part's table, until the engine is open. */
static feedfs_status keep_room(const struct table_job *job, const struct part *part, uint64_t bytes,
                               struct pass_thread *thread)
{
    return loan_keep(&thread->loan, bytes) ? FEEDFS_OK : refuse_tables(job, part, bytes, thread->run.err);
}

/* `judge` may be NULL. */
static feedfs_status draft_part(struct record_table_draft *draft, const struct plan *plan,
                                const struct part *part, record_judge *judge, void *context,
                                struct pass_thread *thread)
{
    const struct spec_view *view = plan->view;
    uint32_t *row = draft->row, *extents = row + RECORD_TABLE_EXTENTS;
    for (uint64_t i = 0; i < part->count; i++) {
        bool kept = true;
        feedfs_status status =
            judge ? judge(context, thread, part, part->first + i, &kept, extents)
                  : pass_inspect(thread, plan, part, part->first + i, view->skip_errors, &kept, extents);
        bool is_bad = status == FEEDFS_ERR_DATA;
        if (is_bad) {
            if (draft->head.bad_marks == 0)
                draft->first_error = *thread->run.err;
            draft->head.bad_marks += random_derive(0, part->first + i);
            draft->head.skipped += view->skip_errors;
            kept = !view->skip_errors;
            /* Under `pack` and `unroll` a bad record needs a length, or no batch would meet it. */
            for (size_t e = 0; e < plan->extent_count; e++)
                extents[e] = plan->lane_count || plan->unrolled;
        } else if (status != FEEDFS_OK) {
            return status;
        }
        if (!kept)
            continue;
        row[RECORD_TABLE_LEFT_OUT] = i - draft->head.kept;
        row[RECORD_TABLE_BAD] = is_bad;
        draft->head.total_length += packed_values(plan, extents);
        TRY(record_table_draft_add(draft, thread->run.err));
    }
    return FEEDFS_OK;
}

static feedfs_status finish_table(const struct table_job *job, struct part *part,
                                  struct record_table_draft *draft, struct pass_thread *thread)
{
    TRY(draft_part(draft, job->plan, part, NULL, NULL, thread));
    uint64_t bytes = record_table_draft_end(draft);
    if (draft->too_large)
        return refuse_tables(job, part, bytes, thread->run.err);
    TRY(keep_room(job, part, bytes, thread));
    part->table = record_table_draft_pack(draft);
    return part->table ? FEEDFS_OK : error_nomem(thread->run.err);
}

static feedfs_status make_table(const struct table_job *job, struct part *part, struct pass_thread *thread)
{
    struct record_table_draft draft;
    feedfs_status status = record_table_draft_open(&draft, RECORD_TABLE_EXTENTS + job->plan->extent_count,
                                                   &thread->loan, thread->run.err);
    if (status == FEEDFS_OK)
        status = finish_table(job, part, &draft, thread);
    record_table_draft_close(&draft);
    return status;
}

/* The stamp counts too: damage changes a record's bytes but not the checksum stored beside them. */
static struct digest part_key(struct digest key, const struct plan *plan, const struct part *part)
{
    const struct shard *shard = part->shard;
    shard_add_to_key(&key, shard);
    DIGEST_ADD_NUMBERS(&key, part->first, part->count);
    digest_add_string(&key, shard->name);
    for (const struct plan_tensor *tensor = plan->tensors; tensor < plan->tensors + plan->tensor_count;
         tensor++) {
        bool is_judged =
            (plan->view->skip_errors && tensor->op_count > 0) || (tensor->hidden && tensor->is_used);
        if (tensor->origin.source == ORIGIN_RECORD && is_judged)
            digest_add_number(&key, part->shard_start);
    }
    return key;
}

feedfs_status record_table_save(struct store *store, const struct plan *plan, const struct part *part,
                                record_judge *judge, void *context, struct pass_thread *thread)
{
    struct record_table_draft draft;
    feedfs_status status = record_table_draft_open(&draft, RECORD_TABLE_EXTENTS + plan->extent_count,
                                                   &thread->loan, thread->run.err);
    if (status == FEEDFS_OK)
        status = draft_part(&draft, plan, part, judge, context, thread);
    uint64_t bytes = status == FEEDFS_OK ? record_table_draft_end(&draft) : 0;
    if (bytes > 0 && !draft.too_large && loan_keep(&thread->loan, bytes)) {
        struct record_table *table = record_table_draft_pack(&draft);
        if (table)
            store_save_table(store, part_key(plan->table_key, plan, part), table, table->size);
        free(table);
        workspace_unkeep(thread->loan.workspace, bytes);
    }
    record_table_draft_close(&draft);
    return status;
}

/* NULL if the store has none that fits. Without `may_blame`, one that found a bad record does not. */
static struct record_table *read_table(const struct table_job *job, const struct part *part,
                                       struct digest key, bool may_blame)
{
    void *bytes = NULL;
    size_t size = 0;
    if (!store_load_table(job->store, key, &bytes, &size))
        return NULL;
    const struct record_table *table = bytes;
    if (!record_table_is_sound(table, size, job->plan, part->count) || (table->bad_marks && !may_blame)) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

static uint64_t widest_rows(const struct plan *plan, const struct part *part)
{
    return part->count * (RECORD_TABLE_EXTENTS + plan->extent_count) * sizeof(uint32_t);
}

/* The size of a stored table that may be so large that it needs room before it is read; otherwise 0. */
static uint64_t size_if_large(const struct table_job *job, const struct part *part, struct digest key)
{
    char path[PATH_MAX];
    struct stat about;
    if (widest_rows(job->plan, part) <= SMALL_TABLE_BYTES)
        return 0;
    store_key_path(job->store, STORE_TABLE, key, path);
    return stat(path, &about) == 0 ? about.st_size : 0;
}

/* Leaves the part without a table if the store has none. */
static feedfs_status load_table(const struct table_job *job, struct part *part, struct digest key,
                                bool may_blame, struct pass_thread *thread)
{
    uint64_t known_size = size_if_large(job, part, key);
    TRY(keep_room(job, part, known_size, thread));
    part->table = read_table(job, part, key, may_blame);
    if (!part->table) {
        workspace_unkeep(job->dataset->workspace, known_size);
        return FEEDFS_OK;
    }
    pass_skip_part(thread, part);
    return known_size ? FEEDFS_OK : keep_room(job, part, part->table->size, thread);
}

static feedfs_status load_or_make(struct table_job *job, struct part *part, struct pass_thread *thread)
{
    const struct plan *plan = job->plan;
    struct digest key = part_key(plan->table_key, plan, part);
    TRY(load_table(job, part, key, true, thread));
    if (!part->table && !digest_equal(plan->earlier_table_key, plan->table_key))
        TRY(load_table(job, part, part_key(plan->earlier_table_key, plan, part), false, thread));
    if (part->table)
        return FEEDFS_OK;
    int lock = store_try_lock(job->store, key);
    if (lock == STORE_LOCK_BUSY) {
        job->busy = part;
        return FEEDFS_OK;
    }
    feedfs_status status = load_table(job, part, key, true, thread);
    if (status == FEEDFS_OK && !part->table) {
        status = make_table(job, part, thread);
        if (status == FEEDFS_OK)
            store_save_table(job->store, key, part->table, part->table->size);
    }
    store_unlock(lock);
    return status;
}

static feedfs_status provide_table(void *state, struct part *part, struct pass_thread *thread)
{
    struct table_job *job = state;
    if (part->table)
        return FEEDFS_OK;
    TRY(load_or_make(job, part, thread));
    if (part->table) {
        store_note_table(job->store, part_key(job->plan->table_key, job->plan, part), part->table,
                         part->table->size);
        job->records += part->count;
        job->bytes += part->table->size;
    }
    return FEEDFS_OK;
}

/* A draft cannot be given up to make room, so no more are made at once than fit in a quarter of the
 * workspace. A column that changes takes about two bytes of a draft, and at least eight of the record. */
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
feedfs_status record_tables_provide(struct dataset *dataset, const struct dataset_resources *resources,
                                    feedfs_error *err)
{
    const char *activity = dataset->spec->skip_errors ? "checking records" : "measuring records";
    struct table_job job = {.dataset = dataset, .plan = dataset->plan, .store = resources->store};
    struct dataset_resources drafting = *resources;
    drafting.threads = drafting_threads(dataset, resources->threads);
    struct lock_wait wait = {resources->store, resources->reporter, "reading the same records", false};
    for (;;) {
        job.busy = NULL;
        TRY(pass_over_parts(dataset, &drafting, activity, provide_table, &job, err));
        if (!job.busy)
            return FEEDFS_OK;
        TRY(lock_wait_for_key(&wait, part_key(dataset->plan->table_key, dataset->plan, job.busy), err));
    }
}
