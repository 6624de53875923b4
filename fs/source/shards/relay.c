#include "fs/source/shards/relay.h"

#include <stdlib.h>

#include "codec/base/bounds.h"
#include "codec/base/meter.h"

#define USUAL_PIECE_BYTES (UINT64_C(1) << 20) /* stays in the CPU's cache */
#define LARGEST_PIECE_BYTES (UINT64_C(4) << 20)
#define USEFUL_RECORDS 256             /* in a piece, since a listener pays for each feature in each piece */
#define LARGEST_WIDE_RECORD (64 << 10) /* larger ones seldom owe their size to many features */
#define MEMORY_DIVISOR 3               /* of the source's memory, the part that buffers may take */
#define PIECES_A_THREAD 4 /* one being gathered and one queued, and as much again for records' overhang */
#define BYTES_A_HELPER (256 << 10) /* of files, which may be compressed */
#define BUFFER_STEP (64 << 10)

/* A piece with its buffer, which holds the first `held` bytes of it. */
struct carrier {
    struct scan_piece piece;
    struct tap *tap;
    uint8_t *bytes;
    uint64_t held, capacity;
    struct carrier *next;
};

static bool take_memory(struct relay *relay, uint64_t bytes)
{
    if (!budget_take(&relay->share, bytes))
        return false;
    if (budget_take(relay->memory, bytes))
        return true;
    budget_give(&relay->share, bytes);
    return false;
}

static void give_memory(struct relay *relay, uint64_t bytes)
{
    budget_give(&relay->share, bytes);
    budget_give(relay->memory, bytes);
}

static void free_spares(struct relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    struct carrier *carrier = relay->spares;
    relay->spares = NULL;
    pthread_mutex_unlock(&relay->lock);
    for (struct carrier *next; carrier; carrier = next) {
        next = carrier->next;
        pages_discard(carrier->bytes, carrier->capacity);
        free(carrier->bytes);
        give_memory(relay, carrier->capacity);
        free(carrier);
    }
}

/* False if there is no room for `size` bytes. */
static bool reserve(struct relay *relay, struct carrier *carrier, uint64_t size)
{
    if (size <= carrier->capacity)
        return true;
    uint64_t more = round_up(size + size / 8, BUFFER_STEP) - carrier->capacity;
    if (!take_memory(relay, more)) {
        free_spares(relay);
        if (!take_memory(relay, more))
            return false;
    }
    uint8_t *grown = realloc(carrier->bytes, carrier->capacity + more + READ_SLACK);
    if (!grown) {
        give_memory(relay, more);
        return false;
    }
    carrier->bytes = grown;
    carrier->capacity += more;
    return true;
}

/* Called with the lock held. */
static void keep_spare(struct relay *relay, struct carrier *carrier)
{
    carrier->next = relay->spares;
    relay->spares = carrier;
}

/* Checks each payload, and notes the result in its frame. False if the frames are not those that the scan
 * found, which means that the file is changing. */
static bool check_frames(uint8_t *frame, uint64_t size, uint64_t count)
{
    const struct kernels *kernels = kernels_best();
    for (; count > 0 && size >= FRAME_BYTES && load_u64(frame) <= size - FRAME_BYTES; count--) {
        uint64_t length = load_u64(frame);
        const uint8_t *payload = frame + FRAME_HEADER_BYTES;
        store_u32(frame + 8, frame_checksum(kernels, payload, length) == load_u32(payload + length));
        frame += length + FRAME_BYTES;
        size -= length + FRAME_BYTES;
    }
    return count == 0 && size == 0;
}

/* Reads what the scan skipped. */
static bool complete(struct carrier *carrier)
{
    struct scan_piece *piece = &carrier->piece;
    uint64_t size = piece->frames.size, lacking = saturating_difference(size, carrier->held);
    if (!reserve(carrier->tap->relay, carrier, size))
        return false;
    piece->frames.data = carrier->bytes;
    if (lacking > 0 && read_fully(carrier->tap->fd, carrier->bytes + carrier->held, lacking,
                                  piece->offset + carrier->held) != (ssize_t)lacking)
        return false;
    return check_frames(carrier->bytes, size, piece->count);
}

