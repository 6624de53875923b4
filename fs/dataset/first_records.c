#include "fs/dataset/first_records.h"

#include <stdlib.h>

#include "fs/dataset/pass.h"
#include "fs/dataset/sightings.h"

#define VOTES 9             /* records with values that are wanted of each feature, to settle its kind */
#define OPENING_RECORDS 512 /* how far into the data set to read for them */
#define OPENING_BYTES (8 << 20)
#define MOST_HINTS 16 /* each compares a name with every name in the first records */

struct first_search {
    struct dataset *dataset;
    struct store *store;
    struct arena *memory;
    struct slice *records; /* those that told something new */
    size_t count;
    uint8_t *votes;      /* for each key, how many of those have values */
    enum evidence *best; /* for each key, the most that any of those told */
    size_t settled;      /* keys with all their votes */
    size_t *missing;     /* the keys with no values in the opening records */
    size_t missing_count;
    struct sightings *sightings; /* one for each of those */
    struct {
        size_t examples, others;
        const struct shard *shard; /* of the first other */
        uint64_t record;
    } messages; /* the types of the intact opening records, until one has a wanted value */
};

/* Sets *found to NULL for a record that does not parse, and empties *bytes too if it is damaged. */
static feedfs_status read_features(const struct first_search *search, struct pass_thread *thread,
                                   const struct part *part, uint64_t record, struct slice *bytes,
                                   struct feature **found)
{
    const struct wanted_features *wanted = &search->dataset->wanted;
    struct run *run = &thread->run;
    feedfs_status status = pass_read(thread, part, record, bytes);
    if (status == FEEDFS_OK)
        status = op_allocate(run, wanted->count + 1, sizeof **found, found);
    else
        *bytes = (struct slice){0};
    if (status == FEEDFS_OK)
        status = wanted_find(wanted, *bytes, *found, &run->scratch, run->err);
    if (status == FEEDFS_OK)
        return status;
    *found = NULL;
    shard_blame(part->shard, record, run->err);
    return status == FEEDFS_ERR_DATA ? FEEDFS_OK : status;
}

/* Steps on "@bytes" learn from records that may have no feature to vote for. */
static size_t least_records(const struct first_search *search)
{
    return search->dataset->wanted.reads_bytes ? VOTES : 1;
}

uint64_t first_records_at_least(uint64_t record_bytes)
{
    return min_u64(VOTES - 1, OPENING_BYTES / (record_bytes + 1) + 1);
}

/* Counts the record's votes, and keeps a copy of it if it tells anything new. */
static feedfs_status keep_if_useful(struct first_search *search, struct slice bytes,
                                    const struct feature *found, feedfs_error *err)
{
    bool useful = search->count < least_records(search);
    for (size_t key = 0; key < search->dataset->wanted.count; key++) {
        enum feature_kind kind;
        enum evidence evidence = feature_evidence(found[key], &kind);
        if (evidence > search->best[key]) {
            search->best[key] = evidence;
            useful = true;
        }
        if (evidence == EVIDENCE_VALUES && search->votes[key] < VOTES) {
            search->settled += ++search->votes[key] == VOTES;
            useful = true;
        }
    }
    if (!useful)
        return FEEDFS_OK;
    search->dataset->largest_seen = max_u64(search->dataset->largest_seen, bytes.size);
    bytes.data = arena_copy(search->memory, bytes.data, bytes.size);
    search->records[search->count++] = bytes;
    return bytes.data ? FEEDFS_OK : error_nomem(err);
}

static feedfs_status count_message(struct first_search *search, const struct part *part, uint64_t record,
                                   struct slice bytes, struct run *run)
{
    bool is_other;
    TRY(example_is_other_message(bytes, &is_other, &run->scratch, run->err));
    search->messages.examples += !is_other;
    if (is_other && search->messages.others++ == 0) {
        search->messages.shard = part->shard;
        search->messages.record = record;
    }
    return FEEDFS_OK;
}

