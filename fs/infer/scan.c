#include "fs/infer/scan.h"

#include <stdlib.h>

#include "fs/source/source.h"

#define PIECE_BYTES (UINT64_C(8) << 20)

struct scan_piece {
    struct shard *shard;
    uint64_t first, count;
    struct source_profile survey;
    bool done;
};

struct scanner {
    struct reader *reader;
    struct loan loan; /* on the reader's memory */
    struct surveyor surveyor;
};

/* Pieces are handed on in order as they finish, so memory does not grow with the number of shards. */
struct scan {
    struct source *source;
    struct scan_piece *pieces;
    size_t piece_count;
    struct scanner *scanners;
    bool integer_ranges;
    shard_visitor *visit;
    void *context;

    pthread_mutex_t lock;
    size_t handed_on;
    struct source_profile shard_so_far;
};

static feedfs_status read_piece(struct scanner *scanner, struct scan_piece *piece, feedfs_error *err)
{
    for (uint64_t i = 0; i < piece->count; i++) {
        struct slice record;
        feedfs_status status;
        LOAN_RUN(
            &scanner->loan, status,
            reader_read(scanner->reader, piece->shard, piece->first + i, piece->count - i - 1, &record, err),
            err);
        if (status == FEEDFS_ERR_DATA) {
            piece->survey.damaged++;
            continue;
        }
        if (status == FEEDFS_OK)
            status = survey_add(&piece->survey, &scanner->surveyor, record, err);
        if (status != FEEDFS_OK) {
            shard_blame(piece->shard, piece->first + i, err);
            return status;
        }
    }
    return FEEDFS_OK;
}

static feedfs_status hand_on(struct scan *scan, feedfs_error *err)
{
    for (; scan->handed_on < scan->piece_count && scan->pieces[scan->handed_on].done; scan->handed_on++) {
        struct scan_piece *piece = &scan->pieces[scan->handed_on];
        piece->done = false;
        TRY(survey_merge(&scan->shard_so_far, &piece->survey, err));
        survey_free(&piece->survey);
        if (piece->first + piece->count == piece->shard->records) {
            TRY(scan->visit(scan->context, piece->shard, &scan->shard_so_far, err));
            survey_free(&scan->shard_so_far);
        }
    }
    return FEEDFS_OK;
}

static void shed(void *reader)
{
    reader_shed(reader);
}

static feedfs_status scan_piece(void *context, size_t index, unsigned thread, struct progress *progress,
                                feedfs_error *err)
{
    struct scan *scan = context;
    struct scanner *scanner = &scan->scanners[thread];
    struct scan_piece *piece = &scan->pieces[index];
    if (!scanner->reader) {
        if (!(scanner->reader = source_new_reader(scan->source)))
            return error_nomem(err);
        loan_open(&scanner->loan, source_workspace(scan->source), shed, scanner->reader);
        reader_set_meter(scanner->reader, &scanner->loan.meter);
    }
    scanner->surveyor.integer_ranges = scan->integer_ranges;
    feedfs_status status = read_piece(scanner, piece, err);
    loan_repay(&scanner->loan);
    TRY(status);
    if (!progress_add(progress, piece->count))
        return error_set(err, FEEDFS_ERR_STOPPED, "interrupted");
    pthread_mutex_lock(&scan->lock);
    piece->done = true;
    status = hand_on(scan, err);
    pthread_mutex_unlock(&scan->lock);
    return status;
}

/* With NULL for `pieces`, only counts them. An empty shard gets one too. */
static size_t cut_pieces(struct shard_list shards, struct scan_piece *pieces)
{
    size_t count = 0;
    for (size_t i = 0; i < shards.count; i++) {
        struct shard *shard = shards.shards[i];
        uint64_t step = divide_up(shard->records, shard->bytes / PIECE_BYTES + 1), first = 0;
        do {
            if (pieces)
                pieces[count] = (struct scan_piece){
                    .shard = shard, .first = first, .count = min_u64(step, shard->records - first)};
            count++;
            first += step;
        } while (first < shard->records);
    }
    return count;
}

feedfs_status scan_shards(struct source *source, const struct source_options *options,
                          struct shard_list shards, bool integer_ranges, shard_visitor *visit, void *context,
                          feedfs_error *err)
{
    struct scan scan = {.source = source,
                        .piece_count = cut_pieces(shards, NULL),
                        .integer_ranges = integer_ranges,
                        .visit = visit,
                        .context = context,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    struct parallel_work work = {.task = scan_piece,
                                 .context = &scan,
                                 .tasks = scan.piece_count,
                                 .threads = max_u64(options->threads, 1),
                                 .reporter = options->reporter,
                                 .activity = "inferring a spec"};
    for (size_t i = 0; i < shards.count; i++)
        work.total += shards.shards[i]->records;
    scan.pieces = calloc(scan.piece_count + 1, sizeof *scan.pieces);
    scan.scanners = calloc(work.threads, sizeof *scan.scanners);
    feedfs_status status;
    if (scan.pieces && scan.scanners) {
        cut_pieces(shards, scan.pieces);
        status = parallel_run(&work, err);
        for (size_t i = 0; i < scan.piece_count; i++)
            survey_free(&scan.pieces[i].survey);
        for (unsigned i = 0; i < work.threads; i++) {
            reader_free(scan.scanners[i].reader);
            surveyor_free(&scan.scanners[i].surveyor);
        }
    } else {
        status = error_nomem(err);
    }
    survey_free(&scan.shard_so_far);
    free(scan.scanners);
    free(scan.pieces);
    return status;
}
