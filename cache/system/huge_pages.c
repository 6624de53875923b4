#include "cache/system/huge_pages.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#include "codec/base/base.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

#define COLLAPSE_TRIES 4

/* Address space that starts on a huge page. It stays mapped, or another thread would take it. */
static uint8_t *reserve_aligned(size_t size)
{
    size = round_up(size, (uint64_t)getpagesize());
    uint8_t *room =
        mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    size_t before = -(uintptr_t)room % HUGE_PAGE;
    if (before)
        munmap(room, before);
    munmap(room + before + size, HUGE_PAGE - before);
    return room + before;
}

/* A failed MAP_FIXED may have freed its range for another thread, so that range is never unmapped. The plain
 * mapping comes first, to meet the usual failures before anything is reserved. */
void *huge_pages_map(size_t size, int protection, int flags, int fd)
{
    void *anywhere = mmap(NULL, size, protection, flags, fd, 0);
    if (anywhere == MAP_FAILED || size < HUGE_PAGE || (uintptr_t)anywhere % HUGE_PAGE == 0)
        return anywhere;
    void *aligned = reserve_aligned(size);
    if (!aligned || mmap(aligned, size, protection, flags | MAP_FIXED, fd, 0) == MAP_FAILED)
        return anywhere;
    munmap(anywhere, size);
    return aligned;
}

/* Most systems give memory files no huge pages at a fault. MADV_COLLAPSE does, but needs a page in each
 * range, so one is touched first. */
bool huge_pages_populate(void *mapping, size_t size)
{
    size_t whole = size - size % HUGE_PAGE;
    for (size_t at = 0; at < whole; at += HUGE_PAGE)
        madvise((uint8_t *)mapping + at, 1, MADV_POPULATE_WRITE);
    bool is_huge = false;
    for (unsigned tries = 0; whole && tries < COLLAPSE_TRIES; tries++) {
        is_huge = madvise(mapping, whole, MADV_COLLAPSE) == 0;
        if (is_huge || errno != EAGAIN) /* EAGAIN: a page is busy */
            break;
    }
    madvise(mapping, size, MADV_POPULATE_WRITE);
    return is_huge;
}