static feedfs_status read_opening(struct first_search *search, struct pass_thread *thread,
                                  uint64_t *records_read)
{
    const struct dataset *dataset = search->dataset;
    uint64_t bytes_read = 0;
    for (const struct part *part = dataset->parts; part < dataset->parts + dataset->part_count; part++) {
        for (uint64_t record = part->first; record < part->first + part->count; record++, ++*records_read) {
            bool lacks_examples = dataset->wanted.reads_bytes && search->count < VOTES;
            if ((search->settled == dataset->wanted.count && !lacks_examples) ||
                *records_read == OPENING_RECORDS || bytes_read > OPENING_BYTES)
                return FEEDFS_OK;
            struct slice bytes;
            struct feature *found;
            uint64_t likely_end = *records_read < VOTES ? VOTES : min_u64(2 * *records_read, OPENING_RECORDS);
            struct part start = part_until(part, record, likely_end - *records_read);
            TRY(read_features(search, thread, &start, record, &bytes, &found));
            if (found)
                TRY(keep_if_useful(search, bytes, found, thread->run.err));
            if (bytes.data && search->count <= least_records(search) && search->settled == 0 &&
                dataset->wanted.count > 0)
                TRY(count_message(search, part, record, bytes, &thread->run));
            bytes_read += found ? bytes.size : 0;
        }
    }
    return FEEDFS_OK;
}

static bool all_seen_before(const struct first_search *search, uint64_t number)
{
    for (size_t i = 0; i < search->missing_count; i++) {
        if (atomic_load(&search->sightings[i].first[EVIDENCE_VALUES]) >= number)
            return false;
    }
    return true;
}

/* False unless the shard's scan has left its sightings in the store. */
static bool take_stored(struct first_search *search, const struct part *part)
{
    struct sightings *stored = sightings_load(search->store, &search->dataset->wanted, part->shard);
    if (!stored)
        return false;
    for (size_t i = 0; i < search->missing_count; i++)
        sightings_merge(&search->sightings[i], &stored[search->missing[i]], part->shard_start);
    free(stored);
    return true;
}

static feedfs_status search_part(void *state, struct part *part, struct pass_thread *thread)
{
    struct first_search *search = state;
    if (all_seen_before(search, part->shard_start + part->first) || take_stored(search, part))
        return FEEDFS_OK;
    for (uint64_t record = part->first; record < part->first + part->count; record++) {
        if (all_seen_before(search, part->shard_start + record))
            break;
        struct slice bytes;
        struct feature *found;
        TRY(read_features(search, thread, part, record, &bytes, &found));
        for (size_t i = 0; found && i < search->missing_count; i++)
            sightings_note(&search->sightings[i], found[search->missing[i]], part->shard_start + record);
    }
    return FEEDFS_OK;
}

static struct digest search_key(const struct first_search *search)
{
    const struct dataset *dataset = search->dataset;
    struct digest key = {0};
    digest_add_string(&key, "witnesses-1");
    for (size_t i = 0; i < dataset->shards.count; i++) {
        const struct shard *shard = dataset->shards.shards[i];
        shard_add_to_key(&key, shard);
    }
    /* Every key counts, not only the missing ones: a record in which any is broken is passed over. */
    sightings_add_wanted(&key, &dataset->wanted);
    digest_add(&key, search->missing, search->missing_count * sizeof *search->missing);
    return key;
}

static feedfs_status search_all(struct first_search *search, const struct dataset_resources *resources,
                                feedfs_error *err)
{
    sightings_clear(search->sightings, search->missing_count);
    TRY(pass_over_parts(search->dataset, resources, "finding features", search_part, search, err));
    /* Where values were found, how far the other threads had got must not show in the table. */
    for (struct sightings *at = search->sightings; at < search->sightings + search->missing_count; at++) {
        for (size_t less = 0; less < EVIDENCE_VALUES && at->first[EVIDENCE_VALUES] != NOT_SIGHTED; less++)
            at->first[less] = NOT_SIGHTED;
    }
    return FEEDFS_OK;
}

