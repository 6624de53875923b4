#include "fs/mount/batch_io.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fs/mount/passthrough.h"
#include "fs/mount/reader_guess.h"

/* One for each inode, since the kernel makes all opens of an inode share one route and one backing file. */
struct open_file {
    uint64_t node;       /* first, as its key in the search tree */
    struct slice bytes;  /* for reads that come to us */
    struct batch *batch; /* holds the bytes; if NULL, they are a mapping of a ticket */
    int backing;         /* the kernel's number for a ticket, or 0 on the copy route */
    uint64_t opens;
};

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
    _Atomic uint64_t opens, copied_opens, copy_ns, waiter_count, file_count;
    _Atomic uint64_t held_batches; /* by open files; each keeps its slot's descriptor open */
    uint64_t most_held_batches;
    /* A reply wakes its reader before copy_ns is updated. Copies hold this lock for reading and the stats
     * take it for writing, so the stats include every copy that a reader has received. */
    pthread_rwlock_t copying;

    pthread_mutex_t lock;
    pthread_cond_t waiter_left;
    struct link waiters;
    void *files; /* a search tree, by node */
    struct reader_guesser guesser;
};

struct batch_io *batch_io_new(struct mount *mount)
{
    struct batch_io *io = malloc(sizeof *io);
    if (!io)
        return NULL;
    *io = (struct batch_io){.mount = mount,
                            .most_held_batches = descriptor_limit() / 8,
                            .copying = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .waiter_left = PTHREAD_COND_INITIALIZER};
    link_init(&io->waiters);
    return io;
}

static void free_file(void *item)
{
    struct open_file *file = item;
    if (file->batch)
        batch_release(file->batch);
    else
        munmap((void *)file->bytes.data, file->bytes.size);
    free(file);
}

/* Swaps the batch, which costs a descriptor, for a mapping, which costs page faults. Only for when readers
 * keep many files open. */
static void hold_by_mapping(struct open_file *file)
{
    int ticket;
    if (batch_ticket(file->batch, &ticket, NULL) != FEEDFS_OK)
        return;
    void *mapping = mmap(NULL, file->bytes.size, PROT_READ, MAP_PRIVATE, ticket, 0);
    close(ticket);
    if (mapping == MAP_FAILED)
        return;
    batch_release(file->batch);
    file->batch = NULL;
    file->bytes.data = mapping;
}

/* Counts one more open of the node, and takes over the batch. NULL if memory has run out. */
static struct open_file *hold_file(struct batch_io *io, fuse_ino_t node, struct batch *batch)
{
    struct open_file *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        batch_release(batch);
        return NULL;
    }
    *fresh = (struct open_file){.node = node, .bytes = batch_bytes(batch), .batch = batch};
    int ticket;
    if (!io->mount->why_copies && batch_ticket(batch, &ticket, NULL) == FEEDFS_OK)
        fresh->backing = passthrough_open(io->mount, ticket);
    if (io->held_batches >= io->most_held_batches)
        hold_by_mapping(fresh);

    pthread_mutex_lock(&io->lock);
    struct open_file **found = tsearch(fresh, &io->files, compare_u64);
    struct open_file *file = found ? *found : NULL;
    if (file)
        file->opens++;
    if (file == fresh) {
        io->file_count++;
        io->held_batches += fresh->batch ? 1 : 0;
    }
    pthread_mutex_unlock(&io->lock);

    if (file != fresh) {
        passthrough_close(io->mount, fresh->backing);
        free_file(fresh);
    }
    return file;
}

/* True if that was the last open. */
static bool drop_file(struct batch_io *io, struct open_file *file)
{
    pthread_mutex_lock(&io->lock);
    bool was_last = --file->opens == 0;
    if (was_last) {
        tdelete(file, &io->files, compare_u64);
        io->file_count--;
        io->held_batches -= file->batch ? 1 : 0;
    }
    pthread_mutex_unlock(&io->lock);
    if (was_last) {
        passthrough_close(io->mount, file->backing);
        free_file(file);
    }
    return was_last;
}

