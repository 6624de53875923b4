#include "cache/samples/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "cache/samples/catalog.h"
#include "cache/samples/quota.h"
#include "cache/system/clock.h"
#include "cache/system/file.h"

#define MIN_ROWS 4096
#define RETRY_NS (10 * NS_PER_SECOND)

/* The smallest table is not charged, like a worker's buffers. */
static uint64_t table_charge(uint32_t capacity)
{
    return capacity > MIN_ROWS ? capacity * sizeof(struct segment_row) : 0;
}

/* Allocates the draft's table of rows at its full size, because samples soon take the rest of the budget. */
static bool make_table(struct sample_set *set, struct segment_draft *draft)
{
    struct budget *budget = set->samples->pool.budget;
    uint64_t affordable = min_u64(budget->limit / 256 / sizeof *draft->rows, SEGMENT_MAX_ROWS);
    uint32_t capacity = (uint32_t)max_u64(min_u64(set->records, affordable), MIN_ROWS);
    if (!budget_take(budget, table_charge(capacity)))
        capacity = MIN_ROWS;
    draft->rows = malloc(capacity * sizeof *draft->rows);
    if (!draft->rows) {
        budget_give(budget, table_charge(capacity));
        return false;
    }
    draft->capacity = capacity;
    return true;
}

static void unlock_quota(struct samples *samples, struct quota *quota)
{
    if (quota->known)
        samples->disk_reserved = quota->used;
    quota_unlock(quota);
}

static bool is_no_room(int failure)
{
    return failure == ENOSPC || failure == EDQUOT;
}

/* A disk without room is a full cache, and nothing to report. */
static void note_failure(struct samples *samples, int failure)
{
    samples->faults++;
    if (!is_no_room(failure))
        store_note_failure(samples->store, failure);
}

static void stop_writing(struct samples *samples)
{
    samples->retry_ns = clock_ns() + RETRY_NS;
    samples->writable = false;
    samples->disk_full = true;
}

/* On a full disk, the table takes the place of the last frames. Returns an errno. */
static int write_tail(const struct sample_set *set, struct segment_draft *draft)
{
    int failure =
        segment_write_tail(draft->fd, draft->written, draft->rows, draft->count, set->own->manifest);
    if (!failure)
        return 0;
    note_failure(set->samples, failure);
    stop_writing(set->samples);
    uint64_t end = draft->written;
    while (draft->count && draft->written + segment_tail_bytes(draft->count) > end)
        draft->written -= frame_bytes(draft->rows[--draft->count]);
    return draft->count
               ? segment_write_tail(draft->fd, draft->written, draft->rows, draft->count, set->own->manifest)
               : 0;
}

/* Gives the draft's file its lasting name, and closes it. Returns an errno, and leaves the file at `path`.
 * There is no fsync: what a crash loses fails its checksum. */
static int finish_file(const struct sample_set *set, struct segment_draft *draft, char path[PATH_MAX])
{
    const struct samples *samples = set->samples;
    struct digest id = samples->segments[draft->segment]->id;
    char lasting[PATH_MAX];
    segment_path(samples->store, set->own->name, id, NAME_TEMPORARY, path);
    segment_path(samples->store, set->own->name, id, NAME_SEGMENT, lasting);
    int failure =
        draft->count ? resize_file(draft->fd, draft->written + segment_tail_bytes(draft->count)) : 0;
    if (draft->count && !failure && rename(path, lasting) != 0)
        failure = errno;
    if (draft->count && !failure)
        memcpy(path, lasting, PATH_MAX);
    /* A network file system may report a failed write only now. */
    return close(draft->fd) != 0 && errno != EINTR && !failure ? errno : failure;
}

/* Those of the draft's samples that are also in memory can be saved again. */
static void mark_unsaved(struct sample_set *set, const struct segment_draft *draft, uint32_t first,
                         uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        struct sample_shard *shard = &set->shards[draft->rows[i].shard];
        _Atomic uint64_t *location = &shard->locations[draft->rows[i].record];
        if (location_kind(*location) == LOCATION_MEMORY) {
            *location |= LOCATION_UNSAVED;
            shard->has_unsaved = true;
        }
    }
}

/* Finishes the draft's segment. If another process keeps the quota, the unused room is not refunded: a
 * remembered sum that is too high is safe. */
