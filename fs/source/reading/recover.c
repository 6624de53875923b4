/* A record failed its check. That may be the fault of the record, of a shard that changed, or of the index
 * or the inflated copy. This finds out which, and mends the last two. */
#include "fs/source/portable/catalog.h"
#include "fs/source/reading/reader_state.h"

#define ROUNDS 5
#define REBUILDS_TO_STORE 2 /* after this many, the store is not trusted and memory is used */

struct attempt {
    enum verdict verdict;
    struct frame_place place;
    int failure; /* an errno */
    feedfs_status fetch_status;
};

/* A page can have been damaged on its way into the local copy, so only a fresh fetch blames the shard. */
static struct attempt fetch_afresh(struct reader *reader, struct far_file *far, struct frame_place place,
                                   feedfs_error *err)
{
    struct attempt attempt = {.place = place};
    struct byte_range range = {place.offset, place.size};
    for (bool is_fresh = !far->copy;; is_fresh = true) {
        attempt.fetch_status = far_read(far, range, reader->buffer, 0, reader->progress, err);
        attempt.verdict = attempt.fetch_status == FEEDFS_OK
                              ? check_frame(reader->kernels, reader->buffer, place)
                              : FRAME_UNREADABLE;
        if (is_fresh || attempt.verdict == FRAME_GOOD || attempt.verdict == FRAME_UNREADABLE)
            return attempt;
        copy_erase(far->copy, range);
    }
}

/* Uses no mapping and nothing that was read earlier. */
static struct attempt read_afresh(struct reader *reader, struct shard_state *state, uint64_t record,
                                  feedfs_error *err)
{
    uint8_t entry[INDEX_PLACE_BYTES];
    ssize_t got = lazy_file_read(&state->index, entry, sizeof entry, index_entry_at(record));
    if (got < 0 && errno_is_shortage(errno))
        return (struct attempt){.verdict = FRAME_UNREADABLE, .failure = errno};
    if (got != sizeof entry)
        return (struct attempt){.verdict = FRAME_MISMATCH};
    struct frame_place place = place_of(entry, record);
    if (!place_possible(state, place))
        return (struct attempt){.verdict = FRAME_MISMATCH};
    if (!reader_reserve(reader, place.size))
        return (struct attempt){FRAME_UNREADABLE, place, ENOMEM, FEEDFS_OK};
    if (state->fetched)
        return fetch_afresh(reader, state->fetched, place, err);
    got = lazy_file_read(&state->data, reader->buffer, place.size, place.offset);
    if (got < 0)
        return (struct attempt){FRAME_UNREADABLE, place, errno, FEEDFS_OK};
    bool whole = (uint64_t)got == place.size;
    return (struct attempt){whole ? check_frame(reader->kernels, reader->buffer, place) : FRAME_MISMATCH,
                            place, 0, FEEDFS_OK};
}

/* Whether a bad payload was in the shard when it was indexed. */
static bool bad_from_the_start(struct shard_state *state, uint64_t record, struct frame_place place)
{
    if (state->described && !catalog_lists_as_bad(state->described, record))
        return false;
    if (state->shard.compressed)
        return index_copy_matches(&state->header, &state->index, &state->data, place.offset, place.size);
    return shard_unchanged(state, NULL) == FEEDFS_OK;
}

static void reopen(struct shard_state *state)
{
    lazy_file_reopen(&state->index);
    lazy_file_reopen(&state->data);
}

static feedfs_status report_shortage(int failure, feedfs_error *err)
{
    return failure == ENOMEM ? error_nomem(err)
                             : error_sys(err, failure, "cannot open the shard or its index");
}

/* Another process may have mended the files already, or be doing so. Sets *rebuilt if they were damaged. */
static feedfs_status mend(struct shard_state *state, bool in_memory, struct meter *meter, bool *rebuilt,
                          feedfs_error *err)
{
    struct store *store = state->shared->store;
    int lock = store_lock(store, state->header.key);
    reopen(state);
    *rebuilt = !index_matches(&state->header, &state->index, &state->data);
    feedfs_status status = FEEDFS_OK;
    if (*rebuilt)
        status = errno_is_shortage(errno) ? report_shortage(errno, err)
                                          : shard_rebuild(state, in_memory, meter, NULL, err);
    store_unlock(lock);
    return status;
}

/* For a failure with an index that is known to be intact. */
static feedfs_status blame_shard(struct shard_state *state, struct attempt attempt, feedfs_error *err)
{
    feedfs_status status = state->shard.compressed ? FEEDFS_OK : shard_unchanged(state, err);
    if (status != FEEDFS_OK && attempt.verdict == FRAME_BAD_PAYLOAD)
        error_prefix(err, "the payload fails its checksum");
    if (status != FEEDFS_OK)
        return status;
    if (attempt.failure)
        return error_sys(err, attempt.failure, "cannot read the shard");
    shard_discard_index(state);
    status = shard_changed(state, err);
    if (state->described && attempt.verdict == FRAME_BAD_PAYLOAD)
        error_prefix(err, "the payload fails its checksum");
    return status;
}

static feedfs_status recover(struct reader *reader, struct shard_state *state, uint64_t record,
                             struct slice *payload, feedfs_error *err)
{
    unsigned rebuilds = 0, times_intact = 0;
    for (unsigned round = 0;; round++) {
        struct attempt attempt = read_afresh(reader, state, record, err);
        TRY(attempt.fetch_status);
        if (attempt.verdict == FRAME_GOOD) {
            if (round == 0) /* a mapping may have turned to zeros */
                reopen(state);
            *payload = payload_of(reader->buffer, attempt.place);
            return FEEDFS_OK;
        }
        if (errno_is_shortage(attempt.failure))
            return report_shortage(attempt.failure, err);
        if (attempt.verdict == FRAME_BAD_PAYLOAD && bad_from_the_start(state, record, attempt.place))
            return error_set(err, FEEDFS_ERR_DATA, "the payload fails its checksum (CRC-32C)");
        /* The files must be found intact twice, since they could be damaged between a check and the read. */
        if (times_intact == 2 || round == ROUNDS)
            return blame_shard(state, attempt, err);
        bool rebuilt;
        TRY(mend(state, rebuilds >= REBUILDS_TO_STORE, reader->meter, &rebuilt, err));
        rebuilds += rebuilt;
        times_intact = rebuilt ? 0 : times_intact + 1;
    }
}

feedfs_status reader_recover(struct reader *reader, struct shard_state *state, uint64_t record,
                             struct slice *payload, feedfs_error *err)
{
    pthread_mutex_lock(&state->repair_lock);
    reader->run_shard = NULL;
    feedfs_status status = shard_complete(state, reader->meter, NULL, err);
    if (status == FEEDFS_OK)
        status = recover(reader, state, record, payload, err);
    pthread_mutex_unlock(&state->repair_lock);
    return status;
}
