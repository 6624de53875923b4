#include "fs/engine/streams.h"

#define IDLE_NS UINT64_C(5000000000) /* after which a stream's batches may go to one that is reading */
#define EASY_REQUESTS 32             /* in a row, after which the depth shrinks */
#define JITTER_BATCHES 3             /* the most depth that is added to even out jitter */
#define JITTER_BYTES (16 << 20)      /* unless more batches fit in this */

/* A reader that asks early has some depth of its own. */
static size_t least_depth(const struct request *request)
{
    return request->early ? 1 : 2;
}

/* After an epoch's last batch comes the same rank's first batch of the next epoch. */
static struct batch_name step_from(struct batch_name name, uint64_t stride)
{
    if (name.batch + stride < name.view->info.batches)
        return (struct batch_name){name.view, name.epoch, name.batch + stride};
    return (struct batch_name){name.view, name.epoch + 1, name.batch % stride};
}

/* Lets go of the first `count` batches that were prefetched. */
static void drop_ahead(struct stream *stream, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        stream->ahead[i]->owner->prefetch_bytes -= view_batch_cost(stream->last.view);
        stream->ahead[i]->holds--;
        batch_settle(stream->ahead[i]);
    }
    stream->ahead_count -= count;
    memmove(stream->ahead, stream->ahead + count, stream->ahead_count * sizeof(struct batch *));
}

static void clear(struct stream *stream)
{
    drop_ahead(stream, stream->ahead_count);
    *stream = (struct stream){0};
}

/* A loop in a shell has a new process for each batch. So a stream that no reader has claimed passes to a new
 * reader that asks for its next batch. */
static struct stream *stream_for(struct streams *streams, const struct request *request)
{
    struct stream *found = NULL, *oldest = NULL;
    for (struct stream *stream = streams->all; stream < streams->all + streams->count; stream++) {
        if (stream->last.view == request->name.view) {
            if (stream->reader == request->reader) {
                stream->is_claimed = true;
                return stream;
            }
            if (!stream->is_claimed && !request->stride &&
                batch_name_equal(step_from(stream->last, 1), request->name))
                found = stream;
        }
        if (!oldest || stream->used_ns < oldest->used_ns)
            oldest = stream;
    }
    if (!found) {
        bool reuse = oldest && (!oldest->last.view || streams->count == MAX_STREAMS);
        found = reuse ? oldest : &streams->all[streams->count++];
        clear(found);
        found->depth = least_depth(request);
        found->stride = request->stride;
    }
    found->reader = request->reader;
    return found;
}

/* The stride after a request that was not the next one, or 0 if it is unknown. A reader's first step is
 * believed at once, and a later one when it comes twice. */
static uint64_t learn_stride(struct stream *stream, const struct request *request)
{
    struct batch_name name = request->name, last = stream->last;
    uint64_t step = name.epoch == last.epoch && name.batch > last.batch ? name.batch - last.batch : 0;
    bool is_believed = step && (step == stream->last_step || stream->requests == 1);
    stream->last_step = step;
    if (is_believed)
        return step;
    bool starts_epoch = name.batch < stream->stride;
    if (starts_epoch || (stream->stride && batch_name_equal(step_from(last, stream->stride), name)))
        return stream->stride;
    return request->early ? request->stride : 0;
}

/* Prefetch may take half of the slots' share. The other half is for batches that are being handed over. */
static bool make_room(struct streams *streams, uint64_t bytes, uint64_t now_ns)
{
    struct batches *batches = streams->batches;
    shares_grow_slots(batches->memory, 2 * (batches->prefetch_bytes + bytes));
    uint64_t limit = batches->memory->slots / 2;
    for (size_t i = 0; i < streams->count && batches->prefetch_bytes + bytes > limit; i++) {
        if (now_ns > streams->all[i].used_ns + IDLE_NS)
            drop_ahead(&streams->all[i], streams->all[i].ahead_count);
    }
    return batches->prefetch_bytes + bytes <= limit;
}

/* A batch under `lanes` starts the reading of whole windows, so a wrong guess would cost much. A stride that
 * was only learned is followed once it has led the reader back to a lane. */
static void watch_lanes(struct stream *stream, const struct request *request, uint64_t stride)
{
    struct batch_name name = request->name, last = stream->last;
    uint64_t lanes = spec_lane_count(name.view->dataset->spec);
    bool is_steady = last.view && stride && batch_name_equal(step_from(last, stride), name);
    if (!is_steady || stride != stream->stride) {
        stream->steady_steps = 0;
        stream->knows_lanes = lanes == 1;
    }
    bool has_come_back = is_steady && ++stream->steady_steps * stride % lanes == 0;
    bool was_told = stride && request->stride == stride && !request->is_guess;
    stream->knows_lanes |= was_told || has_come_back;
    if (!last.view || name.epoch != last.epoch || name.batch < last.batch)
        stream->first_batch = name.batch;
}

/* How many of the next epoch's first batches it may prefetch. */
static uint64_t reach_into_next_epoch(const struct streams *streams, const struct stream *stream)
{
    const struct view *view = stream->last.view;
    bool reads_every_lane = stream->stride == 1 || !view->dataset->spec->shuffle_lanes;
    if (reads_every_lane)
        return view->info.batches;
    if (source_wants_long_runs(streams->source)) /* one batch would fetch much of the next lane */
        return 0;
    bool was_resumed = stream->first_batch >= stream->stride; /* so it may start the next in other lanes */
    return was_resumed ? 0 : view->batches_ahead;
}

