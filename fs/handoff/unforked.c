#include "fs/handoff/unforked.h"

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct link holders = {&holders, &holders};
static int handler_error;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static void drop(struct unforked *holder)
{
    link_remove(&holder->link);
    close(holder->fd);
    *holder = UNFORKED_NONE;
}

static void drop_all_in_child(void)
{
    while (!link_is_alone(&holders))
        drop(LINK_OWNER(holders.next, struct unforked, link));
    unlock();
}

static void install_handlers(void)
{
    handler_error = pthread_atfork(lock, unlock, drop_all_in_child);
}

bool unforked_adopt(struct unforked *holder, int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (fd < 0)
        return false;
    pthread_once(&once, install_handlers);
    if (handler_error) {
        close(fd);
        errno = handler_error;
        return false;
    }
    lock();
    holder->fd = fd;
    link_insert_before(&holders, &holder->link);
    unlock();
    return true;
}

void unforked_close(struct unforked *holder)
{
    if (holder->fd < 0)
        return;
    lock();
    drop(holder);
    unlock();
}
