/* Circular doubly linked lists whose links lie inside their members. */
#ifndef FEEDFS_CODEC_BASE_LIST_H
#define FEEDFS_CODEC_BASE_LIST_H

#include "codec/base/base.h"

/* Also a list's head. A link that is in no list points to itself. */
struct link {
    struct link *next, *previous;
};

#define LINK_OWNER(at, type, member) ((type *)((char *)(at)-offsetof(type, member)))

static inline void link_init(struct link *link)
{
    link->next = link->previous = link;
}

static inline bool link_is_alone(const struct link *link)
{
    return link->next == link;
}

/* Before a list's head is at its end. */
static inline void link_insert_before(struct link *place, struct link *link)
{
    *link = (struct link){place, place->previous};
    link->previous->next = link;
    place->previous = link;
}

static inline void link_remove(struct link *link)
{
    link->previous->next = link->next;
    link->next->previous = link->previous;
    link_init(link);
}

#endif