static feedfs_status find_sightings(struct first_search *search, const struct dataset_resources *resources,
                                    feedfs_error *err)
{
    size_t size = search->missing_count * sizeof *search->sightings, stored_size = 0;
    struct digest key = search_key(search);
    void *stored = NULL;
    bool known = store_load_table(resources->store, key, &stored, &stored_size) && stored_size == size;
    if (known)
        memcpy(search->sightings, stored, size);
    free(stored);
    if (!known) {
        TRY(search_all(search, resources, err));
        store_save_table(resources->store, key, search->sightings, size);
    }
    store_note_table(resources->store, key, search->sightings, size);
    return FEEDFS_OK;
}

static uint64_t best_sighting(const struct sightings *sightings)
{
    enum evidence evidence = EVIDENCE_VALUES;
    while (evidence > EVIDENCE_NONE && sightings->first[evidence] == NOT_SIGHTED)
        evidence--;
    return sightings->first[evidence];
}

static feedfs_status keep_sighted(struct first_search *search, struct pass_thread *thread)
{
    const struct dataset *dataset = search->dataset;
    for (const struct part *part = dataset->parts; part < dataset->parts + dataset->part_count; part++) {
        for (size_t i = 0; i < search->missing_count; i++) {
            uint64_t record = best_sighting(&search->sightings[i]) - part->shard_start;
            struct slice bytes;
            struct feature *found;
            if (record - part->first >= part->count)
                continue;
            struct part start = part_until(part, record, 1);
            TRY(read_features(search, thread, &start, record, &bytes, &found));
            if (found && search->best[search->missing[i]] < EVIDENCE_VALUES)
                TRY(keep_if_useful(search, bytes, found, thread->run.err));
        }
    }
    return FEEDFS_OK;
}

struct opening {
    struct first_search *search;
    struct pass_thread *thread;
    uint64_t records_read;
};

/* As a task, a wait for a store can be interrupted. */
static feedfs_status run_opening(void *context, size_t task, unsigned thread, struct progress *progress,
                                 feedfs_error *err)
{
    (void)task, (void)thread;
    struct opening *opening = context;
    opening->thread->run.err = err;
    reader_watch(opening->thread->reader, progress);
    return read_opening(opening->search, opening->thread, &opening->records_read);
}

static feedfs_status gather(struct first_search *search, const struct dataset_resources *resources,
                            struct pass_thread *thread)
{
    struct opening opening = {search, thread, 0};
    feedfs_error *err = thread->run.err;
    TRY(parallel_run(&(struct parallel_work){run_opening, &opening, 1, 1, resources->reporter,
                                             "reading the first records", 1},
                     err));
    thread->run.err = err;
    reader_watch(thread->reader, NULL);
    for (size_t key = 0; key < search->dataset->wanted.count; key++) {
        if (search->best[key] < EVIDENCE_VALUES)
            search->missing[search->missing_count++] = key;
    }
    if (opening.records_read == search->dataset->all_records || search->missing_count == 0)
        return FEEDFS_OK;
    TRY(find_sightings(search, resources, err));
    return keep_sighted(search, thread);
}

/* Messages of some other types parse as Examples that lack every feature. */
static feedfs_status refuse_other_messages(const struct first_search *search, feedfs_error *err)
{
    const struct dataset *dataset = search->dataset;
    if (search->messages.others <= search->messages.examples)
        return FEEDFS_OK;
    for (size_t key = 0; key < dataset->wanted.count; key++) {
        if (search->best[key] >= EVIDENCE_KIND)
            return FEEDFS_OK;
    }
    error_format(
        err, FEEDFS_ERR_DATA, 0,
        "not a tf.train.Example or SequenceExample but another message, so no record has a feature "
        "that view \"%s\" reads; `from: \"@bytes\"` gives the whole record to a step such as decode_tensor",
        dataset->spec->name);
    shard_blame(search->messages.shard, search->messages.record, err);
    return FEEDFS_ERR_DATA;
}

