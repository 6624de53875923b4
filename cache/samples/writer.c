#include "cache/samples/writer.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#include "cache/io.h"
#include "cache/samples/catalog.h"
#include "cache/samples/quota.h"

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

/* On a full disk, the table takes the place of the last frames. */
static bool write_tail(const struct sample_set *set, struct lane *lane)
{
    if (segment_write_tail(lane->fd, lane->written, lane->rows, lane->count, set->own->roster))
        return true;
    set->samples->faults++;
    uint64_t end = lane->written;
    while (lane->count && lane->written + segment_tail_bytes(lane->count) > end)
        lane->written -= frame_bytes(lane->rows[--lane->count]);
    return lane->count &&
           segment_write_tail(lane->fd, lane->written, lane->rows, lane->count, set->own->roster);
}

/* There is no fsync: what a crash loses fails its checksum. */
static void publish(struct sample_set *set, struct lane *lane)
{
    struct samples *samples = set->samples;
    if (lane->fd < 0)
        return;
    uint64_t unwritten = lane->reserved - lane->written;
    bool whole = lane->count && write_tail(set, lane);
    uint64_t size = lane->written + segment_tail_bytes(lane->count);

    char temporary[SEGMENT_NAME_SIZE], name[SEGMENT_NAME_SIZE];
    segment_name(samples->segments[lane->segment]->id, NAME_TEMPORARY, temporary);
    segment_name(samples->segments[lane->segment]->id, NAME_SEGMENT, name);
    struct quota quota;
    bool locked = quota_lock(&quota, samples->store, samples->disk_only);
    int folder = folder_open(samples->store, set->own->name);
    uint64_t freed = 0;
    if (folder >= 0) {
        if (whole && ftruncate(lane->fd, (off_t)size) == 0 && renameat(folder, temporary, folder, name) == 0)
            freed = lane->reserved - size;
        else if (unlinkat(folder, temporary, 0) == 0)
            freed = lane->reserved;
        close(folder);
    }
    samples->disk_unwritten -= unwritten;
    if (locked) {
        quota_refund(&quota, freed);
        unlock_quota(samples, &quota);
    }
    close(lane->fd);
    lane->fd = -1;
    lane->written = lane->reserved = lane->count = 0;
}

/* Lets other sets with the same recipe use this one's samples. Any surplus of the grant is given back. */
static bool ensure_roster(struct sample_set *set, struct quota *quota)
{
    if (roster_is_stored(&set->roster, quota->store))
        return true;
    uint64_t size = roster_bytes(&set->roster);
    uint64_t granted = quota_reserve(quota, set->samples->disk_limit, size);
    if (granted)
        quota_refund(quota, granted - size);
    return granted && roster_write(&set->roster, quota->store);
}

/* Made under the quota's lock, so no sweep finds the file before it is locked. */
static bool start_segment(struct sample_set *set, struct lane *lane, struct quota *quota)
{
    catalog_enter_own(set);
    struct digest id = segment_new_id();
    char name[SEGMENT_NAME_SIZE];
    segment_name(id, NAME_TEMPORARY, name);
    if (ensure_roster(set, quota) && catalog_add_own(set, id, &lane->segment))
        lane->fd = folder_create_file(quota->store, set->own->name, name, O_EXCL);
    return lane->fd >= 0 && (flock(lane->fd, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK);
}

/* Makes the lane's file at least `size` bytes long. */
static bool reserve(struct sample_set *set, struct lane *lane, uint64_t size)
{
    struct samples *samples = set->samples;
    struct quota quota;
    if (!quota_lock(&quota, samples->store, samples->disk_only))
        return false;
    if (!atomic_exchange(&samples->counted, true))
        quota_count(&quota);
    uint64_t granted = 0;
    if (lane->fd >= 0 || start_segment(set, lane, &quota))
        granted = quota_reserve(&quota, samples->disk_limit, size - lane->reserved);
    if (granted && ftruncate(lane->fd, (off_t)(lane->reserved + granted)) != 0) {
        quota_refund(&quota, granted);
        granted = 0;
    }
    lane->reserved += granted;
    samples->disk_unwritten += granted;
    unlock_quota(samples, &quota);
    if (granted)
        samples->disk_full = false;
    return granted != 0;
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

/* The file was lengthened with zeros, so the last frame's padding is already there. */
static bool write_frames(const struct lane *lane, const struct frames *frames, uint64_t bytes)
{
    size_t head = min_u64(frames->head.size, bytes);
    return write_fully(lane->fd, frames->head.data, head, lane->written) == 0 &&
           write_fully(lane->fd, frames->body.data, frames->body.size, lane->written + head) == 0;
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
    if (!write_frames(lane, frames, bytes)) {
        set->samples->faults++;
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
    if (!count) {
        samples->retry_ns = clock_ns() + RETRY_NS;
        samples->disk_full = true;
        samples->writable = false;
    }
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