static void extend(struct streams *streams, struct stream *stream, uint64_t now_ns)
{
    uint64_t bytes = view_batch_cost(stream->last.view);
    while (stream->stride && stream->knows_lanes && stream->ahead_count < stream->depth &&
           make_room(streams, bytes, now_ns)) {
        struct batch_name from =
            stream->ahead_count ? stream->ahead[stream->ahead_count - 1]->name : stream->last;
        struct batch_name name = step_from(from, stream->stride);
        if (name.epoch > min_u64(stream->last.epoch + 1, MAX_EPOCH) || name.batch >= name.view->info.batches)
            return;
        if (name.epoch > stream->last.epoch && name.batch >= reach_into_next_epoch(streams, stream))
            return;
        struct batch *batch = batches_obtain(streams->batches, name);
        if (!batch)
            return;
        batch->holds++;
        streams->batches->prefetch_bytes += bytes;
        stream->ahead[stream->ahead_count++] = batch;
    }
}

/* The depth at which every worker finds a chunk to fill, with as many again to come. */
static uint64_t depth_for_workers(const struct streams *streams, const struct view *view)
{
    uint64_t rows = order_batch_records(&view->order);
    uint64_t chunks = max_u64(min_u64(rows, rows * view->row_ns / CHUNK_NS), 1);
    return min_u64(2 + 2 * streams->batches->memory->threads / chunks, MAX_PREFETCH);
}

/* More depth helps only if the workers are waiting for storage, or had run out of work. Once all of them can
 * have some it only evens out jitter, which is not worth many large new slots. */
static bool wants_depth(const struct streams *streams, const struct stream *stream)
{
    uint64_t fair_share = streams->batches->memory->most_slots / 2 / max_u64(streams->count / 2, 1);
    uint64_t bytes = (stream->depth + 1) * view_batch_cost(stream->last.view);
    if (bytes > fair_share)
        return false;
    bool were_idle = streams->worker_idles != stream->idles_seen;
    if (were_idle && stream->depth < depth_for_workers(streams, stream->last.view))
        return true;
    bool is_cheap = stream->depth < JITTER_BATCHES || bytes <= JITTER_BYTES;
    return stream->depth < AMPLE_PREFETCH && (source_is_slow(streams->source) || (were_idle && is_cheap));
}

static void adapt_depth(const struct streams *streams, struct stream *stream, const struct request *request,
                        bool was_ready)
{
    bool easy = was_ready && stream->ahead[stream->ahead_count / 2]->state == BATCH_READY;
    stream->easy_requests = easy ? stream->easy_requests + 1 : 0;
    if (!was_ready && wants_depth(streams, stream)) {
        stream->depth++;
    } else if (stream->easy_requests > EASY_REQUESTS && stream->depth > least_depth(request)) {
        stream->depth--;
        stream->easy_requests = 0;
    }
}

/* How a request stands to its stream. */
enum move {
    MOVE_FIRST, /* it starts the stream */
    MOVE_NEXT,  /* for the first batch that was prefetched, or for one of those in the next epoch */
    MOVE_SKIP,  /* for a later one of them in the same epoch: the stride may have grown */
    MOVE_JUMP,  /* for none of them */
};

/* `place` is the batch's among those that were prefetched, or their count. */
static enum move classify(const struct stream *stream, struct batch_name name, size_t place)
{
    if (place == stream->ahead_count)
        return stream->requests == 0 ? MOVE_FIRST : MOVE_JUMP;
    return place > 0 && name.epoch == stream->last.epoch ? MOVE_SKIP : MOVE_NEXT;
}

uint64_t streams_follow(struct streams *streams, const struct request *request, bool was_ready,
                        uint64_t now_ns)
{
    struct stream *stream = stream_for(streams, request);
    stream->used_ns = now_ns;
    if (batch_name_equal(stream->last, request->name))
        return 0;
    size_t place = 0;
    while (place < stream->ahead_count && !batch_name_equal(stream->ahead[place]->name, request->name))
        place++;
    enum move move = classify(stream, request->name, place);
    if (move == MOVE_NEXT || move == MOVE_SKIP)
        adapt_depth(streams, stream, request, was_ready);

    uint64_t stride = stream->stride;
    if (move == MOVE_SKIP || move == MOVE_JUMP)
        stride = learn_stride(stream, request);
    else
        stream->last_step = stride;
    watch_lanes(stream, request, stride);
    if (move == MOVE_NEXT || (move == MOVE_SKIP && (stride == 0 || stride == stream->stride))) {
        drop_ahead(stream, place + 1); /* the rest is still on the reader's way */
    } else {
        drop_ahead(stream, stream->ahead_count);
        stream->stride = stride;
    }
    stream->last = request->name;
    stream->idles_seen = streams->worker_idles;
    stream->requests++;
    extend(streams, stream, now_ns);
    return move == MOVE_NEXT ? stream->stride : 0;
}

void streams_forget_reader(struct streams *streams, uint64_t reader)
{
    for (size_t i = 0; i < streams->count; i++) {
        if (streams->all[i].reader == reader)
            clear(&streams->all[i]);
    }
}

bool streams_drop_some(struct streams *streams)
{
    for (struct stream *stream = streams->all; stream < streams->all + streams->count; stream++) {
        if (stream->ahead_count > 0) {
            drop_ahead(stream, stream->ahead_count);
            return true;
        }
    }
    return false;
}