static void reply_opened(struct batch_io *io, fuse_req_t req, struct open_file *file)
{
    /* The kernel sends the release only after this reply, but ThreadSanitizer needs the lock to see that
     * order. */
    pthread_mutex_lock(&io->lock);
    int backing = file->backing;
    pthread_mutex_unlock(&io->lock);
    struct fuse_file_info info = {.fh = (uintptr_t)file, .keep_cache = true};
    io->opens++;
    io->copied_opens += backing ? 0 : 1;
    if ((backing ? passthrough_reply_open(req, info.fh, backing) : fuse_reply_open(req, &info)) != 0)
        drop_file(io, file); /* no release will follow */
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
    struct open_file *file = batch ? hold_file(waiter->batch_io, waiter->node, batch) : NULL;
    if (file)
        reply_opened(waiter->batch_io, waiter->req, file);
    else
        fuse_reply_err(waiter->req, batch ? ENOMEM : error_errno(err));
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

    fuse_req_interrupt_func(req, on_interrupt, waiter);
    engine_request(io->mount->engine, &waiter->request);
    enum wait_state expected = WAIT_STARTING;
    if (!atomic_compare_exchange_strong(&waiter->state, &expected, WAIT_REQUESTED) && cancel(waiter)) {
        stop_interrupts(waiter);
        fuse_reply_err(req, EINTR);
        remove_waiter(waiter);
    }
    unref_waiter(waiter); /* NOLINT(clang-analyzer-unix.Malloc): this thread still has a reference */
}

static struct open_file *file_of(const struct fuse_file_info *info)
{
    return (struct open_file *)(uintptr_t)info->fh;
}

/* Once the reply is sent, another thread may handle the release and free the file. So nothing of the file is
 * touched after it. */
void batch_io_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info)
{
    struct batch_io *io = mount_of(req)->batch_io;
    pthread_mutex_lock(&io->lock);
    struct slice bytes = file_of(info)->bytes;
    pthread_mutex_unlock(&io->lock);
    pthread_rwlock_rdlock(&io->copying);
    uint64_t start = clock_ns();
    reply_part(req, bytes, size, offset);
    io->copy_ns += clock_ns() - start;
    pthread_rwlock_unlock(&io->copying);
}

void batch_io_release(fuse_req_t req, const struct fuse_file_info *info)
{
    struct batch_io *io = mount_of(req)->batch_io;
    pthread_mutex_lock(&io->lock);
    struct open_file file = *file_of(info);
    pthread_mutex_unlock(&io->lock);
    bool was_last = drop_file(io, file_of(info));
    fuse_reply_err(req, 0);
    /* A batch is seldom read twice, and its pages would crowd the shards out of the page cache. */
    if (was_last && !file.backing)
        fuse_lowlevel_notify_inval_inode(io->mount->session, file.node, 0, 0);
}

void batch_io_describe(struct batch_io *io, struct text *out)
{
    pthread_rwlock_wrlock(&io->copying);
    uint64_t copy_ns = io->copy_ns;
    pthread_rwlock_unlock(&io->copying);
    const struct copy_reason *why = io->mount->why_copies;
    text_printf(out, ",\n  \"delivery\": \"%s\"", why ? "copy" : "passthrough");
    if (why)
        text_printf(out, ",\n  \"copy_reason\": {\"cause\": \"%s\", \"remedy\": \"%s\"}", why->cause,
                    why->remedy);
    else
        text_add(out, ",\n  \"copy_reason\": null");
    text_printf(out, ",\n  \"opens\": %" PRIu64, io->opens);
    text_printf(out, ",\n  \"copied_opens\": %" PRIu64, io->copied_opens);
    text_printf(out, ",\n  \"copy_seconds\": %.9f", (double)copy_ns / 1e9);
    text_printf(out, ",\n  \"waiting_opens\": %" PRIu64, io->waiter_count);
    text_printf(out, ",\n  \"open_batches\": %" PRIu64, io->file_count);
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
    tdestroy(io->files, free_file);
    free(io);
}
