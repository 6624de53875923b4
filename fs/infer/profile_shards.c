/* Gives each shard a profile: the one that its scan has left, or else by reading every record, in parallel.
 */
#include <stdlib.h>

#include "fs/infer/inference.h"
#include "fs/infer/stored_profile.h"

#define PIECE_BYTES (UINT64_C(8) << 20)

/* Some records of one shard: a task for one thread. */
struct profile_piece {
    struct shard *shard;
    uint64_t first, count;
    size_t head; /* the shard's first piece */
    struct data_profile profile;
    bool is_looked_up, is_stored; /* in a shard's first piece, which then has the whole profile */
    bool done;
};

struct profile_thread {
    struct reader *reader;
    struct loan loan; /* on the reader's memory */
    struct profiler profiler;
    struct repeats *repeats;
};

/* Pieces are merged in order as they finish, so memory does not grow with the number of shards. */
struct profile_job {
    struct source *source;
    struct store *store;
    VECTOR(struct profile_piece) pieces;
    struct profile_thread *threads;
    shard_visitor *visit;
    void *context;

    pthread_mutex_t lock;
    size_t merged; /* pieces */
    struct data_profile shard_so_far;
};

static feedfs_status read_piece(struct profile_thread *thread, struct profile_piece *piece, feedfs_error *err)
{
    for (uint64_t i = 0; i < piece->count; i++) {
        struct slice record;
        feedfs_status status;
        LOAN_RUN(
            &thread->loan, status,
            reader_read(thread->reader, piece->shard, piece->first + i, piece->count - i - 1, &record, err),
            err);
        if (status == FEEDFS_ERR_DATA) {
            piece->profile.damaged++;
            continue;
        }
        if (status == FEEDFS_OK)
            status = data_profile_add(&piece->profile, &thread->profiler, record, err);
        if (status == FEEDFS_OK)
            status = repeats_note(thread->repeats, piece->shard, &thread->profiler, err);
        if (status != FEEDFS_OK) {
            shard_blame(piece->shard, piece->first + i, err);
            return status;
        }
    }
    return FEEDFS_OK;
}

/* Called with the lock held. */
static feedfs_status look_up(const struct profile_job *job, struct profile_piece *head,
                             const struct profile_thread *thread, feedfs_error *err)
{
    if (head->is_looked_up || !job->store)
        return FEEDFS_OK;
    struct stored_profile stored = {0};
    head->is_looked_up = true;
    head->is_stored =
        stored_profile_load(&stored, job->store, head->shard, thread->profiler.integer_ranges) &&
        stored.threshold >= thread->repeats->threshold;
    feedfs_status status = FEEDFS_OK;
    for (size_t i = 0; head->is_stored && i < stored.signs.count && status == FEEDFS_OK; i++)
        status = repeats_keep(thread->repeats, head->shard, stored.signs.items[i], err);
    if (head->is_stored) {
        head->profile = stored.profile;
        stored.profile = (struct data_profile){0};
    }
    stored_profile_free(&stored);
    return status;
}

static feedfs_status merge_finished(struct profile_job *job, feedfs_error *err)
{
    for (; job->merged < job->pieces.count && job->pieces.items[job->merged].done; job->merged++) {
        struct profile_piece *piece = &job->pieces.items[job->merged];
        piece->done = false;
        TRY(data_profile_merge(&job->shard_so_far, &piece->profile, err));
        data_profile_free(&piece->profile);
        if (piece->first + piece->count == piece->shard->records) {
            TRY(job->visit(job->context, piece->shard, &job->shard_so_far, err));
            data_profile_free(&job->shard_so_far);
        }
    }
    return FEEDFS_OK;
}

static feedfs_status run_piece(void *context, size_t index, unsigned thread_index, struct progress *progress,
                               feedfs_error *err)
{
    struct profile_job *job = context;
    struct profile_thread *thread = &job->threads[thread_index];
    struct profile_piece *piece = &job->pieces.items[index];
    if (!thread->reader) {
        if (!(thread->reader = source_new_reader(job->source, &thread->loan.meter)))
            return error_nomem(err);
        loan_open(&thread->loan, source_workspace(job->source), reader_shed, thread->reader);
    }
    reader_watch(thread->reader, progress);
    struct profile_piece *head = &job->pieces.items[piece->head];
    pthread_mutex_lock(&job->lock);
    feedfs_status status = look_up(job, head, thread, err);
    pthread_mutex_unlock(&job->lock);
    if (status == FEEDFS_OK && !head->is_stored)
        status = read_piece(thread, piece, err);
    loan_repay(&thread->loan);
    TRY(status);
    if (!progress_add(progress, piece->count))
        return error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
    pthread_mutex_lock(&job->lock);
    piece->done = true;
    status = merge_finished(job, err);
    pthread_mutex_unlock(&job->lock);
    return status;
}

feedfs_status profile_shards(struct inference *inference, bool integer_ranges, shard_visitor *visit,
                             void *context, feedfs_error *err)
{
    struct profile_job job = {.source = inference->source,
                              .store = inference->options->reindex ? NULL : inference->options->store,
                              .visit = visit,
                              .context = context,
                              .lock = PTHREAD_MUTEX_INITIALIZER};
    uint64_t records = 0;
    for (size_t i = 0; i < inference->shards.count; i++) {
        struct profile_piece piece = {.shard = inference->shards.shards[i], .head = job.pieces.count};
        uint64_t most = divide_up(piece.shard->records, piece.shard->bytes / PIECE_BYTES + 1);
        do { /* an empty shard gets a piece too, so that it is visited */
            piece.count = min_u64(most, piece.shard->records - piece.first);
            vector_push(&job.pieces, piece);
            piece.first += piece.count;
        } while (piece.first < piece.shard->records);
        records += piece.shard->records;
    }
    unsigned threads = max_u64(inference->options->threads, 1);
    job.threads = calloc(threads, sizeof *job.threads);
    for (unsigned i = 0; job.threads && i < threads; i++)
        job.threads[i] =
            (struct profile_thread){.profiler = {.kernels = kernels_best(), .integer_ranges = integer_ranges},
                                    .repeats = &inference->repeats};
    const struct reporter *reporter = inference->options->reporter;
    struct parallel_work work = {run_piece,          &job,   job.pieces.count, threads, reporter,
                                 "inferring a spec", records};
    feedfs_status status = job.threads && !job.pieces.failed ? parallel_run(&work, err) : error_nomem(err);

    for (size_t i = 0; i < job.pieces.count; i++)
        data_profile_free(&job.pieces.items[i].profile);
    for (unsigned i = 0; job.threads && i < threads; i++) {
        reader_free(job.threads[i].reader);
        profiler_free(&job.threads[i].profiler);
    }
    data_profile_free(&job.shard_so_far);
    free(job.threads);
    vector_free(&job.pieces);
    return status;
}