static feedfs_status note_absent(const struct first_search *search, struct first_records first,
                                 feedfs_error *err)
{
    struct dataset *dataset = search->dataset;
    dataset->absent =
        (const char **)arena_zeroed(&dataset->memory, dataset->wanted.count, sizeof *dataset->absent);
    if (!dataset->absent)
        return error_nomem(err);
    for (size_t key = 0, hints = 0; key < dataset->wanted.count && first.count > 0; key++) {
        if (search->best[key] > EVIDENCE_NONE)
            continue;
        struct text hint = {0};
        if (hints++ < MOST_HINTS)
            wanted_missing_hint(dataset->wanted.keys[key], first, &hint);
        dataset->absent[key] =
            hint.failed ? NULL : arena_copy(&dataset->memory, text_string(&hint), hint.size);
        text_free(&hint);
        if (!dataset->absent[key])
            return error_nomem(err);
    }
    return FEEDFS_OK;
}

struct first_search *first_search_new(struct dataset *dataset, struct arena *memory)
{
    size_t keys = dataset->wanted.count;
    struct first_search *search = arena_alloc(memory, sizeof *search);
    if (!search)
        return NULL;
    *search = (struct first_search){.dataset = dataset,
                                    .memory = memory,
                                    .records =
                                        arena_zeroed(memory, OPENING_RECORDS + keys, sizeof *search->records),
                                    .votes = arena_zeroed(memory, keys, sizeof *search->votes),
                                    .best = arena_zeroed(memory, keys, sizeof *search->best),
                                    .missing = arena_zeroed(memory, keys, sizeof *search->missing),
                                    .sightings = arena_zeroed(memory, keys, sizeof *search->sightings)};
    return search->records && search->votes && search->best && search->missing && search->sightings ? search
                                                                                                    : NULL;
}

feedfs_status first_search_offer(struct first_search *search, struct slice bytes, struct run *run)
{
    const struct wanted_features *wanted = &search->dataset->wanted;
    if (search->settled == wanted->count && search->count >= least_records(search))
        return FEEDFS_OK;
    struct feature *found;
    arena_reset(&run->scratch);
    TRY(op_allocate(run, wanted->count + 1, sizeof *found, &found));
    feedfs_status status = wanted_find(wanted, bytes, found, &run->scratch, run->err);
    if (status != FEEDFS_OK)
        return status == FEEDFS_ERR_DATA ? FEEDFS_OK : status;
    /* Past the opening, there is room for one record for each key. */
    bool has_room = search->count < OPENING_RECORDS;
    for (size_t key = 0; key < wanted->count && !has_room; key++) {
        enum feature_kind kind;
        has_room =
            search->best[key] < EVIDENCE_VALUES && feature_evidence(found[key], &kind) == EVIDENCE_VALUES;
    }
    return has_room ? keep_if_useful(search, bytes, found, run->err) : FEEDFS_OK;
}

struct first_records first_search_records(const struct first_search *search)
{
    return (struct first_records){search->records, search->count};
}

bool first_search_has_values(const struct first_search *search, size_t key)
{
    return search->best[key] == EVIDENCE_VALUES;
}

feedfs_status first_records_gather(struct dataset *dataset, const struct dataset_resources *resources,
                                   struct arena *memory, struct first_records *out, feedfs_error *err)
{
    struct first_search *search = first_search_new(dataset, memory);
    if (!search)
        return error_nomem(err);
    search->store = resources->store;
    struct pass_thread thread = {.reader = source_new_reader(resources->source, memory->meter),
                                 .run = {.kernels = kernels_best(), .err = err}};
    if (!thread.reader)
        return error_nomem(err);
    feedfs_status status = gather(search, resources, &thread);
    reader_free(thread.reader);
    run_release(&thread.run);
    *out = first_search_records(search);
    TRY(status);
    TRY(refuse_other_messages(search, err));
    return note_absent(search, *out, err);
}
