/* Prefetch: learns each reader's stride, and keeps as many batches ahead of it as its pace needs. */
#include "fs/engine/shares.h"

#define IDLE_NS UINT64_C(5000000000) /* after which a stream's batches may go to one that is reading */
#define EASY_REQUESTS 32
#define JITTER_BATCHES 3
#define JITTER_BYTES (16 << 20)

/* A reader that asks early has some depth of its own. */
static size_t least_depth(const struct request *request)
{
    return request->early ? 1 : 2;
}

/* After an epoch's last batch comes the same lane of the next epoch. */
static struct batch_name step_from(struct batch_name name, uint64_t stride)
{
    if (name.batch + stride < name.view->info.batches)
        return (struct batch_name){name.view, name.epoch, name.batch + stride};
    return (struct batch_name){name.view, name.epoch + 1, name.batch % stride};
}

void stream_drop_ahead(struct engine *engine, struct stream *stream, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        engine->prefetch_bytes -= view_batch_cost(stream->last.view);
        stream->ahead[i]->holds--;
        batches_settle(stream->ahead[i]);
    }
    stream->ahead_count -= count;
    memmove(stream->ahead, stream->ahead + count, stream->ahead_count * sizeof(struct batch *));
}

static void clear(struct engine *engine, struct stream *stream)
{
    stream_drop_ahead(engine, stream, stream->ahead_count);
    *stream = (struct stream){0};
}

/* A loop in a shell has a new process for each batch, so a stream that no reader has settled in passes to one
 * that carries on from it. */
static struct stream *stream_for(struct engine *engine, const struct request *request)
{
    struct stream *carried = NULL, *oldest = NULL;
    for (struct stream *stream = engine->streams; stream < engine->streams + engine->stream_count; stream++) {
        if (stream->last.view == request->name.view) {
            if (stream->reader == request->reader) {
                stream->settled = true;
                return stream;
            }
            if (!stream->settled && !request->stride &&
                batch_name_equal(step_from(stream->last, 1), request->name))
                carried = stream;
        }
        if (!oldest || stream->used_ns < oldest->used_ns)
            oldest = stream;
    }
    if (!carried) {
        bool reuse = oldest && (!oldest->last.view || engine->stream_count == MAX_STREAMS);
        carried = reuse ? oldest : &engine->streams[engine->stream_count++];
        clear(engine, carried);
        carried->depth = least_depth(request);
        carried->stride = request->stride;
    }
    carried->reader = request->reader;
    return carried;
}

/* For a request that was not foreseen. A stride is believed at first sight, and after that when seen twice.
 */
static void learn_stride(struct stream *stream, const struct request *request)
{
    struct batch_name name = request->name, last = stream->last;
    uint64_t step = name.epoch == last.epoch && name.batch > last.batch ? name.batch - last.batch : 0;
    if (step && (step == stream->last_step || stream->requests == 1))
        stream->stride = step;
    else if (name.batch >= stream->stride &&
             (!stream->stride || !batch_name_equal(step_from(last, stream->stride), name)))
        stream->stride = request->early ? request->stride : 0; /* a jump, and not to an epoch's start */
    stream->last_step = step;
}

static bool make_room(struct engine *engine, uint64_t bytes, uint64_t now_ns)
{
    /* The other half is for the batches that are being read or handed over. */
    shares_grow_slots(&engine->memory, 2 * (engine->prefetch_bytes + bytes));
    uint64_t limit = engine->memory.slots / 2;
    for (size_t i = 0; i < engine->stream_count && engine->prefetch_bytes + bytes > limit; i++) {
        struct stream *stream = &engine->streams[i];
        if (now_ns > stream->used_ns + IDLE_NS)
            stream_drop_ahead(engine, stream, stream->ahead_count);
    }
    return engine->prefetch_bytes + bytes <= limit;
}

static void extend(struct engine *engine, struct stream *stream, uint64_t now_ns)
{
    uint64_t bytes = view_batch_cost(stream->last.view);
    while (stream->stride && stream->ahead_count < stream->depth && make_room(engine, bytes, now_ns)) {
        struct batch_name name =
            step_from(stream->ahead_count ? stream->ahead[stream->ahead_count - 1]->name : stream->last,
                      stream->stride);
        if (name.epoch > min_u64(stream->last.epoch + 1, MAX_EPOCH) || name.batch >= name.view->info.batches)
            return;
        struct batch *batch = batches_obtain(engine, name);
        if (!batch)
            return;
        batch->holds++;
        engine->prefetch_bytes += bytes;
        stream->ahead[stream->ahead_count++] = batch;
    }
}

/* More depth helps only if the workers are waiting for storage, or had run out of work. In the second case it
 * only evens out jitter, which is not worth many large new slots. */
static bool wants_depth(const struct engine *engine, const struct stream *stream)
{
    uint64_t fair_share = engine->memory.most_slots / 2 / max_u64(engine->stream_count / 2, 1);
    uint64_t bytes = (stream->depth + 1) * view_batch_cost(stream->last.view);
    if (stream->depth == MAX_PREFETCH || bytes > fair_share)
        return false;
    return source_is_slow(engine->source) ||
           (engine->idles != stream->idles_seen && (stream->depth < JITTER_BATCHES || bytes <= JITTER_BYTES));
}

static void adapt_depth(const struct engine *engine, struct stream *stream, const struct request *request,
                        bool was_ready)
{
    bool easy = was_ready && stream->ahead[stream->ahead_count / 2]->state == BATCH_READY;
    stream->easy_requests = easy ? stream->easy_requests + 1 : 0;
    if (!was_ready && wants_depth(engine, stream)) {
        stream->depth++;
    } else if (stream->easy_requests > EASY_REQUESTS && stream->depth > least_depth(request)) {
        stream->depth--;
        stream->easy_requests = 0;
    }
}

void streams_follow(struct engine *engine, const struct request *request, bool was_ready, uint64_t now_ns)
{
    struct stream *stream = stream_for(engine, request);
    stream->used_ns = now_ns;
    if (batch_name_equal(stream->last, request->name))
        return;
    size_t found = 0;
    while (found < stream->ahead_count && !batch_name_equal(stream->ahead[found]->name, request->name))
        found++;
    bool foreseen = found < stream->ahead_count;
    if (foreseen)
        adapt_depth(engine, stream, request, was_ready);
    if (stream->requests > 0 && (!foreseen || (found > 0 && stream->last.epoch == request->name.epoch))) {
        uint64_t stride = stream->stride;
        learn_stride(stream, request);
        stream->stride = foreseen && !stream->stride ? stride : stream->stride;
        foreseen &= stream->stride == stride;
    } else {
        stream->last_step = stream->stride;
    }
    stream_drop_ahead(engine, stream, foreseen ? found + 1 : stream->ahead_count);
    stream->last = request->name;
    stream->idles_seen = engine->idles;
    stream->requests++;
    extend(engine, stream, now_ns);
}

void engine_forget_reader(struct engine *engine, uint64_t reader)
{
    pthread_mutex_lock(&engine->lock);
    for (size_t i = 0; i < engine->stream_count; i++) {
        if (engine->streams[i].reader == reader)
            clear(engine, &engine->streams[i]);
    }
    pthread_mutex_unlock(&engine->lock);
}