/* Called with the lock held, which it releases meanwhile. */
static void deliver(struct relay *relay, struct carrier *carrier)
{
    struct tap *tap = carrier->tap;
    while (relay->delivering == relay->threads)
        pthread_cond_wait(&relay->delivered, &relay->lock);
    relay->delivering++;
    pthread_mutex_unlock(&relay->lock);
    if (tap->is_wanted && !scan_piece_is_stopped(&carrier->piece) && complete(carrier) &&
        !relay->listener->take(tap->state, &carrier->piece))
        tap->is_wanted = false;
    pthread_mutex_lock(&relay->lock);
    keep_spare(relay, carrier);
    relay->delivering--;
    tap->undelivered--;
    pthread_cond_broadcast(&relay->delivered);
}

/* Called with the lock held. False if none is queued. */
static bool deliver_queued(struct relay *relay)
{
    struct carrier *carrier = relay->queue;
    if (!carrier)
        return false;
    relay->queue = carrier->next;
    relay->queued--;
    deliver(relay, carrier);
    return true;
}

/* Tasks start in order, so by now every scan has a thread. */
static void help(struct relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    relay->helpers++;
    while (relay->unfinished_tasks > 0) {
        if (!deliver_queued(relay))
            pthread_cond_wait(&relay->has_work, &relay->lock);
    }
    pthread_mutex_unlock(&relay->lock);
}

static feedfs_status run_task(void *context, size_t index, unsigned thread, struct progress *progress,
                              feedfs_error *err)
{
    struct relay *relay = context;
    const struct parallel_work *work = relay->work;
    if (index >= work->tasks) {
        help(relay);
        return FEEDFS_OK;
    }
    feedfs_status status = work->task(work->context, index, thread, progress, err);
    pthread_mutex_lock(&relay->lock);
    if (--relay->unfinished_tasks == 0)
        pthread_cond_broadcast(&relay->has_work);
    pthread_mutex_unlock(&relay->lock);
    return status;
}

feedfs_status relay_run(struct relay *relay, const struct parallel_work *work, feedfs_error *err)
{
    uint64_t share = relay->memory->limit / MEMORY_DIVISOR;
    uint64_t affordable = share / PIECES_A_THREAD / max_u64(work->threads, 1);
    *relay = (struct relay){.listener = relay->listener,
                            .memory = relay->memory,
                            .threads = max_u64(relay->threads, 1),
                            .work = work,
                            .share.limit = share,
                            .largest_piece = min_u64(LARGEST_PIECE_BYTES, max_u64(affordable, BUFFER_STEP)),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_work = PTHREAD_COND_INITIALIZER,
                            .delivered = PTHREAD_COND_INITIALIZER,
                            .unfinished_tasks = work->tasks};
    struct parallel_work with_helpers = *work;
    with_helpers.task = run_task;
    with_helpers.context = relay;
    with_helpers.tasks +=
        min_u64(min_u64(relay->threads, max_u64(work->threads, 1) - 1), work->total / BYTES_A_HELPER);
    feedfs_status status = parallel_run(&with_helpers, err);
    free_spares(relay);
    return status;
}

/* Whether there is a thread to take one more piece of this size, and memory for all that would be under way.
 * Called with the lock held. */
static bool may_queue(const struct relay *relay, uint64_t size)
{
    return relay->queued < relay->helpers &&
           2 * size * (relay->queued + relay->delivering + 1) <= relay->share.limit;
}

