#include "cache/samples/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cache/samples/catalog.h"
#include "cache/samples/quota.h"
#include "cache/system/io.h"

#define MIN_ROWS 4096
#define RETRY_NS (UINT64_C(10) * 1000000000)

void writer_start(struct sample_set *set)
{
    for (size_t i = 0; i < LANES; i++)
        set->lanes[i] = (struct lane){.lock = PTHREAD_MUTEX_INITIALIZER, .fd = -1};
}

/* The smallest table is not charged, like a worker's buffers. */
static uint64_t table_charge(uint32_t capacity)
{
    return capacity > MIN_ROWS ? capacity * sizeof(struct segment_row) : 0;
}

/* Made once at its full size, because samples soon take all that is left of the budget. */
static bool make_table(struct sample_set *set, struct lane *lane)
{
    struct budget *budget = set->samples->pool.budget;
    uint64_t wanted = min_u64(set->records, budget->limit / 256 / sizeof *lane->rows);
    uint32_t capacity = (uint32_t)max_u64(min_u64(wanted, SEGMENT_MAX_ROWS), MIN_ROWS);
    if (!budget_take(budget, table_charge(capacity)))
        capacity = MIN_ROWS;
    lane->rows = malloc(capacity * sizeof *lane->rows);
    if (!lane->rows) {
        budget_give(budget, table_charge(capacity));
        return false;
    }
    lane->capacity = capacity;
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
static int write_tail(const struct sample_set *set, struct lane *lane)
{
    int failure = segment_write_tail(lane->fd, lane->written, lane->rows, lane->count, set->own->roster);
    if (!failure)
        return 0;
    note_failure(set->samples, failure);
    stop_writing(set->samples);
    uint64_t end = lane->written;
    while (lane->count && lane->written + segment_tail_bytes(lane->count) > end)
        lane->written -= frame_bytes(lane->rows[--lane->count]);
    return lane->count
               ? segment_write_tail(lane->fd, lane->written, lane->rows, lane->count, set->own->roster)
               : 0;
}

/* Gives the lane's file its lasting name, and closes it. Returns an errno, and leaves the file at `path`.
 * There is no fsync: what a crash loses fails its checksum. */
static int finish_file(const struct sample_set *set, struct lane *lane, char path[PATH_MAX])
{
    const struct samples *samples = set->samples;
    char name[SEGMENT_NAME_SIZE], lasting[PATH_MAX];
    segment_name(samples->segments[lane->segment]->id, NAME_TEMPORARY, name);
    folder_file_path(samples->store, set->own->name, name, path);
    segment_name(samples->segments[lane->segment]->id, NAME_SEGMENT, name);
    folder_file_path(samples->store, set->own->name, name, lasting);
    int failure = lane->count ? resize_file(lane->fd, lane->written + segment_tail_bytes(lane->count)) : 0;
    if (lane->count && !failure && rename(path, lasting) != 0)
        failure = errno;
    if (lane->count && !failure)
        memcpy(path, lasting, PATH_MAX);
    /* A network file system may report a failed write only now. */
    return close(lane->fd) != 0 && errno != EINTR && !failure ? errno : failure;
}

/* Those of the lane's samples that are also in memory can be saved again. */
static void mark_unsaved(struct sample_set *set, const struct lane *lane, uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
        struct sample_shard *shard = &set->shards[lane->rows[i].shard];
        _Atomic uint64_t *entry = &shard->entries[lane->rows[i].record];
        if (entry_kind(*entry) == ENTRY_MEMORY) {
            *entry |= ENTRY_UNSAVED;
            shard->has_unsaved = true;
        }
    }
}

