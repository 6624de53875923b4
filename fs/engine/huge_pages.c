#include "fs/engine/huge_pages.h"

#include <sys/mman.h>

#include "codec/base.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* Linux 5.14 */
#endif
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* Linux 6.1 */
#endif

#define HUGE_PAGE ((size_t)2 << 20)

/* Only a hint, since another thread may map there first. */
static void *free_aligned_address(size_t size)
{
    uint8_t *room =
        mmap(NULL, size + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (room == MAP_FAILED)
        return NULL;
    munmap(room, size + HUGE_PAGE);
    return room + -(uintptr_t)room % HUGE_PAGE;
}

void *huge_pages_map(size_t size, int protection, int flags, int fd)
{
    return mmap(size >= HUGE_PAGE ? free_aligned_address(size) : NULL, size, protection, flags, fd, 0);
}

/* Most systems give memory files no huge pages at a fault. Collapsing does, but not of an empty range. */
void huge_pages_populate(void *mapping, size_t size)
{
    size_t whole = size - size % HUGE_PAGE;
    for (size_t at = 0; at < whole; at += HUGE_PAGE)
        madvise((uint8_t *)mapping + at, 1, MADV_POPULATE_WRITE);
    madvise(mapping, whole, MADV_COLLAPSE);
    madvise(mapping, size, MADV_POPULATE_WRITE);
}