static void begin_piece(struct tap *tap, uint64_t first, uint64_t offset)
{
    struct relay *relay = tap->relay;
    tap->first = first;
    tap->offset = offset;
    if (!relay || !tap->is_wanted)
        return;
    pthread_mutex_lock(&relay->lock);
    if ((tap->carrier = relay->spares))
        relay->spares = tap->carrier->next;
    pthread_mutex_unlock(&relay->lock);
    if (tap->carrier || (tap->carrier = calloc(1, sizeof *tap->carrier)))
        tap->carrier->held = 0;
}

static void drop_piece(struct tap *tap)
{
    if (!tap->carrier)
        return;
    pthread_mutex_lock(&tap->relay->lock);
    keep_spare(tap->relay, tap->carrier);
    pthread_mutex_unlock(&tap->relay->lock);
    tap->carrier = NULL;
}

void tap_start(struct tap *tap, int fd, const struct progress *progress)
{
    tap->state = tap->relay ? tap->relay->listener->begin(tap->relay->listener, tap->name) : NULL;
    tap->is_wanted = tap->state != NULL;
    tap->fd = fd;
    tap->progress = progress;
    begin_piece(tap, 0, 0);
}

uint64_t tap_cut_at(const struct tap *tap)
{
    if (!tap->is_wanted)
        return UINT64_MAX;
    uint64_t mean_frame = tap->first ? tap->offset / tap->first : 0;
    uint64_t useful = mean_frame <= LARGEST_WIDE_RECORD ? USEFUL_RECORDS * mean_frame : 0;
    return tap->offset + min_u64(max_u64(useful, USUAL_PIECE_BYTES), tap->relay->largest_piece);
}

uint64_t tap_held_until(const struct tap *tap)
{
    return tap->carrier ? tap->offset + tap->carrier->held : UINT64_MAX;
}

void tap_hold(struct tap *tap, struct slice window, uint64_t start)
{
    uint64_t from = tap_held_until(tap), end = start + window.size;
    struct carrier *carrier = tap->carrier;
    if (!carrier || from < start || from >= end)
        return;
    if (!tap->is_wanted || !reserve(tap->relay, carrier, end - tap->offset)) {
        drop_piece(tap);
        return;
    }
    memcpy(carrier->bytes + carrier->held, window.data + (from - start), end - from);
    carrier->held = end - tap->offset;
}

static void send(struct tap *tap, struct scan_piece piece)
{
    struct relay *relay = tap->relay;
    struct carrier *carrier = tap->carrier;
    tap->carrier = NULL;
    carrier->piece = piece;
    carrier->tap = tap;
    carrier->next = NULL;
    pthread_mutex_lock(&relay->lock);
    bool is_queued = piece.first > 0 && may_queue(relay, piece.frames.size);
    tap->undelivered++;
    if (is_queued) {
        struct carrier **last = &relay->queue;
        while (*last)
            last = &(*last)->next;
        *last = carrier;
        relay->queued++;
        pthread_cond_signal(&relay->has_work);
    } else {
        deliver(relay, carrier);
    }
    pthread_mutex_unlock(&relay->lock);
}

void tap_cut(struct tap *tap, uint64_t records, uint64_t end)
{
    if (tap->carrier && records > tap->first)
        send(tap, (struct scan_piece){.first = tap->first,
                                      .count = records - tap->first,
                                      .offset = tap->offset,
                                      .frames.size = end - tap->offset,
                                      .progress = tap->progress});
    drop_piece(tap);
    begin_piece(tap, records, end);
}

void tap_drain(struct tap *tap)
{
    struct relay *relay = tap->relay;
    if (!tap->state)
        return;
    drop_piece(tap);
    pthread_mutex_lock(&relay->lock);
    while (tap->undelivered > 0) {
        if (!deliver_queued(relay))
            pthread_cond_wait(&relay->delivered, &relay->lock);
    }
    pthread_mutex_unlock(&relay->lock);
}

void tap_end(struct tap *tap, struct shard *shard)
{
    if (!tap || !tap->state)
        return;
    tap->relay->listener->end(tap->state, shard);
    tap->state = NULL;
    tap->is_wanted = false;
}