/* Does without the quota if another process keeps it: the sum that is remembered may be too high. */
static void publish(struct sample_set *set, struct lane *lane)
{
    struct samples *samples = set->samples;
    if (lane->fd < 0)
        return;
    uint64_t unwritten = lane->reserved - lane->written;
    uint32_t frames = lane->count;
    int failure = frames ? write_tail(set, lane) : 0;
    if (failure)
        lane->count = 0;

    char path[PATH_MAX];
    struct quota quota;
    bool locked = quota_lock(&quota, samples->store, false);
    failure = finish_file(set, lane, path);
    uint64_t freed = lane->reserved - lane->written - segment_tail_bytes(lane->count);
    if (failure || !lane->count) {
        freed = unlink(path) == 0 ? lane->reserved : 0;
        lane->written = lane->count = 0;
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
    samples->segments[lane->segment]->lost_from = lane->written;
    mark_unsaved(set, lane, lane->count, frames);
    lane->fd = -1;
    lane->written = lane->reserved = lane->count = 0;
}

/* Lets other sets with the same recipe use this one's samples. Any surplus of the grant is given back.
 * Returns an errno. */
static int ensure_roster(struct sample_set *set, struct quota *quota)
{
    if (roster_is_stored(&set->roster, quota->store))
        return 0;
    uint64_t size = roster_bytes(&set->roster);
    uint64_t granted = quota_reserve(quota, set->samples->disk_limit, size);
    if (!granted)
        return ENOSPC;
    quota_refund(quota, granted - size);
    return roster_write(&set->roster, quota->store);
}

/* Made under the quota's lock, so no sweep finds the file before it is locked. Returns an errno. */
static int start_segment(struct sample_set *set, struct lane *lane, struct quota *quota)
{
    catalog_enter_own(set);
    struct digest id = segment_new_id(quota->store);
    char name[SEGMENT_NAME_SIZE];
    segment_name(id, NAME_TEMPORARY, name);
    int failure = ensure_roster(set, quota);
    if (failure)
        return failure;
    if (!catalog_add_own(set, id, &lane->segment))
        return ENOMEM;
    lane->fd = folder_create_file(quota->store, set->own->name, name, O_EXCL);
    if (lane->fd < 0)
        return errno;
    flock(lane->fd, LOCK_EX | LOCK_NB);
    return 0;
}

/* Returns an errno, which is ENOSPC if the quota has no room. */
static int grow_file(struct sample_set *set, struct lane *lane, struct quota *quota, uint64_t size)
{
    struct samples *samples = set->samples;
    /* Counting each time that the room has halved mends a sum that machines have overwritten. */
    if (quota_room(quota, samples->disk_limit) < samples->counted_room / 2 ||
        samples->counted_room == UINT64_MAX) {
        quota_count(quota);
        samples->counted_room = quota_room(quota, samples->disk_limit);
    }
    int failure = lane->fd < 0 ? start_segment(set, lane, quota) : 0;
    if (failure)
        return failure;
    uint64_t granted = quota_reserve(quota, samples->disk_limit, size - lane->reserved);
    if (!granted)
        return ENOSPC;
    /* Room that is only taken in advance must not run into the limit on file size. */
    uint64_t taken = min_u64(granted, max_u64(size, file_size_limit()) - lane->reserved);
    failure = resize_file(lane->fd, lane->reserved + taken);
    quota_refund(quota, failure ? granted : granted - taken);
    if (failure)
        return failure;
    lane->reserved += taken;
    samples->disk_unwritten += taken;
    return 0;
}

/* Makes the lane's file at least `size` bytes long. */
static bool reserve(struct sample_set *set, struct lane *lane, uint64_t size)
{
    struct samples *samples = set->samples;
    if (!samples->writable) /* since this thread began to wait for the lane */
        return false;
    struct quota quota;
    int failure = quota_lock(&quota, samples->store, true) ? 0 : errno;
    if (!failure) {
        failure = grow_file(set, lane, &quota, size);
        unlock_quota(samples, &quota);
    }
    if (!failure) {
        samples->disk_full = false;
        if (!samples->writable) /* another lane was refused meanwhile */
            samples->disk_full = true;
    } else if (failure == EWOULDBLOCK) {
        samples->quota_held = true;
        stop_writing(samples);
    } else if (!is_no_room(failure)) {
        note_failure(samples, failure);
    }
    return !failure;
}

/* How many of the frames the lane has room for, and their bytes. */
static size_t count_fitting(const struct lane *lane, const struct frames *frames, uint64_t *bytes)
{
    size_t most = min_u64(frames->count, lane->capacity - lane->count), count = 0;
    uint64_t end = lane->written;
    for (; count < most && end <= SEGMENT_BYTES; count++) {
        uint64_t next = end + frame_bytes(frames->rows[count]);
        if (next + segment_tail_bytes(lane->count + count + 1) > lane->reserved)
            break;
        end = next;
    }
    *bytes = end - lane->written;
    return count;
}

/* The file was lengthened with zeros, so the last frame's padding is already there. Returns an errno. */
static int write_frames(const struct lane *lane, const struct frames *frames, uint64_t bytes)
{
    size_t head = min_u64(frames->head.size, bytes);
    int failure = write_fully(lane->fd, frames->head.data, head, lane->written);
    return failure ? failure
                   : write_fully(lane->fd, frames->body.data, frames->body.size, lane->written + head);
}

static size_t append(struct sample_set *set, struct lane *lane, const struct frames *frames, bool may_reserve,
                     struct segment_place *place)
{
    if (lane->count == lane->capacity || lane->written > SEGMENT_BYTES)
        publish(set, lane);
    uint64_t need = lane->written + frame_bytes(frames->rows[0]) + segment_tail_bytes(lane->count + 1);
    if (need > lane->reserved &&
        !(may_reserve && (lane->rows || make_table(set, lane)) && reserve(set, lane, need)))
        return 0;

    uint64_t bytes;
    size_t count = count_fitting(lane, frames, &bytes);
    int failure = write_frames(lane, frames, bytes);
    if (failure) {
        note_failure(set->samples, failure);
        publish(set, lane);
        return 0;
    }
    *place = (struct segment_place){lane->segment, lane->written};
    memcpy(lane->rows + lane->count, frames->rows, count * sizeof *lane->rows);
    lane->count += (uint32_t)count;
    lane->written += bytes;
    set->samples->disk_unwritten -= bytes;
    return count;
}

/* The first that is free, so that few are open unless the disk keeps writers waiting. */
static struct lane *lock_lane(struct sample_set *set, const struct frames *frames)
{
    for (size_t i = 0; i < LANES; i++)
        if (pthread_mutex_trylock(&set->lanes[i].lock) == 0)
            return &set->lanes[i];
    struct lane *lane = &set->lanes[frames->rows[0].record % LANES];
    pthread_mutex_lock(&lane->lock);
    return lane;
}

size_t writer_append(struct sample_set *set, const struct frames *frames, struct segment_place *place)
{
    struct samples *samples = set->samples;
    if (frame_bytes(frames->rows[0]) > samples->disk_limit)
        return 0; /* smaller ones may still fit */
    struct lane *lane = lock_lane(set, frames);
    size_t count = append(set, lane, frames, true, place);
    pthread_mutex_unlock(&lane->lock);

    /* What other lanes have reserved is used up before the disk counts as full. */
    for (size_t i = 0; i < LANES && !count; i++) {
        pthread_mutex_lock(&set->lanes[i].lock);
        count = append(set, &set->lanes[i], frames, false, place);
        pthread_mutex_unlock(&set->lanes[i].lock);
    }
    if (!count)
        stop_writing(samples);
    return count;
}

void writer_publish(struct sample_set *set)
{
    for (size_t i = 0; i < LANES; i++) {
        pthread_mutex_lock(&set->lanes[i].lock);
        publish(set, &set->lanes[i]);
        pthread_mutex_unlock(&set->lanes[i].lock);
    }
}

void writer_end(struct sample_set *set)
{
    writer_publish(set);
    for (size_t i = 0; i < LANES; i++) {
        budget_give(set->samples->pool.budget, table_charge(set->lanes[i].capacity));
        free(set->lanes[i].rows);
    }
}

void writer_retry(struct samples *samples)
{
    if (!samples->writable && !store_problem(samples->store) && clock_ns() >= samples->retry_ns)
        samples->writable = true;
}
