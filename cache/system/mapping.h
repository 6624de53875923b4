/* Read-only mappings of files that others may cut short. Where a read would raise SIGBUS, the whole mapping
 * turns to zeros instead, so whoever reads one must copy what it needs and check the copy. */
#ifndef FEEDFS_CACHE_SYSTEM_MAPPING_H
#define FEEDFS_CACHE_SYSTEM_MAPPING_H

#include "codec/base/base.h"

struct mapping {
    uint8_t *bytes;
    size_t size;
    unsigned slot;
};

/* Fails where the file cannot be mapped, or half of the mappings that a process may have are in use. It
 * installs a SIGBUS handler, which passes other faults to the one it replaced. */
bool mapping_open(struct mapping *mapping, int fd, size_t size);

/* Puts another file at the same address, while other threads may be reading. */
void mapping_replace(const struct mapping *mapping, int fd);

void mapping_close(struct mapping *mapping);

#endif
