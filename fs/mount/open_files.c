#include "fs/mount/open_files.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fs/mount/passthrough.h"

#define FILL_BYTES (64 << 20) /* in one message, whose size has 32 bits */

/* One for each inode, since the kernel makes all opens of an inode share one route and one backing file. */
struct open_file {
    uint64_t node;       /* first, as its key in the search tree */
    struct slice bytes;  /* for reads that come to us */
    struct batch *batch; /* holds the bytes; if NULL, they are a mapping of a ticket */
    int backing;         /* the kernel's number for a ticket, or 0 on the copy route */
    uint64_t opens;
};

/* A closed file whose pages are being stored or dropped. Its opens wait for that. Otherwise we could wait for
 * a page that is locked for a read, and a daemon that is killed then would never end. */
struct busy_file {
    fuse_ino_t node;
    struct link link;
};

struct open_files {
    struct mount *mount;
    _Atomic uint64_t opens, copied_opens, copy_ns, filled, fill_ns, count;
    _Atomic uint64_t held_batches; /* by open files; each keeps its slot's descriptor open */
    uint64_t most_held_batches;
    /* A reply wakes its reader before copy_ns is updated. Copies hold this lock for reading and the stats
     * take it for writing, so the stats include every copy that a reader has received. */
    pthread_rwlock_t copying;

    pthread_mutex_t lock;
    void *by_node; /* a search tree */
    struct link busy;
    pthread_cond_t busy_ended;
};

