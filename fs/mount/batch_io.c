#include "fs/mount/batch_io.h"

#include <inttypes.h>
#include <stdlib.h>

#include "fs/mount/copy_ahead.h"
#include "fs/mount/open_files.h"
#include "fs/mount/reader_guess.h"

enum wait_state { WAIT_STARTING, WAIT_REQUESTED, WAIT_INTERRUPTED };

/* An open that the engine has yet to answer. */
struct waiter {
    struct request request; /* first, so that a request leads back here */
    struct batch_io *batch_io;
    fuse_req_t req;
    fuse_ino_t node;
    _Atomic enum wait_state state;
    _Atomic int references; /* of the thread that starts it, and the one that answers */
    struct link link;
};

struct batch_io {
    struct mount *mount;
    _Atomic uint64_t waiter_count;
    pthread_mutex_t lock;
    pthread_cond_t waiter_left;
    struct link waiters;
    struct reader_guesser guesser;
};

struct batch_io *batch_io_new(struct mount *mount)
{
    struct batch_io *io = malloc(sizeof *io);
    if (!io)
        return NULL;
    *io = (struct batch_io){
        .mount = mount, .lock = PTHREAD_MUTEX_INITIALIZER, .waiter_left = PTHREAD_COND_INITIALIZER};
    link_init(&io->waiters);
    return io;
}

static void unref_waiter(struct waiter *waiter)
{
    if (--waiter->references == 0)
        free(waiter);
}

static void remove_waiter(struct waiter *waiter)
{
    struct batch_io *io = waiter->batch_io;
    pthread_mutex_lock(&io->lock);
    link_remove(&waiter->link);
    io->waiter_count--;
    pthread_cond_signal(&io->waiter_left);
    pthread_mutex_unlock(&io->lock);
    unref_waiter(waiter);
}

/* libfuse holds the request's lock while it runs on_interrupt, so this also waits for that to end. */
static void stop_interrupts(struct waiter *waiter)
{
    fuse_req_interrupt_func(waiter->req, NULL, NULL);
}

static void on_done(struct request *request, struct batch *batch, const feedfs_error *err)
{
    struct waiter *waiter = (struct waiter *)request;
    stop_interrupts(waiter);
    if (batch)
        open_files_reply(waiter->req, waiter->node, batch);
    else
        fuse_reply_err(waiter->req, error_errno(err));
    remove_waiter(waiter);
}

static bool cancel(struct waiter *waiter)
{
    return engine_cancel(waiter->batch_io->mount->engine, &waiter->request);
}

/* An interrupt that comes before the engine has the request is left to batch_io_open. */
static void on_interrupt(fuse_req_t req, void *data)
{
    struct waiter *waiter = data;
    if (atomic_exchange(&waiter->state, WAIT_INTERRUPTED) == WAIT_REQUESTED && cancel(waiter)) {
        fuse_reply_err(req, EINTR);
        remove_waiter(waiter);
    }
}

/* A number for each thread and folder, since one thread may read several views or ranks, each at its own
 * pace. */
static uint64_t reader_of(fuse_req_t req, struct place place)
{
    place.epoch = 0;
    place.step = (uint64_t)fuse_req_ctx(req)->pid;
    return place_serial(place);
}

/* Every process outside our PID namespace has the number 0, so they share one `reader` until their pattern
 * tells them apart. A guessed reader gets an even number, and place_serial gives only odd ones. */
static void guess_reader(struct batch_io *io, struct request *request)
{
    struct batch_name name = request->name;
    pthread_mutex_lock(&io->lock);
    struct reader_guess match =
        reader_guess(&io->guesser, (struct opened_batch){request->reader, name.epoch, name.batch},
                     view_info(name.view)->batches);
    pthread_mutex_unlock(&io->lock);
    if (!match.stride)
        return;
    request->reader = 2 * (match.index + UINT64_C(1));
    request->stride = match.stride;
    request->is_guess = true;
    if (match.is_new)
        engine_forget_reader(io->mount->engine, request->reader);
}

void batch_io_open(fuse_req_t req, fuse_ino_t node, struct place place)
{
    struct batch_io *io = mount_of(req)->batch_io;
    struct waiter *waiter = malloc(sizeof *waiter);
    if (!waiter) {
        fuse_reply_err(req, ENOMEM);
        return;
    }
    *waiter = (struct waiter){
        .request = {.name = place_batch(place),
                    .reader = reader_of(req, place),
                    .stride = place.world_size > 1 ? place.world_size : 0,
                    .done = on_done},
        .batch_io = io,
        .req = req,
        .node = node,
        .references = 2,
    };
    if (fuse_req_ctx(req)->pid == 0)
        guess_reader(io, &waiter->request);
    pthread_mutex_lock(&io->lock);
    link_insert_before(&io->waiters, &waiter->link);
    io->waiter_count++;
    pthread_mutex_unlock(&io->lock);

    /* Once the open is answered, only this keeps the kernel from forgetting the folder. */
    bool copies_ahead = io->mount->why_copies && nodes_remember_file(io->mount->nodes, node, place);
    fuse_req_interrupt_func(req, on_interrupt, waiter);
    uint64_t stride = engine_request(io->mount->engine, &waiter->request);
    enum wait_state expected = WAIT_STARTING;
    if (!atomic_compare_exchange_strong(&waiter->state, &expected, WAIT_REQUESTED) && cancel(waiter)) {
        stop_interrupts(waiter);
        fuse_reply_err(req, EINTR);
        remove_waiter(waiter);
    }
    unref_waiter(waiter); /* NOLINT(clang-analyzer-unix.Malloc): this thread still has a reference */
    if (copies_ahead) {
        copy_ahead_follow(io->mount->copy_ahead, node, place, stride);
        nodes_forget(io->mount->nodes, node, 1);
    }
}

void batch_io_describe(struct batch_io *io, struct text *out)
{
    text_printf(out, ",\n  \"waiting_opens\": %" PRIu64, io->waiter_count);
}

void batch_io_free(struct batch_io *io)
{
    if (!io)
        return;
    pthread_mutex_lock(&io->lock);
    for (struct link *at = io->waiters.next; at != &io->waiters;) {
        struct waiter *waiter = LINK_OWNER(at, struct waiter, link);
        at = at->next;
        if (cancel(waiter)) {
            fuse_reply_err(waiter->req, ENOTCONN);
            link_remove(&waiter->link);
            unref_waiter(waiter);
        }
    }
    while (!link_is_alone(&io->waiters))
        pthread_cond_wait(&io->waiter_left, &io->lock);
    pthread_mutex_unlock(&io->lock);
    free(io);
}