static void publish(struct sample_set *set, struct segment_draft *draft)
{
    struct samples *samples = set->samples;
    if (draft->fd < 0)
        return;
    uint64_t unwritten = draft->reserved - draft->written;
    uint32_t frames = draft->count;
    int failure = frames ? write_tail(set, draft) : 0;
    if (failure)
        draft->count = 0;

    char path[PATH_MAX];
    struct quota quota;
    bool locked = quota_lock(&quota, samples->store, QUOTA_SHORT_WAIT_US);
    failure = finish_file(set, draft, path);
    uint64_t freed = draft->reserved - draft->written - segment_tail_bytes(draft->count);
    if (failure || !draft->count) {
        freed = unlink(path) == 0 ? draft->reserved : 0;
        draft->written = draft->count = 0;
    }
    samples->disk_unwritten -= unwritten;
    if (locked) {
        quota_refund(&quota, freed);
        unlock_quota(samples, &quota);
    }

    if (failure) {
        samples->failed_publishes++;
        store_note_failure(samples->store, failure);
    }
    if (failure && failure != ENOENT) /* a folder that was removed is made again */
        stop_writing(samples);
    samples->segments[draft->segment]->lost_from = draft->written;
    mark_unsaved(set, draft, draft->count, frames);
    draft->fd = -1;
    draft->written = draft->reserved = draft->count = 0;
}

/* Writes the manifest if it is missing, so that other sets with this recipe can use the samples. Returns an
 * errno. */
static int ensure_manifest(struct sample_set *set, struct quota *quota)
{
    if (manifest_is_stored(&set->manifest, quota->store))
        return 0;
    uint64_t size = manifest_bytes(&set->manifest);
    uint64_t granted = quota_reserve(quota, set->samples->disk_limit, size);
    if (!granted)
        return ENOSPC;
    quota_refund(quota, granted - size);
    return manifest_write(&set->manifest, quota->store);
}

/* Made under the quota's lock, so no sweep finds the file before it is locked. Returns an errno. */
static int start_segment(struct sample_set *set, struct segment_draft *draft, struct quota *quota)
{
    catalog_enter_own(set);
    struct digest id = store_new_id(quota->store);
    char path[PATH_MAX];
    segment_path(quota->store, set->own->name, id, NAME_TEMPORARY, path);
    int failure = ensure_manifest(set, quota);
    if (failure)
        return failure;
    if (!catalog_add_own(set, id, &draft->segment))
        return ENOMEM;
    draft->fd = store_create(quota->store, path, O_EXCL);
    if (draft->fd < 0)
        return errno;
    file_lock(draft->fd, LOCK_EX, 0);
    return 0;
}

/* Returns an errno, which is ENOSPC if the quota has no room. */
static int grow_file(struct sample_set *set, struct segment_draft *draft, struct quota *quota, uint64_t size)
{
    struct samples *samples = set->samples;
    /* Machines can overwrite each other's updates of the sum, so count each time the room has halved. */
    if (quota_room(quota, samples->disk_limit) < samples->counted_room / 2 ||
        samples->counted_room == UINT64_MAX) {
        quota_count(quota);
        samples->counted_room = quota_room(quota, samples->disk_limit);
    }
    int failure = draft->fd < 0 ? start_segment(set, draft, quota) : 0;
    if (failure)
        return failure;
    uint64_t granted = quota_reserve(quota, samples->disk_limit, size - draft->reserved);
    if (!granted)
        return ENOSPC;
    /* Reserve no further ahead than the limit on file size allows. */
    uint64_t longest = max_u64(size, file_size_limit());
    uint64_t taken = min_u64(granted, longest - draft->reserved);
    failure = resize_file(draft->fd, draft->reserved + taken);
    quota_refund(quota, failure ? granted : granted - taken);
    if (failure)
        return failure;
    draft->reserved += taken;
    samples->disk_unwritten += taken;
    return 0;
}

/* Makes the draft's file at least `size` bytes long. */
static bool reserve(struct sample_set *set, struct segment_draft *draft, uint64_t size)
{
    struct samples *samples = set->samples;
    if (!samples->writable) /* a write was refused while this thread waited for the draft */
        return false;
    struct quota quota;
    int failure = quota_lock(&quota, samples->store, QUOTA_LONG_WAIT_US) ? 0 : errno;
    if (!failure) {
        failure = grow_file(set, draft, &quota, size);
        unlock_quota(samples, &quota);
    }
    if (!failure) {
        samples->disk_full = false;
        if (!samples->writable) /* another draft was refused meanwhile */
            samples->disk_full = true;
    } else if (failure == EWOULDBLOCK) {
        samples->quota_held = true;
        stop_writing(samples);
    } else if (!is_no_room(failure)) {
        note_failure(samples, failure);
    }
    return !failure;
}

