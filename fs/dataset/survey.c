#include "fs/dataset/survey.h"

#include "codec/plan/record.h"
#include "fs/dataset/pass.h"

#define PAGE_BYTES (64 << 10)
#define REREAD_DIVISOR 8 /* of a part, the most that is read again here, where only one thread works */

/* A record's note is one of these, and then the plan's extents, in 32 bits each. */
enum finding { FOUND_KEPT, FOUND_LEFT_OUT, FOUND_BAD };

static size_t note_words(const struct plan *plan)
{
    return 1 + plan->extent_count;
}

static size_t page_notes(const struct plan *plan)
{
    return divide_up(PAGE_BYTES / sizeof(uint32_t), note_words(plan));
}

void survey_open(struct survey *survey, struct source *source, struct store *store)
{
    *survey =
        (struct survey){.source = source, .store = store, .lock = PTHREAD_MUTEX_INITIALIZER, .draft.fd = -1};
}

void survey_close(struct survey *survey)
{
    store_draft_end(survey->store, &survey->draft);
    vector_free(&survey->first_bytes);
    vector_free(&survey->pages);
}

/* Called with the lock held. */
static bool append(struct survey *survey, const void *bytes, size_t size)
{
    uint64_t offset = survey->size;
    survey->size += size;
    if (survey->size > PAGE_BYTES)
        return (survey->draft.fd >= 0 || store_draft_begin(survey->store, &survey->draft) == 0) &&
               write_fully(survey->draft.fd, bytes, size, offset) == 0;
    if (!vector_reserve(&survey->first_bytes, size))
        return false;
    memcpy(survey->first_bytes.items + offset, bytes, size);
    survey->first_bytes.count += size;
    return true;
}

static bool add_page(struct survey *survey, const struct plan *plan, uint64_t first, uint64_t count,
                     const uint32_t *notes)
{
    pthread_mutex_lock(&survey->lock);
    struct survey_page page = {plan->table_key, first, count, survey->size};
    bool added = !survey->has_failed && append(survey, notes, count * note_words(plan) * sizeof *notes) &&
                 vector_push(&survey->pages, page);
    survey->has_failed = !added;
    pthread_mutex_unlock(&survey->lock);
    return added;
}

/* False if the record could not be judged. */
static bool take_note(const struct plan *plan, struct slice *frames, uint32_t *note, struct run *run)
{
    struct slice record;
    bool kept = false;
    arena_reset(&run->scratch);
    feedfs_status status =
        scan_piece_next(frames, &record)
            ? record_inspect(plan, record, 0, plan->view->skip_errors, &kept, note + 1, run)
            : FEEDFS_ERR_DATA;
    *note = kept ? FOUND_KEPT : FOUND_LEFT_OUT;
    if (status == FEEDFS_ERR_DATA)
        *note = FOUND_BAD;
    return status == FEEDFS_OK || status == FEEDFS_ERR_DATA;
}

static void take_notes(struct survey *survey, const struct plan *plan, const struct scan_piece *piece,
                       uint32_t *notes, struct run *run)
{
    struct slice frames = piece->frames;
    size_t words = note_words(plan);
    for (uint64_t done = 0, count; done < piece->count; done += count) {
        uint64_t most = min_u64(page_notes(plan), piece->count - done);
        for (count = 0; count < most && !scan_piece_is_stopped(piece); count++) {
            if (!take_note(plan, &frames, notes + count * words, run))
                break;
        }
        if (count == 0 || !add_page(survey, plan, piece->first + done, count, notes) || count < most)
            return;
    }
}

void survey_take(struct survey *survey, const struct plan *plan, const struct scan_piece *piece)
{
    uint32_t *notes = survey->has_failed
                          ? NULL
                          : calloc(min_u64(page_notes(plan), piece->count) * note_words(plan), sizeof *notes);
    if (!notes)
        return;
    feedfs_error ignored;
    struct loan loan;
    loan_open(&loan, source_workspace(survey->source), NULL, NULL);
    struct run run = {.kernels = kernels_best(), .scratch.meter = &loan.meter, .err = &ignored};
    take_notes(survey, plan, piece, notes, &run);
    run_release(&run);
    loan_repay(&loan);
    free(notes);
}

/* Reads the notes of one plan back, part by part. */
struct replay {
    const struct survey *survey;
    const struct plan *plan;
    const struct survey_page *pages, *end; /* in order, from the first that reaches into the current part */
    const struct survey_page *next;        /* the first that does not end before the current record */
    const struct survey_page *loaded;      /* into `notes` */
    uint32_t *notes;
    bool has_blamed; /* a record of the current part */
};

