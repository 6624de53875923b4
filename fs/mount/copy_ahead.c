#include "fs/mount/copy_ahead.h"

#include <stdlib.h>

#include "fs/mount/open_files.h"

#define FILES_AHEAD 2 /* what prefetch has at the least; two copies can then run at once */

struct copy {
    struct request request; /* first, so that a request leads back here */
    struct copy_ahead *ahead;
    fuse_ino_t node;
    struct link link;
};

struct copy_ahead {
    struct mount *mount;
    pthread_mutex_t lock;
    pthread_cond_t copy_ended;
    struct link copies;
};

struct copy_ahead *copy_ahead_new(struct mount *mount)
{
    struct copy_ahead *ahead = malloc(sizeof *ahead);
    if (ahead)
        *ahead = (struct copy_ahead){mount, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER,
                                     .copies = {&ahead->copies, &ahead->copies}};
    return ahead;
}

/* Needs the lock. */
static void end_copy(struct copy *copy)
{
    nodes_forget(copy->ahead->mount->nodes, copy->node, 1);
    link_remove(&copy->link);
    pthread_cond_signal(&copy->ahead->copy_ended);
    free(copy);
}

static void on_done(struct request *request, struct batch *batch, const feedfs_error *err)
{
    (void)err;
    struct copy *copy = (struct copy *)request;
    struct copy_ahead *ahead = copy->ahead;
    if (batch)
        open_files_fill(ahead->mount->files, copy->node, batch_bytes(batch));
    batch_release(batch);
    pthread_mutex_lock(&ahead->lock);
    end_copy(copy);
    pthread_mutex_unlock(&ahead->lock);
}

void copy_ahead_follow(struct copy_ahead *ahead, fuse_ino_t opened, struct place place, uint64_t stride)
{
    if (stride == 0 || stride % place.world_size != 0)
        return;
    place.step += FILES_AHEAD * (stride / place.world_size);
    if (place.step >= view_steps(place.view, place.rank, place.world_size))
        return;
    struct copy *copy = malloc(sizeof *copy);
    fuse_ino_t node = copy ? nodes_remember_file(ahead->mount->nodes, opened, place) : 0;
    if (!node) {
        free(copy);
        return;
    }
    *copy =
        (struct copy){.request = {.name = place_batch(place), .done = on_done}, .ahead = ahead, .node = node};
    pthread_mutex_lock(&ahead->lock);
    link_insert_before(&ahead->copies, &copy->link);
    pthread_mutex_unlock(&ahead->lock);
    engine_watch(ahead->mount->engine, &copy->request);
}

void copy_ahead_free(struct copy_ahead *ahead)
{
    if (!ahead)
        return;
    pthread_mutex_lock(&ahead->lock);
    for (struct link *at = ahead->copies.next; at != &ahead->copies;) {
        struct copy *copy = LINK_OWNER(at, struct copy, link);
        at = at->next;
        if (engine_cancel(ahead->mount->engine, &copy->request))
            end_copy(copy);
    }
    while (!link_is_alone(&ahead->copies))
        pthread_cond_wait(&ahead->copy_ended, &ahead->lock);
    pthread_mutex_unlock(&ahead->lock);
    free(ahead);
}