/* How many of the frames the draft has room for, and their bytes. */
static size_t count_fitting(const struct segment_draft *draft, const struct frames *frames, uint64_t *bytes)
{
    size_t most = min_u64(frames->count, draft->capacity - draft->count), count = 0;
    uint64_t end = draft->written;
    for (; count < most && end <= SEGMENT_BYTES; count++) {
        uint64_t next = end + frame_bytes(frames->rows[count]);
        if (next + segment_tail_bytes(draft->count + count + 1) > draft->reserved)
            break;
        end = next;
    }
    *bytes = end - draft->written;
    return count;
}

/* The file was lengthened with zeros, so the last frame's padding is already there. Returns an errno. */
static int write_frames(const struct segment_draft *draft, const struct frames *frames, uint64_t bytes)
{
    size_t head = min_u64(frames->head.size, bytes);
    int failure = write_fully(draft->fd, frames->head.data, head, draft->written);
    return failure ? failure
                   : write_fully(draft->fd, frames->body.data, frames->body.size, draft->written + head);
}

static size_t append(struct sample_set *set, struct segment_draft *draft, const struct frames *frames,
                     bool may_reserve, struct segment_place *place)
{
    if (draft->count == draft->capacity || draft->written > SEGMENT_BYTES)
        publish(set, draft);
    uint64_t need = draft->written + frame_bytes(frames->rows[0]) + segment_tail_bytes(draft->count + 1);
    if (need > draft->reserved &&
        !(may_reserve && (draft->rows || make_table(set, draft)) && reserve(set, draft, need)))
        return 0;

    uint64_t bytes;
    size_t count = count_fitting(draft, frames, &bytes);
    int failure = write_frames(draft, frames, bytes);
    if (failure) {
        note_failure(set->samples, failure);
        publish(set, draft);
        return 0;
    }
    *place = (struct segment_place){draft->segment, draft->written};
    memcpy(draft->rows + draft->count, frames->rows, count * sizeof *draft->rows);
    draft->count += (uint32_t)count;
    draft->written += bytes;
    set->samples->disk_unwritten -= bytes;
    return count;
}

/* Takes the first free draft, so that few files are open unless the disk keeps writers waiting. */
static struct segment_draft *lock_draft(struct sample_set *set, const struct frames *frames)
{
    for (size_t i = 0; i < DRAFTS_PER_SET; i++)
        if (pthread_mutex_trylock(&set->drafts[i].lock) == 0)
            return &set->drafts[i];
    struct segment_draft *draft = &set->drafts[frames->rows[0].record % DRAFTS_PER_SET];
    pthread_mutex_lock(&draft->lock);
    return draft;
}

size_t writer_append(struct sample_set *set, const struct frames *frames, struct segment_place *place)
{
    struct samples *samples = set->samples;
    if (frame_bytes(frames->rows[0]) > samples->disk_limit)
        return 0; /* smaller ones may still fit */
    struct segment_draft *draft = lock_draft(set, frames);
    size_t count = append(set, draft, frames, true, place);
    pthread_mutex_unlock(&draft->lock);

    /* What other drafts have reserved is used up before the disk counts as full. */
    for (size_t i = 0; i < DRAFTS_PER_SET && !count; i++) {
        pthread_mutex_lock(&set->drafts[i].lock);
        count = append(set, &set->drafts[i], frames, false, place);
        pthread_mutex_unlock(&set->drafts[i].lock);
    }
    if (!count)
        stop_writing(samples);
    return count;
}

void writer_publish(struct sample_set *set)
{
    for (size_t i = 0; i < DRAFTS_PER_SET; i++) {
        pthread_mutex_lock(&set->drafts[i].lock);
        publish(set, &set->drafts[i]);
        pthread_mutex_unlock(&set->drafts[i].lock);
    }
}

void writer_end(struct sample_set *set)
{
    writer_publish(set);
    for (size_t i = 0; i < DRAFTS_PER_SET; i++) {
        budget_give(set->samples->pool.budget, table_charge(set->drafts[i].capacity));
        free(set->drafts[i].rows);
    }
}

void writer_retry(struct samples *samples)
{
    if (!samples->writable && !store_problem(samples->store) && clock_ns() >= samples->retry_ns)
        samples->writable = true;
}