static bool load_page(struct replay *replay, const struct survey_page *page)
{
    size_t size = page->count * note_words(replay->plan) * sizeof *replay->notes;
    const struct survey *survey = replay->survey;
    bool is_whole = true;
    if (page->offset < survey->first_bytes.count)
        memcpy(replay->notes, survey->first_bytes.items + page->offset, size);
    else
        is_whole = read_fully(survey->draft.fd, replay->notes, size, page->offset) == (ssize_t)size;
    replay->loaded = is_whole ? page : NULL;
    return is_whole;
}

/* Looks at the record itself, and reads no further than `end`. */
static feedfs_status inspect_again(const struct replay *replay, struct pass_thread *thread,
                                   const struct part *part, uint64_t record, uint64_t end, bool *kept,
                                   uint32_t *extents)
{
    const struct plan *plan = replay->plan;
    struct part start = part_until(part, record, end - record);
    return pass_inspect(thread, plan, &start, record, plan->view->skip_errors, kept, extents);
}

/* A table holds the message of its first bad record, so that one is looked at again. */
static feedfs_status recall(void *context, struct pass_thread *thread, const struct part *part,
                            uint64_t record, bool *kept, uint32_t *extents)
{
    struct replay *replay = context;
    while (replay->next < replay->end && replay->next->first + replay->next->count <= record)
        replay->next++;
    const struct survey_page *page = replay->next;
    if (page == replay->end || record < page->first)
        return inspect_again(replay, thread, part, record, page == replay->end ? UINT64_MAX : page->first,
                             kept, extents);
    if (page != replay->loaded && !load_page(replay, page))
        return FEEDFS_ERR_IO;
    const uint32_t *note = replay->notes + (record - page->first) * note_words(replay->plan);
    if (*note == FOUND_BAD && !replay->has_blamed) {
        feedfs_status status = inspect_again(replay, thread, part, record, record + 1, kept, extents);
        replay->has_blamed = true;
        return status == FEEDFS_ERR_DATA ? status : FEEDFS_ERR_IO;
    }
    *kept = *note == FOUND_KEPT;
    for (size_t i = 0; i < replay->plan->extent_count; i++)
        extents[i] = note[1 + i];
    return *note == FOUND_BAD ? FEEDFS_ERR_DATA : FEEDFS_OK;
}

/* A forecast may change within a shard's first pieces, so its first part may lack any number. */
static bool is_worth_saving(const struct replay *replay, const struct part *part)
{
    uint64_t noted = 0, end = part->first + part->count;
    for (const struct survey_page *page = replay->pages; page < replay->end && page->first < end; page++)
        noted += min_u64(page->first + page->count, end) - max_u64(page->first, part->first);
    return noted > 0 && (part->first == 0 || part->count - noted <= part->count / REREAD_DIVISOR);
}

static feedfs_status save_part(void *state, struct part *part, struct pass_thread *thread)
{
    struct replay *replay = state;
    while (replay->pages < replay->end && replay->pages->first + replay->pages->count <= part->first)
        replay->pages++;
    replay->next = replay->pages;
    replay->has_blamed = false;
    if (!is_worth_saving(replay, part))
        return FEEDFS_OK;
    return record_table_save(replay->survey->store, replay->plan, part, recall, replay, thread);
}

static int by_key_and_place(const void *left, const void *right)
{
    const struct survey_page *a = left, *b = right;
    return memcmp(&a->table_key, &b->table_key, sizeof a->table_key)
               ?: (a->first > b->first) - (a->first < b->first);
}

void survey_save(struct survey *survey, const struct plan *plan, struct shard *shard)
{
    if (survey->pages.count == 0)
        return;
    qsort(survey->pages.items, survey->pages.count, sizeof *survey->pages.items, by_key_and_place);
    const struct survey_page *all_end = survey->pages.items + survey->pages.count;
    struct replay replay = {.survey = survey, .plan = plan, .pages = survey->pages.items};
    while (replay.pages < all_end && !digest_equal(replay.pages->table_key, plan->table_key))
        replay.pages++;
    for (replay.end = replay.pages;
         replay.end < all_end && digest_equal(replay.end->table_key, plan->table_key);)
        replay.end++;
    replay.notes = malloc(page_notes(plan) * note_words(plan) * sizeof *replay.notes);
    feedfs_error ignored;
    if (replay.notes)
        (void)pass_over_shard(survey->source, shard, save_part, &replay, &ignored);
    free(replay.notes);
}
