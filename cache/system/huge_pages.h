/* A reader maps a slot of small pages 64 KiB at a fault, and one of huge pages 2 MiB at a fault. */
#ifndef FEEDFS_CACHE_SYSTEM_HUGE_PAGES_H
#define FEEDFS_CACHE_SYSTEM_HUGE_PAGES_H

#include <stddef.h>

/* mmap from the start of a file, if possible at an address where huge pages can be mapped whole. */
void *huge_pages_map(size_t size, int protection, int flags, int fd);

/* Faults in the start of a new memory file through such a mapping, as huge pages where the kernel has some.
 */
void huge_pages_populate(void *mapping, size_t size);

#endif