struct open_files *open_files_new(struct mount *mount)
{
    struct open_files *files = malloc(sizeof *files);
    if (!files)
        return NULL;
    *files = (struct open_files){.mount = mount,
                                 .most_held_batches = descriptor_limit() / 8,
                                 .copying = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .busy_ended = PTHREAD_COND_INITIALIZER};
    link_init(&files->busy);
    return files;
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

void open_files_free(struct open_files *files)
{
    if (files)
        tdestroy(files->by_node, free_file);
    free(files);
}

/* Needs the lock. */
static bool is_busy(struct open_files *files, fuse_ino_t node)
{
    struct link *at = files->busy.next;
    while (at != &files->busy && LINK_OWNER(at, struct busy_file, link)->node != node)
        at = at->next;
    return at != &files->busy;
}

/* False if the file is open, or busy already. */
static bool begin_busy(struct open_files *files, struct busy_file *file)
{
    pthread_mutex_lock(&files->lock);
    bool is_free = !tfind(&file->node, &files->by_node, compare_u64) && !is_busy(files, file->node);
    if (is_free)
        link_insert_before(&files->busy, &file->link);
    pthread_mutex_unlock(&files->lock);
    return is_free;
}

static void end_busy(struct open_files *files, struct busy_file *file)
{
    pthread_mutex_lock(&files->lock);
    link_remove(&file->link);
    pthread_mutex_unlock(&files->lock);
    pthread_cond_broadcast(&files->busy_ended);
}

/* Needs the lock. */
static void await_not_busy(struct open_files *files, fuse_ino_t node)
{
    while (is_busy(files, node)) {
        uint64_t start = clock_ns();
        pthread_cond_wait(&files->busy_ended, &files->lock);
        files->copy_ns += clock_ns() - start;
    }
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
static struct open_file *hold_file(struct open_files *files, fuse_ino_t node, struct batch *batch)
{
    struct open_file *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        batch_release(batch);
        return NULL;
    }
    *fresh = (struct open_file){.node = node, .bytes = batch_bytes(batch), .batch = batch};
    int ticket;
    if (!files->mount->why_copies && batch_ticket(batch, &ticket, NULL) == FEEDFS_OK)
        fresh->backing = passthrough_open(files->mount, ticket);
    if (files->held_batches >= files->most_held_batches)
        hold_by_mapping(fresh);

    pthread_mutex_lock(&files->lock);
    await_not_busy(files, node);
    struct open_file **found = tsearch(fresh, &files->by_node, compare_u64);
    struct open_file *file = found ? *found : NULL;
    if (file)
        file->opens++;
    if (file == fresh) {
        files->count++;
        files->held_batches += fresh->batch ? 1 : 0;
    }
    pthread_mutex_unlock(&files->lock);

    if (file != fresh) {
        passthrough_close(files->mount, fresh->backing);
        free_file(fresh);
    }
    return file;
}

/* True if that was the last open. */
static bool drop_file(struct open_files *files, struct open_file *file)
{
    pthread_mutex_lock(&files->lock);
    bool was_last = --file->opens == 0;
    if (was_last) {
        tdelete(file, &files->by_node, compare_u64);
        files->count--;
        files->held_batches -= file->batch ? 1 : 0;
    }
    pthread_mutex_unlock(&files->lock);
    if (was_last) {
        passthrough_close(files->mount, file->backing);
        free_file(file);
    }
    return was_last;
}

void open_files_reply(fuse_req_t req, fuse_ino_t node, struct batch *batch)
{
    struct open_files *files = mount_of(req)->files;
    struct open_file *file = hold_file(files, node, batch);
    if (!file) {
        fuse_reply_err(req, ENOMEM);
        return;
    }
    /* The kernel sends the release only after this reply, but ThreadSanitizer needs the lock to see that
     * order. */
    pthread_mutex_lock(&files->lock);
    int backing = file->backing;
    pthread_mutex_unlock(&files->lock);
    struct fuse_file_info info = {.fh = (uintptr_t)file, .keep_cache = true};
    files->opens++;
    files->copied_opens += backing ? 0 : 1;
    if ((backing ? passthrough_reply_open(req, info.fh, backing) : fuse_reply_open(req, &info)) != 0)
        drop_file(files, file); /* no release will follow */
}

static struct open_file *file_of(const struct fuse_file_info *info)
{
    return (struct open_file *)(uintptr_t)info->fh;
}

/* Once the reply is sent, another thread may handle the release and free the file. So nothing of the file is
 * touched after it. */
void open_files_read(fuse_req_t req, size_t size, off_t offset, const struct fuse_file_info *info)
{
    struct open_files *files = mount_of(req)->files;
    pthread_mutex_lock(&files->lock);
    struct slice bytes = file_of(info)->bytes;
    pthread_mutex_unlock(&files->lock);
    pthread_rwlock_rdlock(&files->copying);
    uint64_t start = clock_ns();
    reply_part(req, bytes, size, offset);
    files->copy_ns += clock_ns() - start;
    pthread_rwlock_unlock(&files->copying);
}

void open_files_release(fuse_req_t req, const struct fuse_file_info *info)
{
    struct open_files *files = mount_of(req)->files;
    pthread_mutex_lock(&files->lock);
    struct open_file file = *file_of(info);
    pthread_mutex_unlock(&files->lock);
    struct busy_file busy = {.node = file.node};
    /* A batch is seldom read twice, and its pages would crowd the shards out of the page cache. */
    bool drops_pages = drop_file(files, file_of(info)) && !file.backing && begin_busy(files, &busy);
    fuse_reply_err(req, 0);
    if (drops_pages) {
        fuse_lowlevel_notify_inval_inode(files->mount->session, file.node, 0, 0);
        end_busy(files, &busy);
    }
}

void open_files_fill(struct open_files *files, fuse_ino_t node, struct slice bytes)
{
    struct busy_file busy = {.node = node};
    if (!begin_busy(files, &busy))
        return;
    uint64_t start = clock_ns();
    int failure = 0;
    for (size_t at = 0; at < bytes.size && !failure; at += FILL_BYTES) {
        struct fuse_bufvec part = FUSE_BUFVEC_INIT(min_u64(FILL_BYTES, bytes.size - at));
        part.buf[0].mem = (void *)(bytes.data + at);
        failure =
            fuse_lowlevel_notify_store(files->mount->session, node, (off_t)at, &part, FUSE_BUF_NO_SPLICE);
    }
    files->filled += !failure;
    files->fill_ns += clock_ns() - start;
    end_busy(files, &busy);
}

void open_files_describe(struct open_files *files, struct text *out)
{
    pthread_rwlock_wrlock(&files->copying);
    uint64_t copy_ns = files->copy_ns;
    pthread_rwlock_unlock(&files->copying);
    const struct copy_reason *why = files->mount->why_copies;
    text_printf(out, ",\n  \"delivery\": \"%s\",\n  \"copy_reason\": ", why ? "copy" : "passthrough");
    if (why)
        text_printf(out, "{\"cause\": \"%s\", \"remedy\": \"%s\"}", why->cause, why->remedy);
    else
        text_add(out, "null");
    text_printf(out, ",\n  \"opens\": %" PRIu64, files->opens);
    text_printf(out, ",\n  \"copied_opens\": %" PRIu64, files->copied_opens);
    text_printf(out, ",\n  \"copy_seconds\": %.9f", (double)copy_ns / 1e9);
    text_printf(out, ",\n  \"copied_ahead\": %" PRIu64, files->filled);
    text_printf(out, ",\n  \"copy_ahead_seconds\": %.9f", (double)files->fill_ns / 1e9);
    text_printf(out, ",\n  \"open_batches\": %" PRIu64, files->count);
}
